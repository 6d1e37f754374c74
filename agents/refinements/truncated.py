"""Truncated quantile critics (arXiv 2005.04269): pessimism by dropping the highest quantiles.

The target pools both critics' quantiles in place of their minimum, and the actor maximises the
mean of both. The paper has five critics with fixed taus; here there are two, with IQN's.
Copy it into a folder with ../quantile.py, keeping their relative places inside that folder.
"""

import torch
from torch import Tensor

from ..quantile import QuantileReturn


class TruncatedReturn(QuantileReturn):
    def __init__(
        self,
        dropped: int,
        quantiles: int = 16,
        kappa: float = 1.0,
        device: torch.device | str = "cpu",
    ) -> None:
        """`dropped` is the number of quantiles to drop for each critic."""
        super().__init__(quantiles, kappa, device)
        self.dropped = dropped

    def pessimistic(self, values: Tensor) -> Tensor:
        pooled = torch.cat(values.unbind(), dim=-1).sort(dim=-1).values
        return pooled[..., : pooled.shape[-1] - self.dropped * len(values)]

    def expected(self, values: Tensor) -> Tensor:
        return values.mean(dim=-1, keepdim=True).mean(dim=0, keepdim=True)
