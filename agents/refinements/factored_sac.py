"""SAC for several discrete choices at once, at a cost that grows with the sum of their sizes.

The critics take the one-hot choices as they would a continuous action, so they can value any
combination. No gradient passes through a choice. Instead the actor draws a few actions for each
observation, and moves towards those that beat the others (leave-one-out REINFORCE, Kool et al.,
2019), which is unbiased. Its entropy is exact.
Copy it into a folder with ../sac.py and the files that it names, keeping their relative places
inside that folder.
"""

from typing import Any

import torch
from torch import Tensor

from ..sac import SAC, SampledActions

DRAWS = 4


class ComparedDraws(SampledActions):
    def policy_values(self, sac: SAC, observations: Tensor, policy: Any) -> tuple[Tensor, Tensor]:
        draws = [policy.sample(sac.generator) for _ in range(DRAWS)]
        actions, log_probs = zip(*draws, strict=True)
        with torch.no_grad():
            taus = sac.returns.taus(sac.generator, for_actor=True)
            values = sac.critic(torch.cat([observations] * DRAWS), torch.cat(actions), taus=taus)
            values = sac.returns.expected(values).amin(dim=0).unflatten(0, (DRAWS, -1))
        return compared(values, torch.stack(log_probs)), -policy.entropy()


def compared(values: Tensor, log_probs: Tensor) -> Tensor:
    """Returns the mean of `[DRAWS, batch, 1]` values, with a gradient for the `log_probs`."""
    advantages = (values - values.mean(dim=0)).detach() * (DRAWS / (DRAWS - 1))
    return (values + advantages * (log_probs - log_probs.detach())).mean(dim=0)
