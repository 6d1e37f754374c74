"""Pendulum in guises that change its numbers, and leave the best policy as it is."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

FINER = 20  # times, of the time step
LUMP = 20  # steps


class Guise(gym.Wrapper[Any, Any, Any, Any]):
    """The plain task. A subclass changes what is `seen` or `paid`."""

    def __init__(self) -> None:
        super().__init__(gym.make("Pendulum-v1"))
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (3,), np.float64)
        self.steps = 0  # of the whole run
        self.true_return = 0.0  # of the episode so far

    def seen(self, observation: np.ndarray) -> np.ndarray:
        return observation

    def paid(self, reward: float) -> float:
        return reward

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        observation, info = self.env.reset(seed=seed)
        self.true_return = 0.0
        return self.seen(observation.astype(float)), info

    def step(self, action: Any) -> Any:
        observation, reward, *rest = self.env.step(action)
        self.steps += 1
        self.true_return += float(reward)
        return self.seen(observation.astype(float)), self.paid(float(reward)), *rest


class RewardOffset(Guise):
    def paid(self, reward: float) -> float:
        return reward + 1000


class RewardSpike(Guise):
    def paid(self, reward: float) -> float:
        return -1e6 if self.steps == 1500 else reward


class Lumps(Guise):
    def reset(self, **options: Any) -> Any:
        self.owed, self.steps = 0.0, 0
        return super().reset(**options)

    def paid(self, reward: float) -> float:
        self.owed += reward
        if self.steps % LUMP:
            return 0.0
        lump, self.owed = self.owed, 0.0
        return lump


class Lottery(Guise):
    """Each episode ends with a large reward that no action changes."""

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = super().step(action)
        prize = self.np_random.normal(0, 1000) if truncated else 0.0
        return observation, reward + prize, terminated, truncated, info


class CrashPenalty(Guise):
    """Spinning at the highest speed ends the episode, which a good policy never does."""

    def step(self, action: Any) -> Any:
        observation, reward, _, truncated, info = super().step(action)
        crashed = abs(observation[2]) >= 8
        self.true_return -= 1000 * crashed
        return observation, -1e5 if crashed else reward, crashed, truncated, info


class SmallUnits(Guise):
    def seen(self, observation: np.ndarray) -> np.ndarray:
        return observation * [1e-6, 1e-9, 1e4]

    def paid(self, reward: float) -> float:
        return reward * 1e-9


class MapCoordinates(Guise):
    def seen(self, observation: np.ndarray) -> np.ndarray:
        return observation + 9_200_000


class Glitches(Guise):
    """One reading in 1,000 is a sentinel value."""

    def seen(self, observation: np.ndarray) -> np.ndarray:
        return np.where(self.np_random.random(3) < 1e-3, 1e5, observation)


class FineSteps(Guise):
    def __init__(self) -> None:
        super().__init__()
        self.env = gym.make("Pendulum-v1", max_episode_steps=200 * FINER)
        self.env.unwrapped.dt /= FINER  # type: ignore[attr-defined]

    def step(self, action: Any) -> Any:
        observation, reward, *rest = super().step(action)
        self.true_return -= reward * (1 - 1 / FINER)
        return observation, reward / FINER, *rest


GUISES: dict[str, Callable[[], Guise]] = {
    "plain": Guise,
    "1,000 added to each reward": RewardOffset,
    "one reward of -1e6": RewardSpike,
    "a crash penalty of 1e5": CrashPenalty,
    "units from 1e-9 to 1e4": SmallUnits,
    "float64 readings near 9,200,000": MapCoordinates,
    "one reading in 1,000 is 1e5": Glitches,
    f"rewards in a lump every {LUMP} steps": Lumps,
    "a random reward of 1,000 in each episode": Lottery,
    f"a time step {FINER} times finer": FineSteps,
}
