"""Loss-adjusted prioritized replay, LAP (arXiv 2007.06049): PER without importance weights.

A transition is drawn in proportion to max(|TD error|, 1)^alpha. Train on it with the Huber loss,
whose gradient stops growing where the priority starts to: a large error then counts once, not
twice.
Copy it into a folder with per.py, sum_tree.py and uniform.py.
"""

import numpy as np

from .per import PrioritizedReplay
from .uniform import Sample


class LossAdjustedReplay(PrioritizedReplay):
    def __init__(
        self,
        capacity: int,
        observation_size: int,
        action_size: int,
        rng: np.random.Generator,
        alpha: float = 0.4,
    ) -> None:
        super().__init__(capacity, observation_size, action_size, rng, alpha)

    def gather(self, indices: np.ndarray, weights: np.ndarray) -> Sample:
        return super().gather(indices, np.ones_like(weights))

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None:
        super().update_priorities(indices, np.maximum(np.abs(np.asarray(td_errors)), 1))
