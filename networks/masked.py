"""An actor that gives illegal actions no probability (arXiv 2006.14171).

The targets are expectations under the policy, so they leave those actions out too.
Needs no sibling file.
"""

from typing import Any

from torch import Tensor, nn


class Masked(nn.Module):
    def __init__(self, actor: nn.Module, columns: tuple[int, int]) -> None:
        """`columns` are where the mask starts and ends in an observation."""
        super().__init__()
        self.unmasked = actor
        self.columns = columns

    def forward(self, observations: Tensor) -> Any:
        start, end = self.columns
        return self.unmasked(observations).masked(observations[:, start:end])
