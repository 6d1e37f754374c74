"""A categorical critic, trained by cross-entropy (HL-Gauss, arXiv 2403.03950).

The target is one number, as in plain SAC, spread over the nearest bins by a Gaussian. The loss's
gradient is bounded however large the error is. `logits` are `[critics, batch, bins]`, and rewards
must be scaled to suit the bins. Needs no sibling file.
"""

import math

import torch
from torch import Tensor

SPREAD = 0.75  # the Gaussian's standard deviation, in bins
PRIOR = 0.5  # the logits' fall towards the far bins, whose stray probability would swamp the mean


class EvenBins:
    """Spans -limit to limit. Each bin has a value, and a mark on the axis of the Gaussian."""

    def __init__(self, count: int, device: torch.device | str = "cpu", limit: float = 5.0) -> None:
        self.limit = limit
        self.marks = torch.linspace(-limit, limit, count, device=device)
        self.deviation = SPREAD * 2 * limit / (count - 1)
        self.values = self.marks

    def mark_of(self, values: Tensor) -> Tensor:
        return values.clamp(-self.limit, self.limit)

    def with_prior(self, logits: Tensor) -> Tensor:
        return logits


class WideningBins(EvenBins):
    """Spaces the bins evenly in asinh(value): fine near 0, and out to -1,490 and 1,490.

    The mean is still taken of the values themselves, so a rare disaster has its full weight.
    """

    def __init__(self, count: int, device: torch.device | str = "cpu", limit: float = 8.0) -> None:
        super().__init__(count, device, limit)
        # A Gaussian's mean of sinh is too large by this factor, which bootstrapping would compound.
        self.values = self.marks.sinh() / math.exp(self.deviation**2 / 2)
        self.prior = -PRIOR * self.marks.square()

    def mark_of(self, values: Tensor) -> Tensor:
        asinh = values.sign() * (values.abs() + (values.square() + 1).sqrt()).log()
        return super().mark_of(asinh)

    def with_prior(self, logits: Tensor) -> Tensor:
        return logits + self.prior


class HistogramReturn:
    def __init__(self, bins: EvenBins, pessimism: float = 1.0) -> None:
        """A `pessimism` below 1 draws each critic's value, and so their minimum, to their mean."""
        self.bins = bins
        self.pessimism = pessimism
        self.outputs = len(bins.marks)

    def taus(self, generator: torch.Generator | None, for_actor: bool = False) -> None:
        return None

    def means(self, logits: Tensor) -> Tensor:
        return (self.bins.with_prior(logits).softmax(dim=-1) * self.bins.values).sum(dim=-1)

    def pessimistic(self, logits: Tensor) -> Tensor:
        return self.expected(logits).amin(dim=0)

    def expected(self, logits: Tensor) -> Tensor:
        values = self.means(logits).unsqueeze(-1)
        if self.pessimism == 1:
            return values
        return self.pessimism * values + (1 - self.pessimism) * values.mean(dim=0)

    def losses(self, logits: Tensor, targets: Tensor, taus: None) -> Tensor:
        distances = (self.bins.marks - self.bins.mark_of(targets)) / self.bins.deviation
        wanted = (-0.5 * distances.square()).clamp(min=-30).softmax(dim=-1)  # no denormals
        log_probs = self.bins.with_prior(logits).log_softmax(dim=-1)
        return -(wanted * log_probs).sum(dim=-1, keepdim=True)
