"""Critics whose features also predict how the observation changes (after OFENet, arXiv 2003.01629).

Rewards may be rare, but every step shows what its action did. That teaches the critics where
actions matter long before their values can. It is also one of the learner's `losses`.
Copy with dense.py.
"""

from typing import Any

import torch
from torch import Tensor, nn

from .dense import Dense

MEMORY = 100  # batches, over which the size of each number's change is averaged
LARGEST = 5.0  # times that size


class Predicting(nn.Module):
    count: Tensor
    mean_square: Tensor

    def __init__(self, critic: Any, model: Dense, weight: float) -> None:
        """It takes the `trunk` out of the critic. `model` maps its features to an observation."""
        super().__init__()
        self.trunk, critic.trunk = critic.trunk, nn.Identity()
        self.critic, self.model, self.weight = critic, model, weight
        self.register_buffer("count", torch.zeros(1))
        self.register_buffer("mean_square", torch.ones(model.bias.shape[-1]))

    def forward(self, *inputs: Tensor, taus: Tensor | None = None) -> Tensor:
        features = self.trunk(torch.cat(inputs, dim=-1))
        values = self.critic(features, taus=taus)
        values.features = features  # for `critic_loss`, which is handed these values
        return values

    def critic_loss(self, learner: object, batch: Any, values: Any) -> Tensor:
        with torch.no_grad():
            changes = batch.next_observations - batch.observations
            goes_on = batch.discounts > 0  # or else the next observation may be a stand-in
            self.count += 1
            self.mean_square.lerp_(changes.square().mean(dim=0), 1 / self.count.clamp(max=MEMORY))
            changes = (changes * (self.mean_square + 1e-12).rsqrt()).clamp(-LARGEST, LARGEST)
        errors = (self.model(values.features) - changes).square()
        return (self.weight * goes_on * batch.weights) * errors
