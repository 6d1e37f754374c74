"""Soft Actor-Critic (arXiv 1812.05905): a batch goes in, one gradient step comes out.

Add-ons enter as parts, which protocols.py describes. Each changes one thing:

- `returns` says what a critic predicts: the mean (returns.py) or quantiles (quantile.py);
- `valuation` says how actions are valued: by sampling one, or exactly (discrete_sac.py);
- `bonus` adds to the reward (munchausen.py);
- `preparations` see each batch first, and may rescale it;
- `statistics` learn from the stored transitions, as a normaliser does;
- `encoder` makes features for the actor and the critics, and learns with the critics alone;
- `losses` add terms to the actor's loss or the critics';
- `constraint` changes the critics' weights after each step;
- the batch carries PER's importance weights and the discounts of n-step returns.

Critics return `[critics, batch, quantiles]`, with one quantile for a scalar critic. Rewards,
discounts, weights and log-probabilities are `[batch, 1]`, so they broadcast over the other axes.
Copy it into a folder with protocols.py, returns.py, state.py and temperature.py.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .protocols import (
    ActorLoss,
    Batch,
    BinnedReturns,
    Bonus,
    CriticLoss,
    Encoder,
    Experience,
    MakeOptimizer,
    Policy,
    Preparation,
    Returns,
    Rows,
    Statistic,
    Valuation,
)
from .returns import ExpectedReturn
from .state import State, load_state, state_of
from .temperature import Temperature, priced


class Update(NamedTuple):
    """Holds what one update saw. The tensors stay on their device."""

    td_errors: Tensor  # [batch]: the critics' mean absolute error, which PER takes as priority
    critic_loss: Tensor
    actor_loss: Tensor | None  # if the actor was updated
    temperature: Tensor
    entropy: Tensor | None
    q: Tensor


class SampledActions:
    """Values a state by one action, drawn so that gradients pass through it."""

    def next_values(self, sac: "SAC", batch: Batch, temperature: Tensor) -> Tensor:
        actions, log_probs = sac.actor(batch.next_observations).sample(sac.generator)
        taus = sac.returns.taus(sac.generator)
        values = sac.target_critic(batch.next_observations, actions, taus=taus)
        return sac.returns.pessimistic(values) - priced(temperature, log_probs)

    def stored_values(self, sac: "SAC", batch: Batch, taus: Tensor | None) -> Tensor:
        return sac.critic(batch.observations, batch.actions, taus=taus)

    def policy_values(self, sac: "SAC", observations: Tensor, policy: Any) -> tuple[Tensor, Tensor]:
        actions, log_probs = policy.sample(sac.generator)
        taus = sac.returns.taus(sac.generator, for_actor=True)
        values = sac.critic(observations, actions, taus=taus)
        return sac.returns.expected(values).min(dim=0).values, log_probs


class SAC:
    def __init__(
        self,
        actor: nn.Module,
        critic: nn.Module,
        temperature: Temperature,
        *,
        returns: Returns | None = None,
        valuation: Valuation | None = None,
        bonus: Bonus | None = None,
        preparations: Sequence[Preparation] = (),
        statistics: Sequence[Statistic] = (),
        encoder: Encoder | None = None,
        losses: Sequence[ActorLoss | CriticLoss] = (),
        constraint: Callable[[nn.Module], None] | None = None,
        actor_lr: float = 3e-4,
        critic_lr: float = 3e-4,
        weight_decay: float = 0.0,
        target_rate: float = 0.005,
        optimizer: MakeOptimizer = torch.optim.Adam,
        generator: torch.Generator | None = None,
    ) -> None:
        """`returns` and `preparations` that are statistics too need not be listed again."""
        self.actor = actor
        self.critic = critic
        self.temperature = temperature
        self.returns = returns or ExpectedReturn()
        self.valuation = valuation or SampledActions()
        self.bonus = bonus
        self.preparations = preparations
        self.encoder = encoder
        self.constraint = constraint
        self.target_rate = target_rate
        self.generator = generator

        self.losses = losses
        self.actor_losses = [term for term in losses if isinstance(term, ActorLoss)]
        self.critic_losses = [term for term in losses if isinstance(term, CriticLoss)]
        self.statistics = list(statistics)
        for part in (*preparations, returns):
            if isinstance(part, Statistic):
                self.statistics.append(part)
        self.batches_stand_in = True  # for the stored transitions, unless a trainer shows those
        self.means = returns.means if isinstance(returns, BinnedReturns) else mean_of_quantiles

        if constraint is not None:
            constraint(critic)
        self.target_critic = copy.deepcopy(critic).requires_grad_(False)
        self.followers = following_buffers(self.target_critic, critic)
        self.actor_optimizer = optimizer(actor.parameters(), lr=actor_lr)
        trained = nn.ModuleList([critic, encoder]) if isinstance(encoder, nn.Module) else critic
        self.critic_optimizer = optimizer(
            trained.parameters(), lr=critic_lr, weight_decay=weight_decay
        )

    def update(self, batch: Rows, with_actor: bool = True) -> Update:
        batch = self.as_tensors(batch)
        if self.batches_stand_in:
            self.see(batch)
        for prepare in self.preparations:
            batch = prepare(batch)
        if self.encoder is not None:
            batch = self.encoder.encoded(batch)
        for_actor = batch._replace(observations=batch.observations.detach())
        temperature = self.temperature.value()
        policy = self.actor(for_actor.observations)
        targets = self.targets(batch, policy, temperature)
        critic_loss, values = self.update_critic(batch, targets)
        actor_loss = None
        entropy = None
        if with_actor:
            actor_loss, entropy = self.update_actor(for_actor, policy, temperature)
            self.temperature.update(entropy)
        self.update_target_critic()
        q = self.means(values)
        td_errors = (q - targets.mean(dim=-1)).abs().mean(dim=0)
        return Update(td_errors, critic_loss, actor_loss, temperature, entropy, q.mean())

    @torch.no_grad()
    def targets(self, batch: Batch, policy: Policy, temperature: Tensor) -> Tensor:
        """Returns the critics' targets, as `[batch, quantiles]`.

        The discount is 0 after termination, but not after truncation.
        """
        rewards = batch.rewards
        if self.bonus is not None:
            rewards = rewards + self.bonus(policy, batch.actions, temperature)
        return rewards + batch.discounts * self.valuation.next_values(self, batch, temperature)

    def update_critic(self, batch: Batch, targets: Tensor) -> tuple[Tensor, Tensor]:
        taus = self.returns.taus(self.generator)
        values = self.valuation.stored_values(self, batch, taus)
        loss = (batch.weights * self.returns.losses(values, targets, taus)).mean()
        with fixed_statistics(self.critic):
            for term in self.critic_losses:
                loss = loss + term.critic_loss(self, batch, values).mean()
        self.critic_optimizer.zero_grad()
        loss.backward()
        self.critic_optimizer.step()
        if self.constraint is not None:
            self.constraint(self.critic)
        return loss.detach(), values.detach()

    def update_actor(
        self, batch: Batch, policy: Policy, temperature: Tensor
    ) -> tuple[Tensor, Tensor]:
        with fixed_statistics(self.critic):
            extras = [term.actor_loss(self, batch, policy) for term in self.actor_losses]
        values, log_probs = self.valuation.policy_values(self, batch.observations, policy)
        loss = (priced(temperature, log_probs) - values).mean()
        for extra in extras:
            loss = loss + extra.mean()
        self.actor_optimizer.zero_grad()
        # The gradient passes through the critic without being computed for its weights.
        loss.backward(inputs=[p for p in self.actor.parameters() if p.requires_grad])
        self.actor_optimizer.step()
        return loss.detach(), -log_probs.detach().mean(dim=0).squeeze(-1)

    @torch.no_grad()
    def update_target_critic(self) -> None:
        pairs = zip(self.target_critic.parameters(), self.critic.parameters(), strict=True)
        for target, online in pairs:
            target.lerp_(online, self.target_rate)
        for name in self.followers:
            self.target_critic.get_buffer(name).copy_(self.critic.get_buffer(name))

    def as_tensors(self, batch: Rows) -> Batch:
        """Returns a buffer's sample as a `Batch` on the learner's device, without its indices."""
        if isinstance(batch, Batch):
            return batch
        device = self.temperature.log_value.device
        return Batch(*[torch.as_tensor(array, device=device) for array in batch[:6]])

    def see(self, batch: Batch) -> None:
        for statistic in self.statistics:
            statistic.see(Experience.of_batch(batch))

    @property
    def whole_actor(self) -> nn.Module:
        """Returns the network from the env's observations to a policy, which acts and is saved."""
        return self.actor if self.encoder is None else self.encoder.under(self.actor)

    @property
    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.actor_optimizer, self.critic_optimizer, self.temperature.optimizer]

    def state_dict(self) -> State:
        """Returns the live weights and statistics of every part, and their optimisers' state."""
        return state_of(self.parts())

    def load_state_dict(self, state: State) -> None:
        load_state(self.parts(), state)

    def parts(self) -> dict[str, object]:
        preparations = {f"preparation{i}": part for i, part in enumerate(self.preparations)}
        losses = {f"loss{i}": part for i, part in enumerate(self.losses)}
        return vars(self) | preparations | losses


def mean_of_quantiles(values: Tensor) -> Tensor:
    return values.mean(dim=-1)


@contextmanager
def fixed_statistics(critic: nn.Module) -> Iterator[None]:
    """Lets further losses call the critics without moving the statistics of their BatchNorm."""
    norms = [layer for layer in critic.modules() if "BatchNorm" in type(layer).__name__]
    learning = [layer for layer in norms if layer.training]
    for layer in learning:
        layer.eval()
    try:
        yield
    finally:
        for layer in learning:
            layer.train()


def following_buffers(target: nn.Module, critic: nn.Module) -> list[str]:
    """Returns the names of the statistics that the target copies from the critics.

    It also puts the target's BatchNorm layers in eval mode, so that they use those statistics.
    """
    for layer in target.modules():
        if getattr(layer, "track_running_stats", False):
            layer.eval()
    stored = critic.state_dict().keys()
    names = []
    for name, buffer in critic.named_buffers():
        if name in stored and buffer is not target.get_buffer(name):  # a shared one needs no copy
            names.append(name)
    return names
