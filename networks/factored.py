"""The policy for several discrete choices at once, which are independent given the observation.

An action is the one-hot choices side by side: `[batch, sum(sizes)]`.
Copy it into a folder with categorical.py and dense.py.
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
        # Neighbouring choices of one size make a run, (count, size), which is one tensor.
        self.runs = [(len(list(same)), size) for size, same in groupby(sizes)]
        log_probs = [part.log_softmax(-1).flatten(1) for part in self.apart(logits)]
        self.log_probs = torch.cat(log_probs, dim=-1)

    def apart(self, columns: Tensor) -> list[Tensor]:
        """Returns one tensor of `[batch, choices, size]` for each run of equal sizes."""
        parts = columns.split([count * size for count, size in self.runs], dim=-1)
        return [part.unflatten(-1, run) for part, run in zip(parts, self.runs, strict=True)]

    def largest(self, scores: Tensor) -> Tensor:
        """Returns the one-hot action that takes the highest score in each choice."""
        one_hots = []
        for part in self.apart(scores.detach()):
            best = part.argmax(-1, keepdim=True)
            options = torch.arange(part.shape[-1], device=part.device)
            one_hots.append((best == options).flatten(1))
        return torch.cat(one_hots, dim=-1).float()

    def mode(self) -> Tensor:
        """Returns the action to evaluate with."""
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
