"""SAC for critics with batch normalisation (CrossQ, arXiv 1902.05605; XQC, arXiv 2509.25174).

Stored actions and the policy's next actions have different statistics, so a critic that saw them
apart would normalise them differently. Here the critics and their targets always get both as one
batch. The actor's loss uses the running statistics. Discrete critics see no actions, and need none
of this. Copy with sac.py and the files that it names.
"""

import torch
from torch import Tensor, nn

from .protocols import Batch, Policy
from .sac import SAC


class JointBatchSAC(SAC):
    def next_values(self, batch: Batch, temperature: Tensor) -> Tensor:
        actions, log_probs = self.actor(batch.next_observations).sample(self.generator)
        _, values = jointly(self.target_critic, batch, actions, self.returns.taus(self.generator))
        return self.returns.pessimistic(values) - temperature * log_probs

    def stored_values(self, batch: Batch, taus: Tensor | None) -> Tensor:
        with torch.no_grad():
            actions, _ = self.actor(batch.next_observations).sample(self.generator)
        return jointly(self.critic, batch, actions, taus)[0]

    def policy_values(self, observations: Tensor, policy: Policy) -> tuple[Tensor, Tensor]:
        self.critic.eval()
        try:
            return super().policy_values(observations, policy)
        finally:
            self.critic.train()

    @torch.no_grad()
    def targets(self, batch: Batch, policy: Policy, temperature: Tensor) -> Tensor:
        rewards = batch.rewards
        if self.bonus is not None:
            rewards = rewards + self.bonus(policy, batch.actions, temperature)
        return rewards + batch.discounts * self.next_values(batch, temperature)


def jointly(
    critic: nn.Module, batch: Batch, next_actions: Tensor, taus: Tensor | None
) -> tuple[Tensor, ...]:
    """The values of the stored pairs, and those of the next ones."""
    observations = torch.cat([batch.observations, batch.next_observations])
    values = critic(observations, torch.cat([batch.actions, next_actions]), taus=taus)
    return values[:, : len(next_actions)], values[:, len(next_actions) :]
