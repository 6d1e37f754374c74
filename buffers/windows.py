"""Replay for a memory: each transition that another buffer draws brings the steps before it.

Those make a lane, which is cut into windows wherever an episode begins. So no window crosses an
episode's end, nothing is padded, and every step is learned from equally often, however short its
episode. PER and ERE choose the lanes. The last column of a stored action must be 1 at the first
step of an episode, and 0 at the others.
Copy it into a folder with uniform.py.
"""

from typing import Any

import numpy as np

from .uniform import Sample, Wrapper

ROWS_PER_LANE = 8


def learned_steps(sequence: int, batch_size: int) -> range:
    """Returns the steps of a lane that are learned from.

    They are spread over its later half, since neighbouring steps are alike, and the memory knows
    less at early ones.
    """
    count = min(ROWS_PER_LANE, batch_size, (sequence + 1) // 2)
    stride = max(1, sequence // 2 // count)
    return range(sequence - 1 - stride * (count - 1), sequence, stride)


class Links:
    """Observes the stored transitions, and keeps for each the place of its env's previous one."""

    def __init__(self, capacity: int) -> None:
        self.before = np.zeros(capacity, np.int64)
        self.added = 0
        self.last: dict[int, int] = {}  # for each env, the number of its latest transition

    def see(self, rows: Any) -> None:
        capacity = len(self.before)
        for number, env in enumerate(rows.envs.tolist(), self.added):
            previous = self.last.get(env, number)
            self.last[env] = number
            if number - previous >= capacity:  # it has been overwritten
                previous = number
            self.before[number % capacity] = previous % capacity
        self.added += len(rows)

    def lanes(self, ends: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns the places of the lanes that lead up to `ends`, and a mask of the lost steps.

        Both are `[length, lanes]`, oldest first. A step is lost if replay does not reach back that
        far, and its place then repeats the oldest one that the lane has.
        """
        places = self.followed(ends, length)
        ages = (self.added - 1 - places) % len(self.before)
        # A link that leads to nothing older is broken, and all the steps beyond it are lost.
        is_broken = np.zeros(places.shape, bool)
        is_broken[1:] = ages[1:] <= ages[:-1]
        if not np.count_nonzero(is_broken):
            return places[::-1], is_broken
        lost = np.logical_or.accumulate(is_broken)
        steps_found = (~lost).sum(axis=0)
        oldest = places[steps_found - 1, np.arange(len(ends))]
        return np.where(lost, oldest, places)[::-1], lost[::-1]

    def followed(self, ends: np.ndarray, length: int) -> np.ndarray:
        """Returns `ends`, and below them the places that their links lead to, one after another."""
        # Envs mostly take turns, so that each link is as long as the first. That is quick to check.
        gaps = ends - self.before[ends]
        places = (ends - np.arange(length)[:, None] * gaps) % len(self.before)
        if np.count_nonzero(self.before[places[:-1]] != places[1:]):
            for step in range(1, length):
                places[step] = self.before[places[step - 1]]
        return places

    def state(self) -> dict[str, Any]:
        return {
            "added": self.added,
            "before": self.before[: self.added],
            "last": list(self.last.items()),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        self.added = state["added"]
        self.last = dict(state["last"])
        self.before[: self.added] = state["before"]


class WindowReplay(Wrapper):
    def __init__(self, replay: Any, links: Links, learned: range, n_step: int) -> None:
        """`replay` must have `gather`, and be a ring with the same capacity as `links`."""
        super().__init__(replay)
        self.links = links
        self.learned = learned
        self.length = learned[-1] + n_step

    def sample(self, batch_size: int, progress: float = 0.0) -> Sample:
        """Returns `[steps x lanes]` transitions, with one index for each lane."""
        lane_count = -(-batch_size // len(self.learned))  # rounded up
        ends = self.replay.sample(lane_count, progress)
        places, lost = self.links.lanes(ends.indices, self.length)
        batch = self.replay.gather(places.ravel(), np.ones(places.size, np.float32))
        # The step after a lost one is marked as the first of an episode.
        batch.actions[len(ends.indices) :, -1] += lost[:-1].ravel()
        weights = (ends.weights.T * ~lost).reshape(-1, 1)
        return batch._replace(weights=weights, indices=ends.indices)

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None:
        self.replay.update_priorities(indices, td_errors.reshape(-1, len(indices)).mean(axis=0))

    def state(self) -> dict[str, Any]:
        return self.replay.state()

    def load_state(self, state: dict[str, Any]) -> None:
        self.replay.load_state(state)
