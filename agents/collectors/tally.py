"""What an episode was like, besides its return: length, success, and chosen keys of `info`."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

from .group import Info

SUCCESS_KEYS = ("success", "is_success")  # the later one wins
Facts = dict[str, float]


class Return(float):
    """An episode's return, which carries the facts along."""

    facts: Facts

    def __new__(cls, total: float, facts: Facts | None = None) -> "Return":
        self = super().__new__(cls, total)
        self.facts = facts or {}
        return self


@dataclass
class Tally:
    steps: int = 0
    keys: dict[str, list[float]] = field(default_factory=dict)  # last value, sum and count

    def add(self, info: Info | None) -> None:
        self.steps += 1
        for key, value in (info or {}).items():
            if isinstance(value, float) and math.isfinite(value):
                _, total, count = self.keys.get(key, (0, 0, 0))
                self.keys[key] = [value, total + value, count + 1]

    def finish(self, total: float) -> Return:
        facts = {"length": float(self.steps)}
        for key in filter(self.keys.get, SUCCESS_KEYS):
            facts["success"] = self.keys[key][0]
        for key, (last, summed, count) in self.keys.items():
            if key not in SUCCESS_KEYS:
                facts |= {f"info_{key}": last, f"info_{key}_mean": summed / count}
        return Return(total, facts)


def facts_of(total: float) -> Facts:
    return getattr(total, "facts", {})


def averaged(episodes: Iterable[Facts]) -> Facts:
    """An episode that never reports success counts as a failure, if others report it."""
    episodes = list(episodes)
    return {
        name: statistics.fmean(e.get(name, 0.0) for e in episodes if name in e or name == "success")
        for name in dict.fromkeys(name for episode in episodes for name in episode)
    }
