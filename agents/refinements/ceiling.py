"""Keeps the targets below what the best reward so far would give if it were paid for ever.

No true value is higher. Without the minimum of two critics, and with few rewards to correct them,
the critics' errors can feed on themselves until the values are hundreds of times too high.
Copy it into a folder with value_scale.py, return_scale.py and ../protocols.py, keeping their
relative places inside that folder.
"""

from typing import Any

import torch
from torch import Tensor, nn

from ..protocols import Batch, Valuation
from .value_scale import ValueScale

HEADROOM = 0.1  # for the entropy bonus, in the unit of the values


class Ceiling(nn.Module):
    """Wraps another valuation, and caps the next values that it returns."""

    highest: Tensor  # in the env's own units, since the scale moves

    def __init__(self, valuation: Valuation, device: torch.device | str = "cpu") -> None:
        super().__init__()
        self.valuation = valuation
        self.stored_values = valuation.stored_values
        self.policy_values = valuation.policy_values
        self.register_buffer("highest", torch.full((1,), -1e30, device=device))

    def next_values(self, sac: Any, batch: Batch, temperature: Tensor) -> Tensor:
        scales = [part for part in sac.preparations if isinstance(part, ValueScale)]
        [scale] = scales  # there must be exactly one
        for_ever = torch.where(batch.discounts < 1, batch.rewards / (1 - batch.discounts), 1e20)
        self.highest.copy_(torch.maximum(self.highest, scale.unscaled(for_ever.amax())))
        ceiling = (self.highest - scale.centre) / scale.spread + HEADROOM
        return torch.minimum(self.valuation.next_values(sac, batch, temperature), ceiling)
