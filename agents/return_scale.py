"""Scales rewards so that returns stay within [-limit, limit] (SimbaV2, arXiv 2502.15280).

The scale comes from the largest discounted sum of rewards so far, taken over the rows as they are
stored. The paper restarts that sum with each episode and also bounds its standard deviation; here
it runs on through time limits, as the critics' values do. Copy with protocols.py.
"""

import torch
from torch import Tensor, nn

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
        total = self.running.item() + float(row[2])
        self.running.fill_(total * float(row[4]))
        self.largest.clamp_(min=abs(total))

    def forward(self, batch: Batch) -> Batch:
        return batch._replace(rewards=batch.rewards * (self.limit / self.largest))
