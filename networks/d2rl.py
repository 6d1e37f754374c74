"""D2RL: a deeper trunk that sees the raw input at every hidden layer (arXiv 2010.09163).

There are four hidden layers, or one per width. The input is appended before all but the first.
It maps `[batch, inputs]` to features `[batch, width]`, or `[members, batch, width]`.
Copy it into a folder with dense.py.
"""

import torch
from torch import Tensor, nn

from .dense import Dense


class D2RL(nn.Module):
    def __init__(
        self,
        inputs: int,
        width: int | list[int],
        members: int | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        widths = [width] * 4 if isinstance(width, int) else width
        self.layers = nn.ModuleList()
        previous = 0  # the first layer sees the input alone
        for outputs in widths:
            self.layers.append(Dense(previous + inputs, outputs, members, generator))
            previous = outputs

    def forward(self, inputs: Tensor) -> Tensor:
        first, *later = self.layers
        hidden = first(inputs).relu()
        inputs = inputs.expand(*hidden.shape[:-1], -1)  # one view per member
        for layer in later:
            hidden = layer(torch.cat([hidden, inputs], dim=-1)).relu()
        return hidden
