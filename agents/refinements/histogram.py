"""A categorical critic, trained by cross-entropy (HL-Gauss, arXiv 2403.03950).

The target is one number, as in plain SAC, spread over the nearest bins by a Gaussian. The loss's
gradient is bounded however large the error is. `logits` are `[critics, batch, bins]`, and the bins
cover [-limit, limit], so rewards must be scaled to suit. Needs no sibling file.
"""

import torch
from torch import Tensor

SPREAD = 0.75  # the Gaussian's standard deviation, in bins


class HistogramReturn:
    def __init__(
        self,
        bins: int,
        limit: float = 5.0,
        device: torch.device | str = "cpu",
        pessimism: float = 1.0,
    ) -> None:
        """Less `pessimism` draws each critic's value towards their mean, and so their minimum."""
        self.pessimism = pessimism
        self.centres = torch.linspace(-limit, limit, bins, device=device)
        self.outputs, self.limit, self.deviation = bins, limit, SPREAD * 2 * limit / (bins - 1)

    def taus(self, generator: torch.Generator | None, for_actor: bool = False) -> None:
        return None

    def pessimistic(self, logits: Tensor) -> Tensor:
        return self.expected(logits).amin(dim=0)

    def means(self, logits: Tensor) -> Tensor:
        return (logits.softmax(dim=-1) * self.centres).sum(dim=-1)

    def expected(self, logits: Tensor) -> Tensor:
        values = self.means(logits).unsqueeze(-1)
        if self.pessimism == 1:
            return values
        return self.pessimism * values + (1 - self.pessimism) * values.mean(dim=0)

    def losses(self, logits: Tensor, targets: Tensor, taus: None) -> Tensor:
        distances = (self.centres - targets.clamp(-self.limit, self.limit)) / self.deviation
        wanted = (-0.5 * distances.square()).clamp(min=-30).softmax(dim=-1)  # no denormals
        return -(wanted * logits.log_softmax(dim=-1)).sum(dim=-1, keepdim=True)
