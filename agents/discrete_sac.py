"""SAC for discrete actions (arXiv 1910.07207): exact expectations in place of sampled actions.

Critics return `[critics, batch, choices, quantiles]`, and the actor's policy has `log_probs` of
shape `[batch, choices]`. With quantile critics the target averages each quantile over the
actions. That has the right mean, but leaves out the spread that the choice of action adds.
Copy with sac.py and the files that it names.
"""

from typing import Any

import torch
from torch import Tensor

from .protocols import Batch
from .sac import SAC


class DiscreteSAC(SAC):
    def soft_values(self, observations: Tensor, temperature: Tensor) -> Tensor:
        log_probs = self.actor(observations).log_probs.unsqueeze(-1)
        values = self.target_critic(observations, taus=self.returns.taus(self.generator))
        soft_values = self.returns.pessimistic(values) - temperature * log_probs
        return (log_probs.exp() * soft_values).sum(dim=1)

    def stored_values(self, batch: Batch, taus: Tensor | None) -> Tensor:
        values = self.critic(batch.observations, taus=taus)
        chosen = batch.actions.long().unsqueeze(-1).expand(len(values), -1, -1, values.shape[-1])
        return values.gather(2, chosen).squeeze(2)

    def policy_values(self, observations: Tensor, policy: Any) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            values = self.critic(
                observations, taus=self.returns.taus(self.generator, for_actor=True)
            )
            values = self.returns.expected(values).amin(dim=0).squeeze(-1)
        probs = policy.log_probs.exp()
        return (
            (probs * values).sum(dim=-1, keepdim=True),
            (probs * policy.log_probs).sum(dim=-1, keepdim=True),
        )
