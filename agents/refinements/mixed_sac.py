"""SAC for continuous and discrete actions at once (after Hybrid SAC, arXiv 1912.11077).

Gradients pass through the continuous action, as in plain SAC. It is tried with a few draws of the
choices, which are compared as in factored_sac.py. The temperature holds a value for each kind, so
neither can meet the other's entropy target.
Copy it into a folder with factored_sac.py, ../sac.py and the files that they name, keeping their
relative places inside that folder.
"""

from typing import Any

import torch
from torch import Tensor

from ..sac import SAC, SampledActions
from .factored_sac import DRAWS, compared


class MixedDraws(SampledActions):
    def policy_values(self, sac: SAC, observations: Tensor, policy: Any) -> tuple[Tensor, Tensor]:
        numbers, log_densities = policy.continuous.sample(sac.generator)
        draws = [policy.discrete.sample(sac.generator) for _ in range(DRAWS)]
        actions = torch.cat([torch.cat([numbers, chosen], dim=-1) for chosen, _ in draws])
        taus = sac.returns.taus(sac.generator, for_actor=True)
        values = sac.critic(torch.cat([observations] * DRAWS), actions, taus=taus)
        values = sac.returns.expected(values).min(dim=0).values.unflatten(0, (DRAWS, -1))
        values = compared(values, torch.stack([log_probs for _, log_probs in draws]))
        return values, torch.cat([log_densities, -policy.discrete.entropy()], dim=-1)
