"""Emphasizing recent experience (arXiv 1906.04009): sample from a shrinking window of new rows.

It wraps another buffer: ERE picks the window, and that buffer samples inside it.

The paper trains in a burst after each episode and scales the window by the buffer's capacity, so
with a million slots it does nothing below 18,000 rows. Here cycles of updates run on regardless of
episodes, and the window scales with the rows stored. Copy with uniform.py.
"""

from typing import Any

import numpy as np

from .uniform import Sample, UniformReplay


class RecentReplay:
    def __init__(
        self, replay: UniformReplay, eta: float = 0.996, smallest: int = 2500, cycle: int = 1000
    ) -> None:
        self.replay, self.eta, self.smallest, self.cycle = replay, eta, smallest, cycle
        self.samples = 0

    def __len__(self) -> int:
        return len(self.replay)

    def add(self, *transition: Any) -> None:
        self.replay.add(*transition)

    def window(self, progress: float) -> int:
        """The paper's c_k for the next update. Eta rises to 1, which is no emphasis at all."""
        eta = self.eta + (1 - self.eta) * progress
        k = self.samples % self.cycle + 1
        return min(len(self), max(int(len(self) * eta ** (1000 * k / self.cycle)), self.smallest))

    def sample(self, batch_size: int, progress: float = 0.0) -> Sample:
        sample = self.replay.sample(batch_size, progress, self.window(progress))
        self.samples += 1
        return sample

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None:
        self.replay.update_priorities(indices, td_errors)

    def state(self) -> dict[str, Any]:
        return self.replay.state() | {"samples": self.samples}

    def load_state(self, state: dict[str, Any]) -> None:
        self.replay.load_state(state)
        self.samples = state["samples"]
