"""Rows on their way to replay, and the observers that are shown them.

Running statistics are kept by observers, because those of sampled batches would follow PER's
priorities and ERE's window. A preparation takes part by having `see(rows)`, which gets an
`Experience`, or else `record(row)`, which gets one row at a time. Copy with protocols.py.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .protocols import Preparation, Row


class Experience:
    """Rows as columns: observations, actions, rewards, next observations and discounts."""

    def __init__(self, columns: Sequence[np.ndarray], envs: np.ndarray) -> None:
        """`envs` says which env each row is from. Those of one step come in the envs' order."""
        self.columns, self.envs = columns, envs

    @classmethod
    def of(cls, rows: Iterable[Row], env: int = 0) -> "Experience":
        columns = [np.array(column) for column in zip(*rows, strict=True)]
        return cls(columns, np.full(len(columns[0]) if columns else 0, env))

    @property
    def observations(self) -> np.ndarray:
        return self.columns[0]

    @property
    def rewards(self) -> np.ndarray:
        return self.columns[2]

    @property
    def discounts(self) -> np.ndarray:
        return self.columns[4]

    def __len__(self) -> int:
        return len(self.envs)

    def __iter__(self) -> Iterator[Row]:
        return zip(*self.columns, strict=True)


class Observer:
    def see(self, rows: Experience) -> None:
        """There is at least one."""
        raise NotImplementedError

    def state(self) -> Any:
        """For checkpoints: what it knows that is not among the learner's weights."""
        return None

    def load_state(self, state: Any) -> None:
        pass


class Statistics(Observer):
    """Shows the rows to a part of the learner, which then ignores the batches."""

    def __init__(self, part: Any) -> None:
        self.part, self.at_once = part, prefers(part, "see", "record")
        part.follows_batches = False

    def see(self, rows: Experience) -> None:
        if self.at_once:
            self.part.see(rows)
        else:
            for row in rows:
                self.part.record(row)


def prefers(part: object, method: str, other: str) -> bool:
    """Whether it has `method`, and no subclass has changed the `other` alone."""
    defined = (vars(base).keys() & {method, other} for base in type(part).__mro__)
    return method in next(filter(None, defined), ())


def learning_from_rows(preparations: Iterable[Preparation]) -> list[Any]:
    """A method stands for its object."""
    parts = [getattr(method, "__self__", method) for method in preparations]
    return [part for part in parts if hasattr(part, "record") or hasattr(part, "see")]


class RecordedReplay:
    """For a loop of your own: any buffer, with an `add` that also shows the row."""

    def __init__(self, replay: Any, preparations: Iterable[Preparation]) -> None:
        self.replay = replay
        self.observers = list(map(Statistics, learning_from_rows(preparations)))

    def add(self, *row: Any) -> None:
        self.replay.add(*row)
        self.record(row)

    def record(self, row: Row) -> None:
        for observer in self.observers:
            observer.see(Experience.of([row]))

    def __len__(self) -> int:
        return len(self.replay)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.replay, name)
