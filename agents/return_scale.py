"""Scales rewards so that returns stay within [-limit, limit] (SimbaV2, arXiv 2502.15280).

The scale comes from the largest discounted sum of rewards so far, taken over the rows as they are
stored. The paper restarts that sum with each episode and also bounds its standard deviation; here
it runs on through time limits, as the critics' values do.
Copy with observers.py and protocols.py.
"""

from typing import Any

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
        self.scale, self.largest = scale, 0.0
        self.running: Any = []

    def see(self, rows: Experience) -> None:
        if isinstance(rows.rewards, Tensor):  # on a GPU, with one row for each env
            if isinstance(self.running, list):
                self.running = rows.rewards.new_tensor(
                    [*self.running, *[0] * len(rows)][: len(rows)]
                )
            totals = self.running + rows.rewards
            self.running = totals * rows.discounts
            self.scale.largest.clamp_(min=totals.abs().max())
            return
        running, largest, envs = self.running, self.largest, rows.envs.tolist()
        running += [0.0] * (envs[-1] + 1 - len(running))
        numbers = rows.rewards.tolist(), rows.discounts.tolist()
        for env, reward, discount in zip(envs, *numbers, strict=True):
            total = running[env] + reward
            running[env] = total * discount
            if not -largest <= total <= largest:
                largest = abs(total)
        if largest > self.largest:
            self.largest = largest
            self.scale.largest.clamp_(min=largest)

    def state(self) -> np.ndarray:
        return np.array(self.running.tolist() if isinstance(self.running, Tensor) else self.running)

    def load_state(self, state: np.ndarray) -> None:
        self.running = state.tolist()
