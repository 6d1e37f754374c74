"""Munchausen RL (arXiv 2007.14430): add the policy's own log-probability to the reward.

An n-step transition gets the bonus once, for its first action.
Copy it into a folder with protocols.py and temperature.py.
"""

from torch import Tensor

from .protocols import Policy
from .temperature import priced


class Munchausen:
    def __init__(self, scale: float = 0.9, floor: float = -1.0) -> None:
        self.scale = scale
        self.floor = floor

    def __call__(self, policy: Policy, actions: Tensor, temperature: Tensor) -> Tensor:
        """Returns the `[batch, 1]` bonus. The upper clip matters, as a density can exceed 1."""
        return self.scale * priced(temperature, policy.log_prob(actions)).clamp(self.floor, 0.0)
