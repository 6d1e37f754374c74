"""Critics whose features also predict how the observation changes (after OFENet, arXiv 2003.01629).

Rewards may be rare, but every step shows what its action did. That teaches the critics where
actions matter long before their values can. It is also one of the learner's `losses`.
Copy it into a folder with dense.py.
"""

from typing import Any

import torch
from torch import Tensor, nn

from .dense import Dense

MEMORY = 100  # batches, over which the size of each number's change is averaged
LARGEST = 5.0  # times that size


class Tap:
    """Calls a trunk, and keeps what it gives. It is no module, so the weights are listed once."""

    def __init__(self, trunk: nn.Module) -> None:
        self.trunk = trunk
        self.outputs: list[Tensor] = []

    def __call__(self, inputs: Tensor) -> Tensor:
        self.outputs.append(self.trunk(inputs))
        return self.outputs[-1]


class Predicting(nn.Module):
    count: Tensor
    mean_square: Tensor

    def __init__(self, critic: nn.Module, model: Dense, weight: float) -> None:
        """`model` maps the features of the critic's `trunk` to an observation.

        The trunk may lie at any depth, so the critic may be a wrapper around another.
        """
        super().__init__()
        owner: Any = owner_of_trunk(critic)
        self.trunk = owner.trunk
        del owner.trunk
        self.tap = Tap(self.trunk)
        owner.trunk = self.tap
        self.critic = critic
        self.model = model
        self.weight = weight
        self.register_buffer("count", torch.zeros(1))
        self.register_buffer("mean_square", torch.ones(model.bias.shape[-1]))

    def forward(self, *inputs: Tensor, taus: Tensor | None = None) -> Tensor:
        values = self.critic(*inputs, taus=taus)
        values.features = self.tap.outputs[0]  # for `critic_loss`, which is handed these values
        self.tap.outputs.clear()
        return values

    def critic_loss(self, learner: object, batch: Any, values: Any) -> Tensor:
        with torch.no_grad():
            changes = batch.next_observations - batch.observations
            goes_on = batch.discounts > 0  # or else the next observation may be a stand-in
            self.count += 1
            self.mean_square.lerp_(changes.square().mean(dim=0), 1 / self.count.clamp(max=MEMORY))
            changes = (changes * (self.mean_square + 1e-30).rsqrt()).clamp(-LARGEST, LARGEST)
        errors = (self.model(values.features) - changes).square()
        return (self.weight * goes_on * batch.weights) * errors


def owner_of_trunk(critic: nn.Module) -> nn.Module | None:
    for module in critic.modules():
        if "trunk" in dict(module.named_children()):
            return module
    return None
