"""Scales rewards so that returns stay within [-limit, limit] (SimbaV2, arXiv 2502.15280).

The scale comes from the largest discounted sum of rewards so far, taken over the rows as they are
stored. The paper restarts that sum with each episode and also bounds its standard deviation; here
it runs on through time limits, as the critics' values do.
Copy with observers.py and protocols.py.
"""

import numpy as np
import torch
from torch import Tensor, nn

from .observers import Experience, Observer
from .protocols import Batch, Row


class ReturnScale(nn.Module):
    running: Tensor
    largest: Tensor

    def __init__(self, limit: float = 5.0) -> None:
        super().__init__()
        self.limit = limit
        self.register_buffer("running", torch.zeros(1))
        self.register_buffer("largest", torch.full((1,), 1e-8))

    def record(self, row: Row) -> None:
        """For the rows of one env. `EnvReturns` does this for many."""
        total = self.running.item() + float(row[2])
        self.running.fill_(total * float(row[4]))
        self.largest.clamp_(min=abs(total))

    def forward(self, batch: Batch) -> Batch:
        return batch._replace(rewards=batch.rewards * (self.limit / self.largest))


class EnvReturns(Observer):
    """Keeps the running sum of each env apart, and tells a `ReturnScale` the largest."""

    def __init__(self, scale: ReturnScale) -> None:
        self.scale, self.running = scale, np.zeros(0, np.float32)

    def see(self, rows: Experience) -> None:
        envs, largest = rows.envs, 0.0
        if envs[-1] >= len(self.running):
            self.running = np.pad(self.running, (0, envs[-1] + 1 - len(self.running)))
        places = np.arange(len(envs))
        at = places[envs.searchsorted(envs) == places]  # each env's first row, then its second...
        ends = envs.searchsorted(envs, "right")
        while len(at):
            totals = self.running[envs[at]] + rows.rewards[at]
            self.running[envs[at]] = totals * rows.discounts[at]
            largest = max(largest, float(np.abs(totals).max()))
            at = (at + 1)[at + 1 < ends[at]]
        self.scale.largest.clamp_(min=largest)

    def state(self) -> np.ndarray:
        return self.running

    def load_state(self, state: np.ndarray) -> None:
        self.running = state.copy()
