"""Observation normalisation, as a layer in front of the actor and the critics.

Replay keeps raw observations. The statistics follow the transitions that `see` is shown. They
are part of the actor's weights, so a saved or exported policy needs nothing else.
Needs no sibling file.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

MEMORY_ROWS = 1_000_000  # over which they are averaged
LARGEST = 10.0  # standard deviations, for a number that had been constant so far


def floats_in(observations: Any) -> Any:
    """Views stored observations as float32. With images they are bytes, and start with floats."""
    return observations.view(torch.float32 if isinstance(observations, Tensor) else np.float32)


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

    def see(self, rows: Any) -> None:
        self.learn(rows.observations[:, : len(self.mean)])

    def learn(self, observations: np.ndarray) -> None:
        """Merges their mean and variance with those so far, by Chan's formula."""
        count, mean, variance = len(observations), self.mean, self.variance
        if mean.device.type != "cpu":  # the same, without waiting for the device
            rows = torch.as_tensor(observations, device=mean.device)
            part = (count / self.count.add_(count).clamp(max=MEMORY_ROWS)).clamp(max=1)
            variance += part * (rows.mean(dim=0) - mean).square()
            variance.lerp_(rows.var(dim=0, correction=0), part)
            mean.lerp_(rows.mean(dim=0), part)
            return
        share = min(1.0, count / min(self.count.add_(count).item(), MEMORY_ROWS))
        centre = observations[0] if count == 1 else observations.mean(axis=0, dtype=float)
        shift = mean.new_tensor(centre).sub_(mean)
        mean.add_(shift, alpha=share)
        variance.addcmul_(shift, shift, value=share).mul_(1 - share)
        if count > 1:
            deviations = observations - centre
            squares = np.einsum("ij,ij->j", deviations, deviations)
            variance.add_(mean.new_tensor(squares), alpha=share / count)

    def __deepcopy__(self, memo: object) -> "Normalizer":
        return self  # the target critics must see the same inputs as the critics


class Normalized(nn.Module):
    def __init__(self, normalizer: Normalizer, network: nn.Module) -> None:
        super().__init__()
        self.normalizer, self.network = normalizer, network

    def forward(self, observations: Tensor, *rest: Tensor, **options: Any) -> Any:
        size = len(self.normalizer.mean)
        if observations.shape[-1] > size:  # the privileged columns have a normaliser of their own
            seen = torch.cat([self.normalizer(observations[:, :size]), observations[:, size:]], -1)
            return self.network(seen, *rest, **options)
        return self.network(self.normalizer(observations), *rest, **options)
