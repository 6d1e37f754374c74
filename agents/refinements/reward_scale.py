"""Brings rewards to a set size, so that one learning rate and temperature suit every task.

Replay and the logs keep the env's own rewards.
Copy it into a folder with ../protocols.py, keeping their relative places inside that folder.
"""

import torch
from torch import Tensor, nn

from ..protocols import Batch, Experience

# Long, since each change of scale shifts all the targets.
REWARD_ROWS = 1_000_000


class RewardScale(nn.Module):
    count: Tensor
    mean_square: Tensor

    def __init__(self, size: float) -> None:
        """`size` is the root mean square that rewards are to have."""
        super().__init__()
        self.size = size
        self.register_buffer("count", torch.zeros(1))
        self.register_buffer("mean_square", torch.zeros(1))

    def see(self, rows: Experience) -> None:
        if self.count.device.type == "cpu":
            self.learn(len(rows), float(rows.rewards @ rows.rewards) / len(rows))
        else:  # the same, without waiting for the device
            share = len(rows) / self.count.add_(len(rows)).clamp(max=REWARD_ROWS)
            self.mean_square += ((rows.rewards**2).mean() - self.mean_square) * share.clamp(max=1)

    def learn(self, rows: int, mean_square: float) -> None:
        share = min(1.0, rows / min(self.count.add_(rows).item(), REWARD_ROWS))
        self.mean_square.add_((mean_square - self.mean_square.item()) * share)

    def factor(self) -> Tensor:
        return self.size / (self.mean_square + 1e-12).sqrt()

    def forward(self, batch: Batch) -> Batch:
        return batch._replace(rewards=batch.rewards * self.factor())

    def unscaled(self, values: Tensor) -> Tensor:
        return values / self.factor()
