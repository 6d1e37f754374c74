"""Keeps the targets between what the worst and the best reward so far would give if paid for ever.

Every true value lies between the two. Without the minimum of two critics, and with few rewards to
correct them, the critics' errors can feed on themselves until the values are hundreds of times too
large, in either direction.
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
    """Wraps another valuation, and bounds the next values that it returns."""

    # Both are in the env's own units, since the scale moves.
    lowest: Tensor
    highest: Tensor

    def __init__(self, valuation: Valuation, device: torch.device | str = "cpu") -> None:
        super().__init__()
        self.valuation = valuation
        self.stored_values = valuation.stored_values
        self.policy_values = valuation.policy_values
        self.register_buffer("lowest", torch.full((1,), 1e30, device=device))
        self.register_buffer("highest", torch.full((1,), -1e30, device=device))

    def next_values(self, sac: Any, batch: Batch, temperature: Tensor) -> Tensor:
        scales = [part for part in sac.preparations if isinstance(part, ValueScale)]
        [scale] = scales  # there must be exactly one
        for_ever = scale.unscaled(batch.rewards / (1 - batch.discounts))
        is_bounded = batch.discounts < 1
        self.lowest.copy_(torch.minimum(self.lowest, for_ever.where(is_bounded, -1e20).amin()))
        self.highest.copy_(torch.maximum(self.highest, for_ever.where(is_bounded, 1e20).amax()))
        floor = scale.scaled(self.lowest) - HEADROOM
        ceiling = scale.scaled(self.highest) + HEADROOM
        values = self.valuation.next_values(sac, batch, temperature)
        return torch.minimum(torch.maximum(values, floor), ceiling)
