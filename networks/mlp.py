"""The plain trunk: two hidden ReLU layers, or one for each of several widths.

A trunk maps `[batch, inputs]` to features `[batch, width]`, or `[members, batch, width]`.
Copy it into a folder with dense.py.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from .dense import Dense


class MLP(nn.Module):
    def __init__(
        self,
        inputs: int,
        width: int | list[int],
        members: int | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        sizes = [inputs, width, width] if isinstance(width, int) else [inputs, *width]
        self.layers = nn.ModuleList(Dense(*pair, members, generator) for pair in pairwise(sizes))

    def forward(self, inputs: Tensor) -> Tensor:
        for layer in self.layers:
            inputs = layer(inputs).relu()
        return inputs
