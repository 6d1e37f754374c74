"""The suites for what a test rig brings: a controller to take over from, delays and noise."""

from collections import deque
from collections.abc import Callable
from itertools import product
from typing import Any

import gymnasium as gym
import numpy as np

from .live import SEEDS, agent_for
from .plant_envs import EPISODES, MOTORS, Act, Controller, Env, Plant, cost, linear_plant
from .plants import trained
from .race import Race
from .suites import PENDULUM, lacks

WATCHED, OWN = 10, 40  # episodes of 200 steps
DETUNING = 0.2  # times the tuned controller's gains
DELAY = 3  # steps
DELAYED_TASKS = {
    "InvertedPendulum-v5": 20_000,
    "LunarLanderContinuous-v3": 60_000,
    "Reacher-v5": 20_000,
    PENDULUM: 20_000,
}


def taking_over(plant: Plant, controller: Controller, seed: int) -> tuple[float, float]:
    """Returns the worst episode's cost after taking over, and the final cost, as ratios."""
    import run

    env, ratios = plant.make(), []
    with agent_for(env, preset="fast", frames=200 * (WATCHED + OWN), seed=seed, threads=1) as agent:
        for episode in range(WATCHED + OWN):
            start = 1000 * (seed + 1) + episode
            act = controller(env) if episode < WATCHED else agent.act
            seen, _ = env.reset(seed=start)
            total, is_over = 0.0, False
            while not is_over:
                action = act(seen)
                following, reward, terminated, truncated, _ = env.step(action)
                agent.observe(seen, action, reward, following, terminated, truncated)
                total -= float(reward)
                seen, is_over = following, terminated or truncated
            ratios.append(total / cost(env, controller, 1, start))
        agent.close()
        final = run.load_policy(agent.folder).act
    return max(ratios[WATCHED:]), cost(env, lambda env: final) / cost(env, controller)


def detuned(controller: Controller) -> Controller:
    def weaker(env: Env) -> Act:
        act = controller(env)
        return lambda seen: act(scaled(seen))

    def scaled(seen: Any) -> Any:
        """Smaller errors are as good as smaller gains."""
        return tuple(map(scaled, seen)) if isinstance(seen, tuple) else DETUNING * seen

    return weaker


def takeover(race: Race) -> None:
    """The cost of an agent that has watched a detuned controller, over that controller's."""
    if lacks("takeover", {"scipy": "scipy", "gym_electric_motor": "gym-electric-motor"}):
        return
    plants = {f"linear plant {number}": linear_plant(number) for number in (100, 101, 102)}
    for name, plant in (MOTORS | plants).items():
        controller = detuned(plant.classical())
        worst, final = zip(*(taking_over(plant, controller, seed) for seed in SEEDS), strict=True)
        race.report(name, "the worst episode, with exploration", list(worst), "x")
        race.report(name, "the final policy", list(final), "x")


class Delayed(gym.Wrapper[Any, Any, Any, Any]):
    def reset(self, **options: Any) -> Any:
        self.waiting = deque([np.zeros(self.action_space.shape or (), np.float32)] * DELAY)
        return self.env.reset(**options)

    def step(self, action: Any) -> Any:
        self.waiting.append(np.array(action))
        return self.env.step(self.waiting.popleft())


class Noisy(gym.ObservationWrapper[Any, Any, Any]):
    def observation(self, observation: Any) -> Any:
        return observation + self.np_random.normal(0, 0.03, observation.shape).astype(np.float32)


def judged(make: Callable[[], Env], frames: int, seed: int, **flags: Any) -> tuple[float, float]:
    """Returns the mean return of --preset fast, and its action's mean change in a step."""
    act, _ = trained(make, preset="fast", frames=frames, seed=seed, **flags)
    env = act.__self__.wrap(make())  # type: ignore[attr-defined]
    episodes: list[list[Any]] = []

    def recording(env: Env) -> Act:
        episodes.append([])

        def recorded(seen: Any) -> Any:
            episodes[-1].append(act(seen))
            return episodes[-1][-1]

        return recorded

    score = -cost(env, recording, EPISODES)
    changes = np.concatenate([np.diff(actions, axis=0) for actions in episodes])
    return score, float(np.abs(changes).mean())


def delays(race: Race) -> None:
    """Returns with three steps of delay, with and without --action_history."""
    if lacks("delays", {"mujoco": '"gymnasium[mujoco]"', "Box2D": '"gymnasium[box2d]"'}):
        return
    for name, frames in DELAYED_TASKS.items():
        variants: dict[str, tuple[Callable[[], Env], int]] = {
            "no delay": (lambda name=name: gym.make(name), 0),  # type: ignore[misc]
            "delay": (lambda name=name: Delayed(gym.make(name)), 0),  # type: ignore[misc]
            "delay, with its history": (lambda name=name: Delayed(gym.make(name)), DELAY),  # type: ignore[misc]
        }
        for label, (make, history) in variants.items():
            returns = [judged(make, frames, seed, action_history=history)[0] for seed in SEEDS]
            race.report(name, label, returns, "")


def smoothness(race: Race) -> None:
    """Returns and the action's change, with and without --smooth."""
    if lacks("smoothness", {"mujoco": '"gymnasium[mujoco]"', "Box2D": '"gymnasium[box2d]"'}):
        return
    tasks = {
        "Pendulum with noisy readings": (lambda: Noisy(gym.make(PENDULUM)), 10_000, 0.01),
        "InvertedPendulum, likewise": (lambda: Noisy(gym.make("InvertedPendulum-v5")), 20_000, 0.1),
        "LunarLander": (lambda: gym.make("LunarLanderContinuous-v3"), 60_000, 0.01),
    }
    for (name, (make, frames, weight)), is_on in product(tasks.items(), (False, True)):
        smooth = weight if is_on else 0
        results = [judged(make, frames, seed, smooth=smooth) for seed in SEEDS]
        returns, changes = map(list, zip(*results, strict=True))
        race.report(name, f"return with --smooth {smooth}", returns, "")
        race.report(name, "  the action's change", changes, "")
