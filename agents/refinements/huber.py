"""The critic loss of LAP (arXiv 2007.06049): square up to an error of 1, and linear beyond.

Copy it into a folder with ../returns.py, keeping their relative places inside that folder.
"""

import torch
from torch import Tensor

from ..returns import ExpectedReturn


class HuberReturn(ExpectedReturn):
    def losses(self, values: Tensor, targets: Tensor, taus: Tensor | None) -> Tensor:
        targets = targets.expand_as(values)
        return torch.nn.functional.smooth_l1_loss(values, targets, reduction="none")
