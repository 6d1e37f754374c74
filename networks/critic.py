"""Critics that predict the mean return. There are two, unless there are more `members`.

Any `nn.Module` with the same call can replace a critic:

    critic(observations, actions, taus=taus) -> [critics, batch, quantiles]
    critic(observations, taus=taus)          -> [critics, batch, choices, quantiles]  (discrete)

A scalar critic has one quantile and ignores `taus`.
Copy it into a folder with dense.py.
"""

import torch
from torch import Tensor, nn

from .dense import Dense


class ScalarCritic(nn.Module):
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

    def forward(self, *inputs: Tensor, taus: Tensor | None = None) -> Tensor:
        values = self.head(self.trunk(torch.cat(inputs, dim=-1)))
        return values.unsqueeze(-1) if self.choices else values
