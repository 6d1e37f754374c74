"""What the learner needs from the parts that it is given. Needs no sibling file."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor


class Batch(NamedTuple):
    observations: Tensor  # [batch, observations]
    actions: Tensor  # [batch, actions] in [-1, 1], or [batch, 1] indices
    rewards: Tensor  # [batch, 1]
    next_observations: Tensor
    discounts: Tensor  # [batch, 1]: gamma^steps, or 0 after termination
    weights: Tensor  # [batch, 1]: importance weights, ones for uniform replay


class Policy(Protocol):
    """What an actor returns for a batch of observations. Log-probabilities are `[batch, 1]`."""

    def sample(self, generator: torch.Generator | None, /) -> tuple[Tensor, Tensor]:
        """Actions and their log-probabilities, both differentiable."""

    def log_prob(self, actions: Tensor, /) -> Tensor: ...


class Returns(Protocol):
    """What a critic predicts about the return. `values` are `[critics, batch, quantiles]`."""

    def taus(self, generator: torch.Generator | None, for_actor: bool = False) -> Tensor | None:
        """The quantile levels at which to call the critic."""

    def pessimistic(self, values: Tensor, /) -> Tensor:
        """`[batch, quantiles]`: the twins' predictions merged into a target."""

    def expected(self, values: Tensor, /) -> Tensor:
        """`[critics, batch, 1]`: what the actor maximises."""

    def losses(self, values: Tensor, targets: Tensor, taus: Any, /) -> Tensor:
        """Unreduced losses, `[critics, batch, any]`."""


Optimizer = torch.optim.Optimizer
Row = tuple[Any, ...]  # one of replay: observation, action, reward, next observation, discount
Rows = tuple[np.ndarray | Tensor, ...]  # a `Batch`, or a buffer's `Sample`
Preparation = Callable[[Batch], Batch]
MakeOptimizer = Callable[..., Optimizer]  # (parameters, lr=..., weight_decay=...)
Bonus = Callable[[Policy, Tensor, Tensor], Tensor]  # (policy, stored actions, temperature)
