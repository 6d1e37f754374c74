"""Plants to control, each with the classical controller that it is judged by."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.wrappers import TimeLimit

Env = gym.Env[Any, Any]
Act = Callable[[Any], Any]
Controller = Callable[[Env], Act]  # is called for each episode, and so may keep a state
EPISODES = 20


@dataclass
class Plant:
    make: Callable[[], Env]
    classical: Callable[[], Controller]
    frames: int = 15_000


def cost(env: Env, controller: Controller, episodes: int = EPISODES, seed: int = 0) -> float:
    """Returns minus the mean return."""
    total = 0.0
    for episode in range(episodes):
        observation, _ = env.reset(seed=seed + episode)
        act, over = controller(env), False
        while not over:
            observation, reward, terminated, truncated, _ = env.step(act(observation))
            total, over = total - float(reward), terminated or truncated
    return total / episodes


class Linear(gym.Env[Any, Any]):
    """A random stable plant with a quadratic cost. `pace` is how far it moves in a step."""

    EFFORT, BOUND = 0.1, 3.0  # the actions' weight in the cost, and their limit

    def __init__(self, seed: int, states: int, inputs: int, pace: float) -> None:
        from scipy.linalg import expm

        rng = np.random.default_rng(seed)
        drift = rng.normal(size=(states, states)) / states**0.5
        drift -= (np.linalg.eigvals(drift).real.max() + 0.1) * np.eye(states)
        continuous = np.zeros((states + inputs, states + inputs))
        continuous[:states] = np.hstack([drift, rng.normal(size=(states, inputs))])
        self.a, self.b = np.hsplit(expm(pace * continuous)[:states], [states])
        self.noise = 0.02 * pace**0.5
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (states,))
        self.action_space = gym.spaces.Box(-self.BOUND, self.BOUND, (inputs,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.x = self.np_random.normal(0, 0.3, len(self.a))
        return self.x.astype(np.float32), {}

    def step(self, action: Any) -> Any:
        reward = -(self.x @ self.x + self.EFFORT * float(action @ action))
        noise = self.np_random.normal(0, self.noise, len(self.a))
        self.x = self.a @ self.x + self.b @ action + noise
        return self.x.astype(np.float32), reward, False, False, {}

    def riccati(self) -> Controller:
        from scipy.linalg import solve_discrete_are

        effort = self.EFFORT * np.eye(self.b.shape[1])
        to_go = solve_discrete_are(self.a, self.b, np.eye(len(self.a)), effort)
        gain = np.linalg.solve(effort + self.b.T @ to_go @ self.b, self.b.T @ to_go @ self.a)
        return lambda env: lambda x: np.clip(-gain @ x, -self.BOUND, self.BOUND)


def linear_plant(seed: int) -> Plant:
    """Has 2 to 10 states, 1 to 4 inputs, and a pace from 0.03 to 1."""
    rng = np.random.default_rng([seed, 1])
    sizes = int(rng.integers(2, 11)), int(rng.integers(1, 5)), 0.03 ** rng.random()
    return Plant(lambda: TimeLimit(Linear(seed, *sizes), 200), Linear(seed, *sizes).riccati)


def under_pi(make: Callable[[], Env], errors: Callable[[Any], np.ndarray]) -> Plant:
    """Is judged by a PI controller for each input. `errors` finds theirs in an observation."""

    def pi(settings: np.ndarray) -> Controller:
        gains, integral_gains, biases = settings.reshape(3, -1)

        def controller(env: Env) -> Act:
            integrals = biases.copy()

            def act(observation: Any) -> np.ndarray:
                error = errors(observation)
                integrals[:] = np.clip(integrals + integral_gains * error, -1, 1)
                return np.clip(gains * error + integrals, -1, 1)

            return act

        return controller

    def tuned() -> Controller:
        """The best of a grid, refined by Nelder-Mead, on other episodes than the scored ones."""
        from scipy.optimize import minimize

        env = make()
        inputs = gym.spaces.flatdim(env.action_space)

        def trial(settings: np.ndarray) -> float:
            return cost(env, pi(settings), episodes=5, seed=1000)

        grid = [
            np.repeat([gain, gain * share, bias], inputs)
            for gain, share, bias in product((0.3, 1, 3, 10), (0.03, 0.3), (0.01, 0.3))
        ]
        options = {"maxfev": 60 * inputs}
        return pi(minimize(trial, min(grid, key=trial), method="Nelder-Mead", options=options).x)

    return Plant(make, tuned)


def motor(name: str, currents: list[int]) -> Plant:
    """A current loop of gym-electric-motor. One with two currents is driven in dq coordinates."""

    def make() -> Env:
        import gym_electric_motor as gem
        from gym_electric_motor.physical_system_wrappers import DqToAbcActionProcessor

        wrappers = [DqToAbcActionProcessor.make("PMSM")] if len(currents) == 2 else []
        return TimeLimit(gem.make(name, visualization=(), physical_system_wrappers=wrappers), 200)

    return under_pi(make, lambda observation: observation[1] - observation[0][currents])


class SetPoints(gym.Wrapper[Any, Any, Any, Any]):
    """Draws a pc-gym plant's set points for each episode, and reports its end as a time limit."""

    def __init__(self, parameters: dict[str, Any], ranges: dict[str, tuple[float, float]]) -> None:
        from pcgym import make_env

        super().__init__(make_env(parameters | {"SP": dict.fromkeys(ranges)}))
        self.ranges, self.rng = ranges, np.random.default_rng()

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        plant: Any = self.env
        self.rng = self.rng if seed is None else np.random.default_rng(seed)
        wanted = {name: self.rng.uniform(*ends) for name, ends in self.ranges.items()}
        plant.SP = {name: [value] * plant.N for name, value in wanted.items()}
        plant.env_params["x0"][-len(wanted) :] = list(wanted.values())
        return plant.reset()

    def step(self, action: Any) -> Any:
        observation, reward, over, _, _ = self.env.step(action)
        return observation, reward, False, over, {}


def box(low: list[float], high: list[float]) -> dict[str, np.ndarray]:
    return {"low": np.array(low, float), "high": np.array(high, float)}


REACTOR = {
    "model": "cstr", "N": 60, "tsim": 26, "x0": np.array([0.8, 330, 0.8]),
    "a_space": box([295], [302]), "o_space": box([0.7, 300, 0.7], [1, 350, 1]),
}  # fmt: skip
FOUR_TANKS = {
    "model": "four_tank", "N": 60, "tsim": 1000, "x0": np.array([0.14, 0.11, 0.07, 0.04, 0, 0]),
    "a_space": box([0.1, 0.1], [10, 10]), "o_space": box([0] * 6, [0.6] * 6),
}  # fmt: skip

# The recipe was tuned with the motors in view. The two processes are untouched.
MOTORS = {
    "Cont-CC-PermExDc-v0": motor("Cont-CC-PermExDc-v0", currents=[2]),
    "Cont-CC-PMSM-v0": motor("Cont-CC-PMSM-v0", currents=[5, 6]),
}
PROCESSES = {
    # Warmer coolant lowers the concentration, and each pump fills the other's upper tank.
    "stirred reactor": under_pi(
        lambda: SetPoints(REACTOR, {"Ca": (0.83, 0.9)}), lambda seen: seen[[0]] - seen[[2]]
    ),
    "four tanks": under_pi(
        lambda: SetPoints(FOUR_TANKS, {"h3": (0.1, 0.5), "h4": (0.1, 0.4)}),
        lambda seen: seen[[5, 4]] - seen[[3, 2]],
    ),
}
