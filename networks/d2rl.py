"""D2RL: a deeper trunk that sees the raw input at every hidden layer (arXiv 2010.09163).

Maps `[batch, inputs]` to features `[batch, width]`, or `[members, batch, width]`.
Copy with dense.py.
"""

import torch
from torch import Tensor, nn

from .dense import Dense


class D2RL(nn.Module):
    """Four hidden layers. The input is appended before layers 2 to 4, not before the head."""

    def __init__(
        self,
        inputs: int,
        width: int,
        members: int | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        sizes = [inputs] + [width + inputs] * 3
        self.layers = nn.ModuleList(Dense(size, width, members, generator) for size in sizes)

    def forward(self, inputs: Tensor) -> Tensor:
        first, *later = self.layers
        hidden = first(inputs).relu()
        inputs = inputs.expand(*hidden.shape[:-1], -1)  # one view per member
        for layer in later:
            hidden = layer(torch.cat([hidden, inputs], dim=-1)).relu()
        return hidden
