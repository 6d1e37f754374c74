"""Implicit quantile critics (arXiv 1806.06923; with SAC, arXiv 2004.14547).

`taus` is `[quantiles]`. The result is `[critics, batch, quantiles]`, or
`[critics, batch, choices, quantiles]` for discrete actions.

The paper multiplies the embedding of tau into the features and then applies another hidden layer,
which costs `batch * quantiles` rows. Here the product comes after the last hidden layer and the
batch shares its taus, so the embedding folds into the head and adds almost no work.
The loss of these critics is in agents/quantile.py.
Copy it into a folder with dense.py.
"""

import math

import torch
from torch import Tensor, nn

from .dense import Dense, linear

COSINES = 64


class IQNCritic(nn.Module):
    frequencies: Tensor

    def __init__(
        self,
        trunk: nn.Module,
        width: int,
        choices: int | None = None,
        generator: torch.Generator | None = None,
        members: int = 2,
    ) -> None:
        """`trunk` has as many `members`. `choices` is the number of discrete actions, if any."""
        super().__init__()
        self.trunk = trunk
        self.choices = choices
        self.head = Dense(width, choices or 1, members, generator)
        self.embedding = Dense(COSINES, width, members, generator)
        self.register_buffer("frequencies", math.pi * torch.arange(COSINES), persistent=False)

    def forward(self, *inputs: Tensor, taus: Tensor) -> Tensor:
        features = self.trunk(torch.cat(inputs, dim=-1))
        embedded = self.embedding(torch.outer(taus, self.frequencies).cos()).relu()
        # (features * embedded) @ weight = features @ (embedded * weight), for all taus at once.
        weight = self.head.weight.mT.unsqueeze(2) * embedded.unsqueeze(1)
        bias = self.head.bias.unsqueeze(-1).expand(-1, -1, -1, len(taus))
        values = linear(features, weight.flatten(1, 2).mT, bias.flatten(2))
        return values.unflatten(-1, (self.choices, -1)) if self.choices else values
