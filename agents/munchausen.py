"""Munchausen RL (arXiv 2007.14430): add the policy's own log-probability to the reward.

An n-step row gets the bonus once, for its first action.
Copy with protocols.py and temperature.py.
"""

from torch import Tensor

from .protocols import Policy
from .temperature import priced


class Munchausen:
    def __init__(self, scale: float = 0.9, floor: float = -1.0) -> None:
        self.scale = scale
        self.floor = floor

    def __call__(self, policy: Policy, actions: Tensor, temperature: Tensor) -> Tensor:
        """`[batch, 1]`. The upper clip matters because a density can exceed 1."""
        return self.scale * priced(temperature, policy.log_prob(actions)).clamp(self.floor, 0.0)
