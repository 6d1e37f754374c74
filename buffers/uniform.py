"""A ring of transitions, sampled uniformly.

A transition is one float32 row, so a batch is a single gather. Memory is claimed from the system
as rows are written. Needs no sibling file.
"""

from typing import Any, NamedTuple

import numpy as np


class Sample(NamedTuple):
    observations: np.ndarray  # [batch, observations]
    actions: np.ndarray  # [batch, actions]
    rewards: np.ndarray  # [batch, 1]
    next_observations: np.ndarray
    discounts: np.ndarray  # [batch, 1]: gamma^steps, or 0 after termination
    weights: np.ndarray  # [batch, 1]: importance weights
    indices: np.ndarray  # [batch]: where the rows are, for update_priorities


class Ring:
    """Storage alone. What to draw from it is for a subclass to choose."""

    def __init__(self, capacity: int, observation_size: int, action_size: int) -> None:
        sizes = [observation_size, action_size, 1, observation_size, 1]
        ends = np.cumsum(sizes).tolist()
        self.columns = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        self.capacity = capacity
        self.rows = np.zeros((capacity, ends[-1]), np.float32)
        self.added = 0  # ever; the next row goes to added % capacity

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, *transition: Any) -> None:
        """Takes observation, action, reward, next observation and discount."""
        row = self.rows[self.added % self.capacity]
        for columns, value in zip(self.columns, transition, strict=True):
            row[columns] = value
        self.added += 1

    def extend(self, *columns: np.ndarray) -> None:
        """Takes the same for many rows, each as an array."""
        rows = self.rows[self.added % self.capacity :][: len(columns[0])]
        if len(rows) < len(columns[0]):  # they go round the end
            Ring.extend(self, *(column[: len(rows)] for column in columns))
            for start in range(len(rows), len(columns[0]), self.capacity):
                Ring.extend(self, *(column[start:][: self.capacity] for column in columns))
            return
        for place, values in zip(self.columns, columns, strict=True):
            rows[:, place if values.ndim > 1 else place.start] = values
        self.added += len(rows)

    def gather(self, indices: np.ndarray, weights: np.ndarray) -> Sample:
        rows = self.rows.take(indices, axis=0)
        observations, actions, rewards, following, discounts = [rows[:, c] for c in self.columns]
        return Sample(
            observations, actions, rewards, following, discounts, weights[:, None], indices
        )

    def state(self) -> dict[str, Any]:
        """Views of the rows, in pieces of about 16 MB that `load_state` frees one by one."""
        stored = self.rows[: len(self)]
        return {"added": self.added, "rows": np.array_split(stored, 1 + stored.nbytes // 2**24)}

    def load_state(self, state: dict[str, Any]) -> None:
        """Empties `state["rows"]`, so that a large replay is never in memory twice."""
        self.added = state["added"]
        end = len(self)
        while state["rows"]:
            piece = state["rows"].pop()
            self.rows[end - len(piece) : end] = self.storable(piece)
            end -= len(piece)

    def storable(self, rows: np.ndarray) -> Any:
        """A subclass may keep its rows elsewhere than in numpy."""
        return rows


class UniformReplay(Ring):
    def __init__(
        self, capacity: int, observation_size: int, action_size: int, rng: np.random.Generator
    ) -> None:
        super().__init__(capacity, observation_size, action_size)
        self.rng = rng

    def sample(self, batch_size: int, progress: float = 0.0, window: int | None = None) -> Sample:
        """Draws from the newest `window` rows. `progress` is the fraction of the run done."""
        window = window or len(self)
        indices = self.rng.integers(self.added - window, self.added, batch_size)
        weights = np.empty(batch_size, np.float32)
        weights.fill(1)
        return self.gather(indices % self.capacity, weights)

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None:
        """Uniform replay has none."""

    def state(self) -> dict[str, Any]:
        return super().state() | {"rng": self.rng.bit_generator.state}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.rng.bit_generator.state = state["rng"]


class Wrapper:
    """Passes on to another buffer whatever a subclass does not change."""

    def __init__(self, replay: Any) -> None:
        self.replay = replay
        # A buffer that has only `add`, or a subclass that changes only that, gets each row.
        kinds = (vars(kind).keys() & {"add", "extend"} for kind in type(replay).__mro__)
        self.takes_columns = "extend" in next(filter(None, kinds), ())

    def __len__(self) -> int:
        return len(self.replay)

    def add(self, *transition: Any) -> None:
        self.replay.add(*transition)

    def extend(self, *columns: np.ndarray) -> None:
        if self.takes_columns:
            self.replay.extend(*columns)
        else:
            for row in zip(*columns, strict=True):
                self.replay.add(*row)

    def gather(self, indices: np.ndarray, weights: np.ndarray) -> Sample:
        return self.replay.gather(indices, weights)

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None:
        self.replay.update_priorities(indices, td_errors)
