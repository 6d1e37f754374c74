"""Soft Actor-Critic (arXiv 1812.05905): a batch goes in, one gradient step comes out.

Add-ons enter as parts, and each changes one thing:

- `returns` says what a critic predicts: the mean (returns.py) or quantiles (quantile.py);
- `valuation` says how actions are valued: by sampling one, or exactly (discrete_sac.py);
- `bonus` adds to the reward (munchausen.py);
- `preparations` see each batch first, to keep statistics or rescale it (reward_scale.py);
- `encoder` makes features for the actor and the critics, and learns with the critics alone;
- `losses` add terms to the actor's loss or the critics';
- `constraint` changes the critics' weights after each step;
- the batch carries PER's importance weights and the discounts of n-step returns.

Critics return `[critics, batch, quantiles]`, with one quantile for a scalar critic. Rewards,
discounts, weights and log-probabilities are `[batch, 1]`, so they broadcast over the other axes.
Copy with protocols.py, returns.py, state.py and temperature.py.
"""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .protocols import Batch, Bonus, MakeOptimizer, Policy, Preparation, Returns, Rows
from .returns import ExpectedReturn
from .state import State, load_state, state_of
from .temperature import Temperature, priced


class Update(NamedTuple):
    """What one update saw. The tensors stay on their device."""

    td_errors: Tensor  # [batch]: the critics' mean absolute error, which PER takes as priority
    critic_loss: Tensor
    actor_loss: Tensor | None  # if the actor was updated
    temperature: Tensor
    entropy: Tensor | None
    q: Tensor


class SampledActions:
    """Values a state by one action, drawn so that gradients pass through it."""

    def soft_values(self, sac: "SAC", observations: Tensor, temperature: Tensor) -> Tensor:
        """`[batch, quantiles]`, by the target critics and with the entropy."""
        actions, log_probs = sac.actor(observations).sample(sac.generator)
        values = sac.target_critic(observations, actions, taus=sac.returns.taus(sac.generator))
        return sac.returns.pessimistic(values) - priced(temperature, log_probs)

    def stored_values(self, sac: "SAC", batch: Batch, taus: Tensor | None) -> Tensor:
        return sac.critic(batch.observations, batch.actions, taus=taus)

    def policy_values(self, sac: "SAC", observations: Tensor, policy: Any) -> tuple[Tensor, Tensor]:
        """The value and the log-probability of the policy's own actions, each `[batch, 1]`."""
        actions, log_probs = policy.sample(sac.generator)
        taus = sac.returns.taus(sac.generator, for_actor=True)
        values = sac.critic(observations, actions, taus=taus)
        return sac.returns.expected(values).min(dim=0).values, log_probs


class SAC:
    valuation: Any = SampledActions()

    def __init__(
        self,
        actor: nn.Module,
        critic: nn.Module,
        temperature: Temperature,
        *,
        returns: Returns | None = None,
        bonus: Bonus | None = None,
        preparations: Sequence[Preparation] = (),
        encoder: nn.Module | None = None,
        constraint: Callable[[nn.Module], None] | None = None,
        actor_lr: float = 3e-4,
        critic_lr: float = 3e-4,
        weight_decay: float = 0.0,
        target_rate: float = 0.005,
        optimizer: MakeOptimizer = torch.optim.Adam,
        generator: torch.Generator | None = None,
        valuation: Any = None,
        losses: Sequence[Any] = (),
    ) -> None:
        self.actor, self.critic, self.temperature = actor, critic, temperature
        self.returns = returns or ExpectedReturn()
        self.valuation = valuation or self.valuation
        if hasattr(self.returns, "observe"):
            preparations = [*preparations, self.returns.observe]
        self.bonus, self.preparations, self.terms = bonus, preparations, losses
        self.encoder, self.constraint = encoder, constraint
        self.bins = getattr(returns, "outputs", None)
        if self.constraint is not None:
            self.constraint(critic)
        self.target_rate, self.generator = target_rate, generator
        self.target_critic = copy.deepcopy(critic).requires_grad_(False)
        self.actor_optimizer = optimizer(actor.parameters(), lr=actor_lr)
        trained = critic if encoder is None else nn.ModuleList([critic, encoder])
        self.critic_optimizer = optimizer(
            trained.parameters(), lr=critic_lr, weight_decay=weight_decay
        )
        self.followers = following_buffers(self.target_critic, critic)

    def update(self, batch: Rows, with_actor: bool = True) -> Update:
        if not isinstance(batch, Batch):  # a buffer's arrays, and their indices
            device = self.temperature.log_value.device
            batch = Batch(*(torch.as_tensor(array, device=device) for array in batch[:6]))
        for prepare in self.preparations:
            batch = prepare(batch)
        if hasattr(self.encoder, "unrolled"):  # a memory, whose batch is windows of steps
            batch = self.encoder.unrolled(batch)  # type: ignore[union-attr, operator]
        elif self.encoder is not None:
            with torch.no_grad():
                following = self.encoder(batch.next_observations)
            features = self.encoder(batch.observations)
            batch = batch._replace(observations=features, next_observations=following)
        observations, temperature = batch.observations.detach(), self.temperature.value()
        policy = self.actor(observations)
        targets = self.targets(batch, policy, temperature)
        critic_loss, values = self.update_critic(batch, targets)
        actor_loss = entropy = None
        if with_actor:
            extra: list[Tensor] = []
            for term in self.terms:
                if hasattr(term, "actor_loss"):
                    extra += [
                        term.actor_loss(self, batch._replace(observations=observations), policy)
                    ]
            actor_loss, entropy = self.update_actor(observations, policy, temperature, *extra)
            self.temperature.update(entropy)
        self.update_target_critic()
        q = values.mean(dim=-1) if self.bins is None else self.returns.expected(values)[..., 0]
        td_errors = (q - targets.mean(dim=-1)).abs().mean(dim=0)
        return Update(td_errors, critic_loss, actor_loss, temperature, entropy, q.mean())

    @torch.no_grad()
    def targets(self, batch: Batch, policy: Policy, temperature: Tensor) -> Tensor:
        """`[batch, quantiles]`. The discount is 0 after termination, but not after truncation."""
        rewards = batch.rewards
        if self.bonus is not None:
            rewards = rewards + self.bonus(policy, batch.actions, temperature)
        if hasattr(self.valuation, "next_values"):  # it needs the whole batch
            next_values = self.valuation.next_values(self, batch, temperature)
        else:
            next_values = self.soft_values(batch.next_observations, temperature)
        return rewards + batch.discounts * next_values

    def update_critic(self, batch: Batch, targets: Tensor) -> tuple[Tensor, Tensor]:
        taus = self.returns.taus(self.generator)
        values = self.stored_values(batch, taus)
        loss = (batch.weights * self.returns.losses(values, targets, taus)).mean()
        for term in self.terms:
            if hasattr(term, "critic_loss"):
                loss = loss + term.critic_loss(self, batch, values).mean()
        self.critic_optimizer.zero_grad()
        loss.backward()
        self.critic_optimizer.step()
        if self.constraint is not None:
            self.constraint(self.critic)
        return loss.detach(), values.detach()

    def update_actor(
        self, observations: Tensor, policy: Policy, temperature: Tensor, *extra: Tensor
    ) -> tuple[Tensor, Tensor]:
        values, log_probs = self.policy_values(observations, policy)
        loss = (priced(temperature, log_probs) - values).mean()
        for term in extra:
            loss = loss + term.mean()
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

    def soft_values(self, observations: Tensor, temperature: Tensor) -> Tensor:
        return self.valuation.soft_values(self, observations, temperature)

    def stored_values(self, batch: Batch, taus: Tensor | None) -> Tensor:
        return self.valuation.stored_values(self, batch, taus)

    def policy_values(self, observations: Tensor, policy: Policy) -> tuple[Tensor, Tensor]:
        return self.valuation.policy_values(self, observations, policy)

    @property
    def whole_actor(self) -> nn.Module:
        """From the env's observations to a policy: what acts, and what a policy file holds."""
        if hasattr(self.encoder, "unrolled"):
            return self.encoder.under(self.actor)  # type: ignore[union-attr, operator]
        return self.actor if self.encoder is None else nn.Sequential(self.encoder, self.actor)

    @property
    def optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.actor_optimizer, self.critic_optimizer, self.temperature.optimizer]

    def state_dict(self) -> State:
        """The live weights and statistics of every part, and the state of their optimisers."""
        return state_of(self.parts())

    def load_state_dict(self, state: State) -> None:
        load_state(self.parts(), state)

    def parts(self) -> dict[str, object]:
        listed = {"preparation": self.preparations, "loss": self.terms}
        return vars(self) | {f"{k}{i}": part for k in listed for i, part in enumerate(listed[k])}


def following_buffers(target: nn.Module, critic: nn.Module) -> list[str]:
    """The statistics that the target copies from the critics. Its BatchNorm is set to use them."""
    for layer in target.modules():
        if getattr(layer, "track_running_stats", False):
            layer.eval()
    stored = critic.state_dict().keys()
    return [n for n, b in critic.named_buffers() if n in stored and b is not target.get_buffer(n)]
