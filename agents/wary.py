"""Pessimism in the target alone, and only in tasks whose episodes can terminate.

The minimum of the critics is lowest where they know least, so it holds a policy to what it has
tried. That guards against a fall that ends the episode, but can keep a body standing still. So the
target takes their mean until a batch has held a termination, and their minimum after (SimbaV2,
arXiv 2502.15280), and the actor always takes their mean (REDQ, arXiv 2101.05982).
Copy with histogram.py and protocols.py.
"""

import torch
from torch import Tensor

from .histogram import HistogramReturn
from .protocols import Batch


class WaryReturn(HistogramReturn):
    def __init__(self, bins: int, device: torch.device | str = "cpu") -> None:
        super().__init__(bins, device=device)
        self.warned = torch.zeros((), device=device)

    def observe(self, batch: Batch) -> Batch:
        """The learner shows it each batch."""
        self.warned.copy_(self.warned.maximum((batch.discounts == 0).float().amax()))
        return batch

    def pessimistic(self, logits: Tensor) -> Tensor:
        values = super().expected(logits)
        return torch.lerp(values.mean(dim=0), values.amin(dim=0), self.warned)

    def expected(self, logits: Tensor) -> Tensor:
        return super().expected(logits).mean(dim=0, keepdim=True)

    def state_dict(self) -> dict[str, Tensor]:
        return {"warned": self.warned}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.warned.copy_(state["warned"])
