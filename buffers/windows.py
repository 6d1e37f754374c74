"""Replay for a memory: each row that another buffer draws brings the steps that led up to it.

Those make a lane, which is cut into windows wherever an episode begins. So no window crosses an
episode's end, nothing is padded, and every step is learned from equally often, however short its
episode. PER and ERE choose the lanes. The last column of a row's action must be 1 at the first step
of an episode, and 0 at the others. Copy with uniform.py.
"""

from typing import Any

import numpy as np

from .uniform import Sample, Wrapper

ROWS_PER_LANE = 8


def learned_steps(sequence: int, batch_size: int) -> range:
    """Spread over the later half of a lane, as close steps are alike and early ones know less."""
    count = min(ROWS_PER_LANE, batch_size, (sequence + 1) // 2)
    stride = max(1, sequence // 2 // count)
    return range(sequence - 1 - stride * (count - 1), sequence, stride)


class Links:
    """An observer of the stored rows. For each, it keeps the place of its env's row before."""

    def __init__(self, capacity: int) -> None:
        self.before = np.zeros(capacity, np.int64)
        self.added = 0
        self.last: dict[int, int] = {}  # by env

    def see(self, rows: Any) -> None:
        capacity = len(self.before)
        for row, env in enumerate(rows.envs.tolist(), self.added):
            last = self.last.get(env, row)
            self.last[env] = row
            self.before[row % capacity] = (last if row - last < capacity else row) % capacity
        self.added += len(rows)

    def lanes(self, ends: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """`[length, lanes]`: the places, and where they only repeat the oldest that there is."""
        places = np.tile(ends, (length, 1))
        for step in range(1, length):
            self.before.take(places[step - 1], out=places[step], mode="wrap")
        ages = (self.added - 1 - places) % len(self.before)
        lost = np.logical_or.accumulate(np.diff(ages, axis=0, prepend=-1) <= 0)
        oldest = places[(~lost).sum(axis=0) - 1, np.arange(len(ends))]
        return np.where(lost, oldest, places)[::-1], lost[::-1]

    def state(self) -> dict[str, Any]:
        return {
            "added": self.added,
            "before": self.before[: self.added],
            "last": [*self.last.items()],
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.added = state["added"]
        self.last = dict(state["last"])
        self.before[: self.added] = state["before"]


class WindowReplay(Wrapper):
    def __init__(self, replay: Any, links: Links, learned: range, n_step: int) -> None:
        """`replay` must have `gather`, and drop its oldest row when it is as full as `links`."""
        super().__init__(replay)
        self.links = links
        self.learned = learned
        self.length = learned[-1] + n_step

    def sample(self, batch_size: int, progress: float = 0.0) -> Sample:
        """`[steps x lanes]` rows, with the indices of the lanes."""
        ends = self.replay.sample(-(-batch_size // len(self.learned)), progress)
        places, lost = self.links.lanes(ends.indices, self.length)
        rows = self.replay.gather(places.ravel(), np.ones(places.size, np.float32))
        rows.actions[len(ends.indices) :, -1] += lost[:-1].ravel()  # what follows a gap begins anew
        weights = (ends.weights.T * ~lost).reshape(-1, 1)
        return rows._replace(weights=weights, indices=ends.indices)

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None:
        self.replay.update_priorities(indices, td_errors.reshape(-1, len(indices)).mean(axis=0))

    def state(self) -> dict[str, Any]:
        return self.replay.state()

    def load_state(self, state: dict[str, Any]) -> None:
        self.replay.load_state(state)
