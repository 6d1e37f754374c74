"""SAC for critics with batch normalisation (CrossQ, arXiv 1902.05605; XQC, arXiv 2509.25174).

Stored actions and the policy's next actions have different statistics, so a critic that saw them
apart would normalise them differently. Here the critics and their targets always get both as one
batch. The actor's loss uses the running statistics. Discrete critics see no actions, and need none
of this.
Copy it into a folder with ../sac.py and the files that it names, keeping their relative places
inside that folder.
"""

import torch
from torch import Tensor, nn

from ..protocols import Batch, Policy
from ..sac import SAC, SampledActions
from ..temperature import priced


class JointBatches:
    def __init__(self, valuation: SampledActions) -> None:
        """`valuation` values the policy's actions in the actor's loss."""
        self.valuation = valuation

    def next_values(self, sac: SAC, batch: Batch, temperature: Tensor) -> Tensor:
        actions, log_probs = sac.actor(batch.next_observations).sample(sac.generator)
        _, values = jointly(sac.target_critic, batch, actions, sac.returns.taus(sac.generator))
        return sac.returns.pessimistic(values) - priced(temperature, log_probs)

    def stored_values(self, sac: SAC, batch: Batch, taus: Tensor | None) -> Tensor:
        with torch.no_grad():
            actions, _ = sac.actor(batch.next_observations).sample(sac.generator)
        return jointly(sac.critic, batch, actions, taus)[0]

    def policy_values(
        self, sac: SAC, observations: Tensor, policy: Policy
    ) -> tuple[Tensor, Tensor]:
        sac.critic.eval()
        try:
            return self.valuation.policy_values(sac, observations, policy)
        finally:
            sac.critic.train()


def jointly(
    critic: nn.Module, batch: Batch, next_actions: Tensor, taus: Tensor | None
) -> tuple[Tensor, ...]:
    """Returns the values of the stored state-action pairs, and then those of the next ones."""
    observations = torch.cat([batch.observations, batch.next_observations])
    values = critic(observations, torch.cat([batch.actions, next_actions]), taus=taus)
    return values[:, : len(next_actions)], values[:, len(next_actions) :]
