"""What an episode was like, besides its return: length, success, and chosen keys of `info`."""

import statistics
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
        self.returns, self.lengths = np.zeros(count), np.zeros(count, int)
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


def facts_of(total: float) -> Facts:
    return getattr(total, "facts", {})


def averaged(episodes: Iterable[Facts]) -> Facts:
    """An episode that never reports success counts as a failure, if others report it."""
    episodes = list(episodes)
    return {
        name: statistics.fmean(e.get(name, 0.0) for e in episodes if name in e or name == "success")
        for name in dict.fromkeys(name for episode in episodes for name in episode)
    }
