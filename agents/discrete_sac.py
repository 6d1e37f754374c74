"""SAC for discrete actions (arXiv 1910.07207): exact expectations in place of sampled actions.

Critics return `[critics, batch, choices, quantiles]`, and the actor's policy has `log_probs` of
shape `[batch, choices]`. With quantile critics the target averages each quantile over the
actions. That has the right mean, but leaves out the spread that the choice of action adds.
Copy it into a folder with sac.py and the files that it names.
"""

from typing import Any

import torch
from torch import Tensor

from .protocols import Batch
from .sac import SAC


class EveryAction:
    def next_values(self, sac: SAC, batch: Batch, temperature: Tensor) -> Tensor:
        observations = batch.next_observations
        log_probs = sac.actor(observations).log_probs.unsqueeze(-1)
        values = sac.target_critic(observations, taus=sac.returns.taus(sac.generator))
        soft_values = sac.returns.pessimistic(values) - temperature * log_probs
        return (log_probs.exp() * soft_values).sum(dim=1)

    def stored_values(self, sac: SAC, batch: Batch, taus: Tensor | None) -> Tensor:
        values = sac.critic(batch.observations, taus=taus)
        chosen = batch.actions.long().unsqueeze(-1).expand(len(values), -1, -1, values.shape[-1])
        return values.gather(2, chosen).squeeze(2)

    def policy_values(self, sac: SAC, observations: Tensor, policy: Any) -> tuple[Tensor, Tensor]:
        with torch.no_grad():
            values = sac.critic(observations, taus=sac.returns.taus(sac.generator, for_actor=True))
            values = sac.returns.expected(values).amin(dim=0).squeeze(-1)
        probs = policy.log_probs.exp()
        return (
            (probs * values).sum(dim=-1, keepdim=True),
            (probs * policy.log_probs).sum(dim=-1, keepdim=True),
        )
