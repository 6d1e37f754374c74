"""The policy for continuous and discrete actions at once, independent given the observation.

An action is the continuous numbers, and then the one-hot choices. Log-probabilities are
`[batch, 2]`: one for each kind.
Copy it into a folder with factored.py, policy.py and the files that they name.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .dense import Dense
from .factored import Factored
from .policy import SquashedGaussian


class Mixed:
    def __init__(self, continuous: SquashedGaussian, discrete: Factored) -> None:
        self.continuous = continuous
        self.discrete = discrete

    def mode(self) -> Tensor:
        """Returns the action to evaluate with."""
        return torch.cat([self.continuous.mode(), self.discrete.mode()], dim=-1)

    def sample(self, generator: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
        values, log_densities = self.continuous.sample(generator)
        chosen, log_probs = self.discrete.sample(generator)
        return torch.cat([values, chosen], dim=-1), torch.cat([log_densities, log_probs], dim=-1)

    def log_prob(self, actions: Tensor) -> Tensor:
        size = self.continuous.means.shape[-1]
        values = actions[:, :size]
        chosen = actions[:, size:]
        return torch.cat([self.continuous.log_prob(values), self.discrete.log_prob(chosen)], dim=-1)

    def masked(self, mask: Tensor) -> "Mixed":
        return Mixed(self.continuous, self.discrete.masked(mask))


class MixedActor(nn.Module):
    def __init__(
        self,
        trunk: nn.Module,
        width: int,
        continuous: int,
        sizes: Sequence[int],
        generator: torch.Generator | None = None,
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.sizes = sizes
        self.outputs = [continuous, continuous, sum(sizes)]
        self.head = Dense(width, sum(self.outputs), None, generator)

    def forward(self, observations: Tensor) -> Mixed:
        means, log_stds, logits = self.head(self.trunk(observations)).split(self.outputs, dim=-1)
        return Mixed(SquashedGaussian(means, log_stds), Factored(logits, self.sizes))
