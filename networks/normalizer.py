"""Observation normalisation, as a layer in front of the actor and the critics.

Replay keeps raw observations. The statistics follow the batches that are sampled from it, and are
part of the actor's weights, so a saved or exported policy needs nothing else.
Needs no sibling file.
"""

from typing import Any

import torch
from torch import Tensor, nn

MEMORY = 1000  # batches, over which the statistics are averaged
LARGEST = 10.0  # standard deviations, for a number that had been constant so far


class Normalizer(nn.Module):
    count: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("count", torch.zeros(1))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))

    def forward(self, observations: Tensor) -> Tensor:
        return ((observations - self.mean) / (self.variance + 1e-6).sqrt()).clamp(-LARGEST, LARGEST)

    def observe(self, batch: Any) -> Any:
        """Learns from `batch.observations`, and hands the batch on."""
        self.count += 1
        share = self.count.clamp(1, MEMORY)
        self.mean += (batch.observations.mean(dim=0) - self.mean) / share
        variance = (batch.observations - self.mean).square().mean(dim=0)
        self.variance += (variance - self.variance) / share
        return batch

    def __deepcopy__(self, memo: object) -> "Normalizer":
        return self  # the target critics must see the same inputs as the critics


class Normalized(nn.Module):
    def __init__(self, normalizer: Normalizer, network: nn.Module) -> None:
        super().__init__()
        self.normalizer, self.network = normalizer, network

    def forward(self, observations: Tensor, *rest: Tensor, **options: Any) -> Any:
        return self.network(self.normalizer(observations), *rest, **options)
