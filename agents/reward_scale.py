"""Brings rewards to a set size, so that one learning rate and temperature suit every task.

Replay and the logs keep the env's own rewards; Q is in the scaled ones. Copy with protocols.py.
"""

import torch
from torch import Tensor, nn

from .protocols import Batch

REWARD_MEMORY = 10_000  # batches; long, since each change of scale shifts all the targets


class RewardScale(nn.Module):
    count: Tensor
    mean_square: Tensor

    def __init__(self, size: float) -> None:
        """`size` is the root mean square that rewards are to have."""
        super().__init__()
        self.size = size
        self.register_buffer("count", torch.zeros(1))
        self.register_buffer("mean_square", torch.zeros(1))

    def forward(self, batch: Batch) -> Batch:
        self.count += 1
        share = self.count.clamp(1, REWARD_MEMORY)
        self.mean_square += (batch.rewards.square().mean(dim=0) - self.mean_square) / share
        scale = self.size / (self.mean_square + 1e-12).sqrt()
        return batch._replace(rewards=batch.rewards * scale)
