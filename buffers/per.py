"""Prioritized experience replay, the proportional kind (arXiv 1511.05952).

A transition is drawn in proportion to (|TD error| + epsilon)^alpha. Its importance weight undoes
that bias, partly at first and fully by the end of the run.
Copy it into a folder with sum_tree.py and uniform.py.
"""

from typing import Any

import numpy as np

from .sum_tree import SumTree
from .uniform import Sample, UniformReplay

EPSILON = 1e-5  # a transition with no error can still be drawn


class PrioritizedReplay(UniformReplay):
    def __init__(
        self,
        capacity: int,
        observation_size: int,
        action_size: int,
        rng: np.random.Generator,
        alpha: float = 0.6,
        beta: float = 0.4,
    ) -> None:
        super().__init__(capacity, observation_size, action_size, rng)
        self.alpha = alpha
        self.beta = beta
        self.tree = SumTree(capacity)
        self.admitted = 0  # transitions added after these are not in the tree yet

    def admit_new_rows(self) -> None:
        """New transitions enter at the largest current priority, so that each is soon drawn."""
        if self.admitted < self.added:
            new = np.arange(max(self.admitted, self.added - self.capacity), self.added)
            self.tree.set(new % self.capacity, self.tree.largest() or 1.0)
            self.admitted = self.added

    def sample(self, batch_size: int, progress: float = 0.0, window: int | None = None) -> Sample:
        self.admit_new_rows()
        window = window or len(self)
        oldest = (self.added - window) % self.capacity
        newest = (self.added - 1) % self.capacity
        total = self.tree.total()
        start = self.tree.mass_before(oldest)
        end = self.tree.mass_before(newest + 1)
        if newest < oldest:  # the window wraps around the ring
            end += total
        # Stratified: one draw from each of batch_size equal parts of the window's mass.
        fractions = (np.arange(batch_size) + self.rng.random(batch_size)) / batch_size
        indices = self.tree.find((start + (end - start) * fractions) % total)
        indices[(indices - oldest) % self.capacity >= window] = newest  # only through rounding

        priorities = self.tree.leaves[indices]
        beta = self.beta + (1 - self.beta) * progress
        weights = (priorities.min() / priorities) ** beta  # (N * P)^-beta over its batch maximum
        return self.gather(indices, weights.astype(np.float32))

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None:
        self.admit_new_rows()
        self.tree.set(indices, (np.abs(np.asarray(td_errors), dtype=float) + EPSILON) ** self.alpha)

    def state(self) -> dict[str, Any]:
        self.admit_new_rows()
        return super().state() | {"priorities": self.tree.leaves[: len(self)]}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.admitted = self.added
        for start in range(0, len(self), 2**16):
            priorities = state["priorities"][start : start + 2**16]
            self.tree.set(start + np.arange(len(priorities)), priorities)
