"""The policy for several discrete choices at once, which are independent given the observation.

An action is the one-hot choices side by side: `[batch, sum(sizes)]`. Copy with categorical.py and
dense.py.
"""

from collections.abc import Sequence
from itertools import groupby

import torch
from torch import Tensor, nn

from .categorical import ILLEGAL, gumbel_like
from .dense import Dense


class Factored:
    def __init__(self, logits: Tensor, sizes: Sequence[int]) -> None:
        self.sizes = sizes
        self.runs = [(len(list(same)), size) for size, same in groupby(sizes)]  # each is one tensor
        self.log_probs = torch.cat([x.log_softmax(-1).flatten(1) for x in self.apart(logits)], -1)

    def apart(self, columns: Tensor) -> list[Tensor]:
        """Each is `[batch, choices, size]`."""
        parts = columns.split([count * size for count, size in self.runs], dim=-1)
        return [part.unflatten(-1, run) for part, run in zip(parts, self.runs, strict=True)]

    def largest(self, scores: Tensor) -> Tensor:
        hot = [
            (x.argmax(-1, keepdim=True) == torch.arange(x.shape[-1], device=x.device)).flatten(1)
            for x in self.apart(scores.detach())
        ]
        return torch.cat(hot, dim=-1).float()

    def mode(self) -> Tensor:
        """The action to evaluate with."""
        return self.largest(self.log_probs)

    def sample(self, generator: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
        actions = self.largest(self.log_probs + gumbel_like(self.log_probs, generator))
        return actions, self.log_prob(actions)

    def log_prob(self, actions: Tensor) -> Tensor:
        return (actions * self.log_probs).sum(dim=-1, keepdim=True)

    def entropy(self) -> Tensor:
        return -self.log_prob(self.log_probs.exp())

    def masked(self, mask: Tensor) -> "Factored":
        return Factored(self.log_probs.masked_fill(mask <= 0, ILLEGAL), self.sizes)


class FactoredActor(nn.Module):
    def __init__(
        self,
        trunk: nn.Module,
        width: int,
        sizes: Sequence[int],
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.sizes = sizes
        self.head = Dense(width, sum(sizes), None, generator)

    def forward(self, observations: Tensor) -> Factored:
        return Factored(self.head(self.trunk(observations)), self.sizes)
