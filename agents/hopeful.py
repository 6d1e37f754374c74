"""Pessimism only where it pays: in tasks whose episodes can end (after SimbaV2, arXiv 2502.15280).

The minimum of the critics is lowest where they know least, so it holds a policy to what it has
tried. That guards against a fall that ends the episode. Where none can, it keeps a body standing
still. So the critics give their mean, until a batch has held a termination.
Copy with histogram.py and protocols.py.
"""

import torch
from torch import Tensor

from .histogram import HistogramReturn
from .protocols import Batch


class HopefulReturn(HistogramReturn):
    def __init__(self, bins: int, device: torch.device | str = "cpu") -> None:
        super().__init__(bins, device=device)
        self.can_end = torch.zeros((), device=device)

    def observe(self, batch: Batch) -> Batch:
        """It is a preparation."""
        self.can_end.copy_(self.can_end.maximum((batch.discounts == 0).float().amax()))
        return batch

    def expected(self, logits: Tensor) -> Tensor:
        values = super().expected(logits)
        return values * self.can_end + values.mean(dim=0) * (1 - self.can_end)

    def state_dict(self) -> dict[str, Tensor]:
        return {"can_end": self.can_end}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.can_end.copy_(state["can_end"])
