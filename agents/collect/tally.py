"""Tracks each episode's return, length and success, and chosen keys of `info`."""

import math
import statistics
from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

from ..envs.recipe import SUCCESS_KEYS
from .group import Outcomes

Facts = dict[str, float]


class Return(float):
    """Acts as an episode's return, and carries the episode's other statistics in `facts`."""

    facts: Facts

    def __new__(cls, total: float, facts: Facts | None = None) -> "Return":
        self = super().__new__(cls, total)
        self.facts = facts or {}
        return self


class Tally:
    """Accumulates the statistics of the episode that each env is in."""

    def __init__(self, count: int) -> None:
        self.returns = np.zeros(count)
        self.lengths = np.zeros(count, int)
        self.keys: dict[str, np.ndarray] = {}  # [envs, 3]: last value, sum and count

    def add(self, step: Outcomes) -> dict[int, Return]:
        """Counts a step, and returns the episodes that it ends, keyed by env."""
        self.returns += step.rewards
        self.lengths += step.valid
        for key, values in step.info.items():
            if isinstance(values, np.ndarray):
                table = self.keys.setdefault(key, np.zeros((len(values), 3)))
                known = np.isfinite(values)
                np.copyto(table[:, 0], values, where=known)
                table[:, 1] += table[:, 0] * known
                table[:, 2] += known
        if not (np.count_nonzero(step.terminated) or np.count_nonzero(step.truncated)):
            return {}
        ended = step.terminated | step.truncated
        self.lengths += ended & ~step.valid
        return self.finish(np.flatnonzero(ended))

    def finish(self, envs: np.ndarray) -> dict[int, Return]:
        facts = [{"length": float(length)} for length in self.lengths[envs].tolist()]
        success_keys = [key for key in SUCCESS_KEYS if key in self.keys]
        other_keys = [key for key in self.keys if key not in SUCCESS_KEYS]
        for key in success_keys + other_keys:
            for own, (last, total, count) in zip(facts, self.keys[key][envs].tolist(), strict=True):
                if not count:
                    continue
                if key in SUCCESS_KEYS:
                    own["success"] = last
                else:
                    own[f"info_{key}"] = last
                    own[f"info_{key}_mean"] = total / count
        returns = list(map(Return, self.returns[envs].tolist(), facts))
        for counted in (self.returns, self.lengths, *self.keys.values()):
            counted[envs] = 0
        return dict(zip(envs.tolist(), returns, strict=True))

    def state(self) -> list[dict[str, Any]]:
        state = []
        for env, steps in enumerate(self.lengths.tolist()):
            keys = {}
            for key, table in self.keys.items():
                last, total, count = table[env].tolist()
                if count:
                    keys[key] = [last, total, count]
            state.append({"steps": steps, "keys": keys})
        return state

    def load_state(self, state: list[dict[str, Any]]) -> None:
        for env, own in enumerate(state):
            self.lengths[env] = own["steps"]
            for key, numbers in own["keys"].items():
                self.keys.setdefault(key, np.zeros((len(state), 3)))[env] = numbers


class Rounds:
    """Picks training episodes whose mean does not depend on when it is taken.

    The most recent episodes are a biased sample: they all terminated early, or all reached the time
    limit. A round instead has one episode of each env: the first that began after the previous
    round was complete.
    """

    EPISODES = 100  # how many to keep, rounded up to whole rounds
    LONGEST = 10_000  # steps, after which a round does without the envs that have not ended

    def __init__(self, count: int, skips_first: bool = False) -> None:
        self.count = count
        self.complete: deque[list[Return]] = deque(maxlen=math.ceil(self.EPISODES / count))
        self.begin(fresh=() if skips_first else range(count))

    def begin(self, fresh: Iterable[int]) -> None:
        self.counting = set(fresh)  # envs whose current episode belongs to this round
        self.returns: dict[int, Return] = {}
        self.steps = 0

    def add(self, ended: dict[int, Return]) -> None:
        """Counts the episodes that have just ended. Call it on every step, even if none has."""
        self.steps += 1
        for env, total in ended.items():
            if env in self.counting:
                self.returns.setdefault(env, total)
            self.counting.add(env)
        is_overdue = bool(self.returns) and self.steps >= self.LONGEST
        if len(self.returns) == self.count or is_overdue:
            self.complete.append(list(self.returns.values()))
            self.begin(fresh=ended)

    def latest(self) -> list[float]:
        totals: list[float] = []
        for returns in self.complete:
            totals.extend(returns)
        return totals


def facts_of(total: float) -> Facts:
    return getattr(total, "facts", {})


def averaged(episodes: Iterable[Facts]) -> Facts:
    """Returns the mean of each statistic over the episodes that report it.

    An episode that never reports success counts as a failure, if others report it.
    """
    episodes = list(episodes)
    reported: dict[str, list[float]] = {}
    for episode in episodes:
        for name, value in episode.items():
            reported.setdefault(name, []).append(value)
    if "success" in reported:
        reported["success"] = [episode.get("success", 0.0) for episode in episodes]
    return {name: statistics.fmean(values) for name, values in reported.items()}
