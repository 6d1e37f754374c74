"""Critics that classify the return into bins (arXiv 2403.03950).

The result is logits: `[critics, batch, bins]`, or `[critics, batch, choices, bins]` for discrete
actions. Their loss is in agents/refinements/histogram.py.
Copy it into a folder with dense.py.
"""

import torch
from torch import Tensor, nn

from .dense import Dense


class HistogramCritic(nn.Module):
    def __init__(
        self,
        trunk: nn.Module,
        width: int,
        bins: int,
        choices: int | None = None,
        generator: torch.Generator | None = None,
        members: int = 2,
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.choices = choices
        self.head = Dense(width, (choices or 1) * bins, members, generator)

    def forward(self, *inputs: Tensor, taus: Tensor | None = None) -> Tensor:
        logits = self.head(self.trunk(torch.cat(inputs, dim=-1)))
        return logits.unflatten(-1, (self.choices, -1)) if self.choices else logits
