"""A group of envs in this process. Workers and the env server run this same class.

Each env resets on its own when its episode ends, with a seed derived from the run's seed, the
env's index and the episode's number. That seed and the episode's actions rebuild it exactly.
"""

import math
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..errors import EnvError
from .make import describe_error, make_env
from .recipe import Recipe
from .seeds import derive_seed
from .task import Task

Info = dict[str, float | np.ndarray]


class Start(NamedTuple):
    """Where one env is to be: in which episode, and after which of its actions."""

    env: int  # the index among all the run's envs
    episode: int
    actions: np.ndarray  # [steps, actions]


class Outcome(NamedTuple):
    next_observation: np.ndarray  # the true one, also when the episode has ended
    reward: float
    terminated: bool
    truncated: bool
    first_observation: np.ndarray | None  # of the next episode, when this one has ended
    info: Info | None = None  # the keys that were asked for, if any were


class Group(Protocol):
    """Envs that step together, wherever they run."""

    kind: str  # for the user: where that is
    task: Task
    count: int

    def begin(self, seed: int, purpose: str, starts: list[Start]) -> list[tuple[np.ndarray, float]]:
        """Puts each env at its start, and returns its observation and its return so far."""

    def send(self, actions: np.ndarray) -> None: ...

    def receive(self) -> list[Outcome]: ...

    def close(self) -> None: ...


class LocalGroup:
    kind = "in this process"

    def __init__(self, recipe: Recipe, count: int = 1, render_mode: str | None = None) -> None:
        self.recipe = recipe
        made = [make_env(recipe.name, recipe.kwargs, render_mode) for _ in range(count)]
        self.envs, self.task, self.count = [env for env, _ in made], made[0][1], count

    def begin(self, seed: int, purpose: str, starts: list[Start]) -> list[tuple[np.ndarray, float]]:
        self.seed, self.purpose = seed, purpose
        self.indices = [start.env for start in starts]
        self.episodes = [start.episode for start in starts]
        places = []
        for slot, start in enumerate(starts):
            observation, total = self.reset(slot), 0.0
            for action in start.actions:
                observation, reward, terminated, truncated, *_ = self.step(slot, action)
                total += reward
                if terminated or truncated:  # it did not end here the first time
                    break
            places.append(
                (observation, total if self.episodes[slot] == start.episode else math.nan)
            )
        return places

    def send(self, actions: np.ndarray) -> None:
        self.actions = actions

    def receive(self) -> list[Outcome]:
        return [self.step(slot, action) for slot, action in enumerate(self.actions)]

    def reset(self, slot: int) -> np.ndarray:
        seed = derive_seed(self.seed, self.purpose, self.indices[slot], self.episodes[slot])
        try:
            observation = self.task.observation(self.envs[slot].reset(seed=seed)[0])
        except (Exception, SystemExit) as error:
            raise self.failure(slot, f"raised {describe_error(error)}") from error
        return self.checked(slot, observation)

    def step(self, slot: int, action: np.ndarray) -> Outcome:
        try:
            raw, reward, terminated, truncated, info = self.envs[slot].step(
                self.task.action(action)
            )
            observation = self.task.observation(raw)
            reward = float(reward.item() if hasattr(reward, "item") else reward)
            keys = self.recipe.info_keys
            kept = {key: _numbers(info[key]) for key in keys if key in info} if keys else None
        except (Exception, SystemExit) as error:
            raise self.failure(slot, f"raised {describe_error(error)}") from error
        if not abs(reward) < 3e38:  # replay holds float32
            raise self.failure(slot, f"returned a non-finite reward ({reward})")
        self.checked(slot, observation)
        first = None
        if terminated or truncated:
            self.episodes[slot] += 1
            first = self.reset(slot)
        return Outcome(observation, reward, bool(terminated), bool(truncated), first, kept)

    def checked(self, slot: int, observation: np.ndarray) -> np.ndarray:
        vector = self.task.layout.floats(observation)
        finite = np.isfinite(vector)
        if np.count_nonzero(finite) < len(finite):
            where = f"{vector[~finite][0]} at position {finite.argmin()}"
            raise self.failure(slot, f"returned a non-finite observation ({where})")
        return observation

    def failure(self, slot: int, what: str) -> EnvError:
        return EnvError(f"{self.purpose} env {self.indices[slot]} {what}")

    def close(self) -> None:
        for env in self.envs:
            with suppress(Exception):  # a broken env must not hide why the run ended
                env.close()


def _numbers(value: Any) -> float | np.ndarray:
    array = np.array(value, np.float64)
    return array.item() if array.size == 1 else array
