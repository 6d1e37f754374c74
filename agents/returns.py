"""Critics that predict the mean return, as in plain SAC. Needs no sibling file."""

import torch
from torch import Tensor


class ExpectedReturn:
    """`values` are `[critics, batch, 1]` and `targets` `[batch, 1]`."""

    def taus(self, generator: torch.Generator | None, for_actor: bool = False) -> None:
        return None

    def pessimistic(self, values: Tensor) -> Tensor:
        return values.amin(dim=0)

    def expected(self, values: Tensor) -> Tensor:
        return values

    def losses(self, values: Tensor, targets: Tensor, taus: Tensor | None) -> Tensor:
        return torch.nn.functional.mse_loss(values, targets.expand_as(values), reduction="none")
