"""A dense layer that can hold several independent members, so twin critics are one product.

Needs no sibling file.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn


def linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if weight.dim() == 2:
        return torch.addmm(bias, inputs, weight)
    return torch.baddbmm(bias, inputs.expand(len(weight), -1, -1), weight)


class Dense(nn.Module):
    """Maps `[batch, inputs]` to `[batch, outputs]`, with a leading axis if there are `members`."""

    def __init__(
        self, inputs: int, outputs: int, members: int | None, generator: torch.Generator | None
    ) -> None:
        super().__init__()
        leading = () if members is None else (members,)
        self.weight = nn.Parameter(torch.empty(*leading, inputs, outputs))
        self.bias = nn.Parameter(torch.empty(*leading, 1, outputs))
        for parameter in self.parameters():  # the distribution that nn.Linear uses
            nn.init.uniform_(parameter, -(inputs**-0.5), inputs**-0.5, generator)

    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, self.weight, self.bias)


def after_each_dense(trunk: nn.Module, make: Callable[[torch.Size], nn.Module]) -> nn.Module:
    """Inserts a module after each dense layer of `trunk`, in place, and returns `trunk`.

    `make` builds it from the shape of that layer's output, with 1 for the batch.
    """
    for parent in list(trunk.modules()):
        for name, layer in parent.named_children():
            if isinstance(layer, Dense):
                setattr(parent, name, nn.Sequential(layer, make(layer.bias.shape)))
    return trunk
