"""Risk-averse training (arXiv 1806.06923): the actor maximises the mean of the worst outcomes.

That mean, the conditional value at risk, is the mean of the quantiles below `level`. The critics
still learn the whole distribution.
Copy it into a folder with ../protocols.py, keeping their relative places inside that folder.
"""

import torch
from torch import Tensor

from ..protocols import Returns


class RiskAverse:
    def __init__(self, returns: Returns, level: float) -> None:
        """`returns` must predict quantiles."""
        self.returns = returns
        self.level = level
        self.pessimistic = returns.pessimistic
        self.expected = returns.expected
        self.losses = returns.losses

    def taus(self, generator: torch.Generator | None, for_actor: bool = False) -> Tensor:
        taus = self.returns.taus(generator)
        assert taus is not None
        return taus * self.level if for_actor else taus
