"""What an episode was like, besides its return: length, success, and chosen keys of `info`."""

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
    """An episode's return, which carries the facts along."""

    facts: Facts

    def __new__(cls, total: float, facts: Facts | None = None) -> "Return":
        self = super().__new__(cls, total)
        self.facts = facts or {}
        return self


class Tally:
    """Of the episode that each env is in."""

    def __init__(self, count: int) -> None:
        self.returns = np.zeros(count)
        self.lengths = np.zeros(count, int)
        self.keys: dict[str, np.ndarray] = {}  # [envs, 3]: last value, sum and count

    def add(self, step: Outcomes) -> dict[int, Return]:
        """The episodes that this step ends, by env."""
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
        named = [key for key in self.keys if key not in SUCCESS_KEYS]
        for key in [*filter(self.keys.__contains__, SUCCESS_KEYS), *named]:
            for own, (last, total, count) in zip(facts, self.keys[key][envs].tolist(), strict=True):
                if count and key in SUCCESS_KEYS:
                    own["success"] = last
                elif count:
                    own |= {f"info_{key}": last, f"info_{key}_mean": total / count}
        returns = list(map(Return, self.returns[envs].tolist(), facts))
        for counted in (self.returns, self.lengths, *self.keys.values()):
            counted[envs] = 0
        return dict(zip(envs.tolist(), returns, strict=True))

    def state(self) -> list[dict[str, Any]]:
        return [
            {
                "steps": steps,
                "keys": {k: v[env].tolist() for k, v in self.keys.items() if v[env, 2]},
            }
            for env, steps in enumerate(self.lengths.tolist())
        ]

    def load_state(self, state: list[dict[str, Any]]) -> None:
        for env, own in enumerate(state):
            self.lengths[env] = own["steps"]
            for key, numbers in own["keys"].items():
                self.keys.setdefault(key, np.zeros((len(state), 3)))[env] = numbers


class Rounds:
    """Picks training episodes whose mean does not depend on when it is taken.

    The episodes that ended last are all falls, or all survivors. A round has one episode of each
    env instead: the first that began after the previous round was complete.
    """

    EPISODES = 100  # that are kept, in whole rounds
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
        """Call it for every step."""
        self.steps += 1
        for env, total in ended.items():
            if env in self.counting:
                self.returns.setdefault(env, total)
            self.counting.add(env)
        if len(self.returns) == self.count or (self.returns and self.steps >= self.LONGEST):
            self.complete.append(list(self.returns.values()))
            self.begin(fresh=ended)

    def latest(self) -> list[float]:
        return [total for returns in self.complete for total in returns]


def facts_of(total: float) -> Facts:
    return getattr(total, "facts", {})


def averaged(episodes: Iterable[Facts]) -> Facts:
    """An episode that never reports success counts as a failure, if others report it."""
    episodes = list(episodes)
    return {
        name: statistics.fmean(e.get(name, 0.0) for e in episodes if name in e or name == "success")
        for name in dict.fromkeys(name for episode in episodes for name in episode)
    }
