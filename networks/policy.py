"""SAC's policy for continuous actions: a Gaussian squashed into [-1, 1] (arXiv 1812.05905).

Any `nn.Module` from `[batch, observations]` to a `SquashedGaussian` can replace the actor.
Copy it into a folder with dense.py.
"""

import math

import torch
from torch import Tensor, nn

from .dense import Dense

LOG_STD_MIN = -20.0
LOG_STD_MAX = 2.0


class SquashedGaussian:
    """Actions are `[batch, actions]`; log-probabilities are `[batch, 1]`, summed over actions."""

    def __init__(self, means: Tensor, log_stds: Tensor) -> None:
        self.means = means
        self.log_stds = log_stds.clamp(LOG_STD_MIN, LOG_STD_MAX)

    def mode(self) -> Tensor:
        """Returns the action to evaluate with."""
        return self.means.tanh()

    def sample(self, generator: torch.Generator | None = None) -> tuple[Tensor, Tensor]:
        """Returns actions and their log-probabilities, both differentiable."""
        noise = torch.randn(self.means.shape, generator=generator, device=self.means.device)
        unsquashed = self.means + self.log_stds.exp() * noise
        return unsquashed.tanh(), self.log_density(unsquashed, noise)

    def log_prob(self, actions: Tensor) -> Tensor:
        unsquashed = actions.clamp(-1 + 1e-6, 1 - 1e-6).atanh()  # finite at the bounds
        return self.log_density(unsquashed, (unsquashed - self.means) / self.log_stds.exp())

    def log_density(self, unsquashed: Tensor, noise: Tensor) -> Tensor:
        gaussian = -0.5 * (noise.square() + math.log(2 * math.pi)) - self.log_stds
        # log(1 - tanh(u)^2), in a form that stays finite where tanh rounds to 1.
        log_slope = 2 * (math.log(2) - unsquashed - nn.functional.softplus(-2 * unsquashed))
        return (gaussian - log_slope).sum(dim=-1, keepdim=True)


class GaussianActor(nn.Module):
    def __init__(
        self, trunk: nn.Module, width: int, actions: int, generator: torch.Generator | None = None
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = Dense(width, 2 * actions, None, generator)

    def forward(self, observations: Tensor) -> SquashedGaussian:
        means, log_stds = self.head(self.trunk(observations)).chunk(2, dim=-1)
        return SquashedGaussian(means, log_stds)
