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
    indices: np.ndarray  # [batch]: where the transitions are, for update_priorities


class Ring:
    """Only stores transitions. A subclass chooses which of them to draw."""

    def __init__(self, capacity: int, observation_size: int, action_size: int) -> None:
        sizes = [observation_size, action_size, 1, observation_size, 1]
        ends = np.cumsum(sizes).tolist()
        self.columns = [slice(end - size, end) for size, end in zip(sizes, ends, strict=True)]
        self.capacity = capacity
        self.rows = np.zeros((capacity, ends[-1]), np.float32)
        self.added = 0  # ever; the next transition goes to row added % capacity

    def __len__(self) -> int:
        return min(self.added, self.capacity)

    def add(self, *transition: Any) -> None:
        """Takes observation, action, reward, next observation and discount."""
        row = self.rows[self.added % self.capacity]
        for columns, value in zip(self.columns, transition, strict=True):
            row[columns] = value
        self.added += 1

    def extend(self, *columns: np.ndarray) -> None:
        """Adds many transitions, given as one array for each argument of `add`."""
        count = len(columns[0])
        rows = self.rows[self.added % self.capacity :][:count]
        if len(rows) < count:  # they wrap around the end of the ring
            Ring.extend(self, *[column[: len(rows)] for column in columns])
            for start in range(len(rows), count, self.capacity):
                Ring.extend(self, *[column[start:][: self.capacity] for column in columns])
            return
        for place, values in zip(self.columns, columns, strict=True):
            if values.ndim > 1:
                rows[:, place] = values
            else:
                rows[:, place.start] = values
        self.added += len(rows)

    def gather(self, indices: np.ndarray, weights: np.ndarray) -> Sample:
        rows = self.rows.take(indices, axis=0)
        fields = [rows[:, place] for place in self.columns]
        observations, actions, rewards, next_observations, discounts = fields
        return Sample(
            observations, actions, rewards, next_observations, discounts, weights[:, None], indices
        )

    def state(self) -> dict[str, Any]:
        """Returns views of the storage, in pieces of about 16 MB for `load_state` to free."""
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
        """Returns `rows` in the form of the storage, which a subclass may keep outside numpy."""
        return rows


class UniformReplay(Ring):
    def __init__(
        self, capacity: int, observation_size: int, action_size: int, rng: np.random.Generator
    ) -> None:
        super().__init__(capacity, observation_size, action_size)
        self.rng = rng

    def sample(self, batch_size: int, progress: float = 0.0, window: int | None = None) -> Sample:
        """Draws from the newest `window` transitions. `progress` is the share of the run done."""
        window = window or len(self)
        indices = self.rng.integers(self.added - window, self.added, batch_size)
        weights = np.empty(batch_size, np.float32)
        weights.fill(1)
        return self.gather(indices % self.capacity, weights)

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None:
        """Does nothing, since uniform replay has no priorities."""

    def state(self) -> dict[str, Any]:
        return super().state() | {"rng": self.rng.bit_generator.state}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.rng.bit_generator.state = state["rng"]


class Wrapper:
    """Passes on to another buffer whatever a subclass does not change."""

    def __init__(self, replay: Any) -> None:
        self.replay = replay
        # A buffer that has only `add`, or a subclass that overrides only that, must be given
        # one transition at a time.
        self.takes_columns = False
        for kind in type(replay).__mro__:
            methods = vars(kind)
            if "add" in methods or "extend" in methods:
                self.takes_columns = "extend" in methods
                break

    def __len__(self) -> int:
        return len(self.replay)

    def add(self, *transition: Any) -> None:
        self.replay.add(*transition)

    def extend(self, *columns: np.ndarray) -> None:
        if self.takes_columns:
            self.replay.extend(*columns)
        else:
            for transition in zip(*columns, strict=True):
                self.replay.add(*transition)

    def gather(self, indices: np.ndarray, weights: np.ndarray) -> Sample:
        return self.replay.gather(indices, weights)

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None:
        self.replay.update_priorities(indices, td_errors)
