"""Scales rewards so that returns stay within [-limit, limit] (SimbaV2, arXiv 2502.15280).

The scale comes from the largest discounted sum of rewards so far, taken over the transitions as
they are stored. The paper restarts that sum with each episode and also bounds its standard
deviation; here it runs on through time limits, as the critics' values do.
Copy it into a folder with ../protocols.py, keeping their relative places inside that folder.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..protocols import Batch, Experience


class RunningReturns:
    """Keeps the discounted sum of rewards so far, for each env."""

    def __init__(self, starts_steady: bool = False) -> None:
        """If it `starts_steady`, each env's first reward is taken to have come for ever."""
        self.starts_steady = starts_steady
        self.sums: Any = {}  # by env; or on a GPU, a tensor

    def add(self, rows: Experience) -> Any:
        """Returns the sum at each transition: in a list, or on a GPU in a tensor."""
        if isinstance(rows.rewards, Tensor):
            return self.add_on_device(rows.rewards, rows.discounts)
        totals = []
        steps = zip(rows.envs.tolist(), rows.rewards.tolist(), rows.discounts.tolist(), strict=True)
        for env, reward, discount in steps:
            if env not in self.sums:
                is_steady = self.starts_steady and discount < 1
                self.sums[env] = reward * discount / (1 - discount) if is_steady else 0.0
            totals.append(self.sums[env] + reward)
            self.sums[env] = totals[-1] * discount
        return totals

    def add_on_device(self, rewards: Tensor, discounts: Any) -> Tensor:
        """Returns each env's sum, given exactly one transition for each env."""
        if isinstance(self.sums, dict) and self.sums:
            self.sums = rewards.new_tensor([self.sums.get(env, 0) for env in range(len(rewards))])
        elif len(self.sums) != len(rewards):
            steady = rewards * discounts / (1 - discounts)
            self.sums = steady.where((discounts < 1) & self.starts_steady, 0)
        totals = self.sums + rewards
        self.sums = totals * discounts
        return totals

    def state(self) -> np.ndarray:
        """Returns each env's sum, with NaN for an env that has not been seen."""
        if isinstance(self.sums, Tensor):
            return np.array(self.sums.tolist())
        env_count = max(self.sums, default=-1) + 1
        return np.array([self.sums.get(env, np.nan) for env in range(env_count)])

    def load_state(self, state: np.ndarray) -> None:
        self.sums = {env: total for env, total in enumerate(state.tolist()) if not np.isnan(total)}


class ReturnScale(nn.Module):
    largest: Tensor
    unwatched = ("running",)  # no update reads it, so a change needs no new recording

    def __init__(self, limit: float = 5.0) -> None:
        super().__init__()
        self.limit = limit
        self.running = RunningReturns()
        self.register_buffer("largest", torch.full((1,), 1e-8))

    def see(self, rows: Experience) -> None:
        totals = self.running.add(rows)
        largest = totals.abs().max() if isinstance(totals, Tensor) else max(map(abs, totals))
        self.largest.clamp_(min=largest)

    def forward(self, batch: Batch) -> Batch:
        return batch._replace(rewards=batch.rewards * (self.limit / self.largest))

    def unscaled(self, values: Tensor) -> Tensor:
        return values * (self.largest / self.limit)

    def state(self) -> np.ndarray:
        return self.running.state()

    def load_state(self, state: np.ndarray) -> None:
        self.running.load_state(state)
