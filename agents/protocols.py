"""Defines what the learner needs from each part that it is given. Needs no sibling file."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn

Row = tuple[Any, ...]  # one transition: observation, action, reward, next observation, discount


class Batch(NamedTuple):
    observations: Tensor  # [batch, observations]
    actions: Tensor  # [batch, actions] in [-1, 1], or [batch, 1] indices
    rewards: Tensor  # [batch, 1]
    next_observations: Tensor
    discounts: Tensor  # [batch, 1]: gamma^steps, or 0 after termination
    weights: Tensor  # [batch, 1]: importance weights, ones for uniform replay


class Experience:
    """Holds transitions on their way to replay, with one array for each field of a `Row`."""

    def __init__(self, columns: Sequence[np.ndarray], envs: np.ndarray) -> None:
        """`envs` says which env each transition is from. Those of one step are in that order."""
        self.columns = columns
        self.envs = envs

    @classmethod
    def of(cls, rows: Iterable[Row], env: int = 0) -> "Experience":
        columns = [np.array(column) for column in zip(*rows, strict=True)]
        count = len(columns[0]) if columns else 0
        return cls(columns, np.full(count, env))

    @classmethod
    def of_batch(cls, batch: Batch) -> "Experience":
        """Returns a sampled batch as if it were consecutive steps of one env, on its own device."""
        columns: list[Any] = [field.detach() for field in batch[:5]]
        columns[2] = columns[2].flatten()  # rewards
        columns[4] = columns[4].flatten()  # discounts
        if batch.rewards.is_cpu:
            columns = [column.numpy() for column in columns]
        return cls(columns, np.zeros(len(batch.rewards), int))

    @property
    def observations(self) -> np.ndarray:
        return self.columns[0]

    @property
    def actions(self) -> np.ndarray:
        return self.columns[1]

    @property
    def rewards(self) -> np.ndarray:
        return self.columns[2]

    @property
    def discounts(self) -> np.ndarray:
        return self.columns[4]

    def __len__(self) -> int:
        return len(self.envs)

    def __iter__(self) -> Iterator[Row]:
        return zip(*self.columns, strict=True)


class Policy(Protocol):
    """An actor returns this for a batch of observations. Log-probabilities are `[batch, 1]`."""

    def sample(self, generator: torch.Generator | None, /) -> tuple[Tensor, Tensor]:
        """Returns actions and their log-probabilities, both differentiable."""

    def log_prob(self, actions: Tensor, /) -> Tensor:
        """Returns the log-probabilities of stored actions."""

    def mode(self) -> Tensor:
        """Returns the action to evaluate with."""


class Returns(Protocol):
    """Says what a critic predicts about the return. `values` are `[critics, batch, quantiles]`."""

    def taus(self, generator: torch.Generator | None, for_actor: bool = False) -> Tensor | None:
        """Returns the quantile levels at which to call the critic."""

    def pessimistic(self, values: Tensor, /) -> Tensor:
        """Merges the critics' predictions into a target of `[batch, quantiles]`."""

    def expected(self, values: Tensor, /) -> Tensor:
        """Returns `[critics, batch, 1]`, whose minimum over the critics the actor maximises."""

    def losses(self, values: Tensor, targets: Tensor, taus: Any, /) -> Tensor:
        """Returns unreduced losses of `[critics, batch, any]`."""


@runtime_checkable
class BinnedReturns(Protocol):
    """`Returns` also have these members if a critic's last axis holds logits, and not values."""

    outputs: int  # the length of that axis

    def means(self, logits: Tensor, /) -> Tensor:
        """Returns each critic's mean return, as `[critics, batch]`."""


class Valuation(Protocol):
    """Says how the learner values one kind of action. Each method gets the learner first."""

    def next_values(self, sac: Any, batch: Batch, temperature: Tensor, /) -> Tensor:
        """Returns the soft value of each next observation, as `[batch, quantiles]`."""

    def stored_values(self, sac: Any, batch: Batch, taus: Tensor | None, /) -> Tensor:
        """Returns what the critics predict for the stored actions."""

    def policy_values(
        self, sac: Any, observations: Tensor, policy: Any, /
    ) -> tuple[Tensor, Tensor]:
        """Returns the value and the log-probability of the policy's actions, each `[batch, 1]`."""


class Encoder(Protocol):
    """The actor and the critics share this `nn.Module`'s features. Only the critics train it."""

    def encoded(self, batch: Batch, /) -> Batch:
        """Returns the batch with features in place of its observations and next observations."""

    def under(self, actor: nn.Module, /) -> nn.Module:
        """Returns the whole network from the env's observations to a policy."""


@runtime_checkable
class ActorLoss(Protocol):
    def actor_loss(self, learner: Any, batch: Batch, policy: Any, /) -> Tensor:
        """Returns a tensor whose mean is added to the actor's loss."""


@runtime_checkable
class CriticLoss(Protocol):
    def critic_loss(self, learner: Any, batch: Batch, values: Tensor, /) -> Tensor:
        """Returns a tensor whose mean is added to the critics' loss."""


@runtime_checkable
class Statistic(Protocol):
    """Learns from transitions as they are stored.

    Sampled batches would bias it towards PER's priorities and ERE's window. So they only stand in
    when nothing shows it the stored transitions, as in a loop of your own.
    """

    def see(self, rows: Experience, /) -> None:
        """Learns from `rows`, which hold at least one transition."""


@runtime_checkable
class Rescaling(Protocol):
    """A preparation that changes the rewards' unit has this, so logs and plots can undo that."""

    def unscaled(self, values: Tensor, /) -> Tensor:
        """Returns the critics' values in the unit of the rewards that it was given."""


Optimizer = torch.optim.Optimizer
Rows = tuple[np.ndarray | Tensor, ...]  # a `Batch`, or a buffer's `Sample`
Preparation = Callable[[Batch], Batch]
MakeOptimizer = Callable[..., Optimizer]  # (parameters, lr=..., weight_decay=...)
Bonus = Callable[[Policy, Tensor, Tensor], Tensor]  # (policy, stored actions, temperature)
