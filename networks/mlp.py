"""The plain trunk: two hidden ReLU layers.

A trunk maps `[batch, inputs]` to features `[batch, width]`, or `[members, batch, width]`.
Copy with dense.py.
"""

import torch
from torch import Tensor, nn

from .dense import Dense


class MLP(nn.Module):
    def __init__(
        self,
        inputs: int,
        width: int,
        members: int | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList(
            Dense(size, width, members, generator) for size in (inputs, width)
        )

    def forward(self, inputs: Tensor) -> Tensor:
        for layer in self.layers:
            inputs = layer(inputs).relu()
        return inputs
