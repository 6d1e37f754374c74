"""Scales rewards so that returns stay within [-limit, limit] (SimbaV2, arXiv 2502.15280).

The scale comes from the largest discounted sum of rewards so far, taken over the transitions as
they are stored. The paper restarts that sum with each episode and also bounds its standard
deviation; here it runs on through time limits, as the critics' values do.
Copy with ../protocols.py.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..protocols import Batch, Experience


class RunningReturns:
    """The discounted sum of rewards so far, for each env."""

    def __init__(self) -> None:
        self.sums: Any = []
        self.largest = 0.0

    def add(self, rows: Experience) -> bool:
        """Returns whether `largest` has grown."""
        sums, before = self.sums, self.largest
        envs = rows.envs.tolist()
        sums += [0.0] * (envs[-1] + 1 - len(sums))
        steps = zip(envs, rows.rewards.tolist(), rows.discounts.tolist(), strict=True)
        for env, reward, discount in steps:
            total = sums[env] + reward
            sums[env] = total * discount
            if abs(total) > self.largest:
                self.largest = abs(total)
        return self.largest > before

    def add_on_device(self, rewards: Tensor, discounts: Any) -> Tensor:
        """Takes one transition for each env, and returns the largest of their sums."""
        if len(self.sums) != len(rewards) or isinstance(self.sums, list):
            self.sums = rewards.new_tensor([*self.sums, *[0] * len(rewards)][: len(rewards)])
        totals = self.sums + rewards
        self.sums = totals * discounts
        return totals.abs().max()


class ReturnScale(nn.Module):
    largest: Tensor
    unwatched = ("running",)  # no update reads it, so a change needs no new recording

    def __init__(self, limit: float = 5.0) -> None:
        super().__init__()
        self.limit = limit
        self.running = RunningReturns()
        self.register_buffer("largest", torch.full((1,), 1e-8))

    def see(self, rows: Experience) -> None:
        if isinstance(rows.rewards, Tensor):
            self.largest.clamp_(min=self.running.add_on_device(rows.rewards, rows.discounts))
        elif self.running.add(rows):
            self.largest.clamp_(min=self.running.largest)

    def forward(self, batch: Batch) -> Batch:
        return batch._replace(rewards=batch.rewards * (self.limit / self.largest))

    def state(self) -> np.ndarray:
        sums = self.running.sums
        return np.array(sums.tolist() if isinstance(sums, Tensor) else sums)

    def load_state(self, state: np.ndarray) -> None:
        self.running.sums = state.tolist()
