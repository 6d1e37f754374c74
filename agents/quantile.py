"""Critics that predict quantiles of the return (arXiv 1806.06923; with SAC, arXiv 2004.14547).

`values` are `[critics, batch, quantiles]`, `targets` are `[batch, target quantiles]`, and the
whole batch shares its `taus`, `[quantiles]`. Needs no sibling file.
"""

import torch
from torch import Tensor


def quantile_losses(values: Tensor, targets: Tensor, taus: Tensor, kappa: float) -> Tensor:
    """Returns the quantile Huber loss of each value, averaged over the targets.

    Its minimum is the true quantile only as `kappa` nears 0; 1 pulls the outer ones inward.
    """
    errors = targets.unsqueeze(-1) - values.unsqueeze(-2)  # [critics, batch, targets, quantiles]
    huber = torch.nn.functional.smooth_l1_loss(
        errors, errors.new_zeros(errors.shape), reduction="none", beta=kappa
    )
    # tau where the value is too low, 1 - tau where it is too high.
    asymmetry = 0.5 + errors.detach().sign() * (taus - 0.5)
    return (asymmetry * huber).mean(dim=-2)


class QuantileReturn:
    def __init__(
        self, quantiles: int = 16, kappa: float = 1.0, device: torch.device | str = "cpu"
    ) -> None:
        self.strata = torch.arange(quantiles, dtype=torch.float32, device=device)
        self.kappa = kappa

    def taus(self, generator: torch.Generator | None, for_actor: bool = False) -> Tensor:
        """Returns one level from each of `quantiles` equal parts of [0, 1]."""
        offsets = torch.rand(len(self.strata), generator=generator, device=self.strata.device)
        return (self.strata + offsets) / len(self.strata)

    def pessimistic(self, values: Tensor) -> Tensor:
        return values.amin(dim=0)

    def expected(self, values: Tensor) -> Tensor:
        return values.mean(dim=-1, keepdim=True)

    def losses(self, values: Tensor, targets: Tensor, taus: Tensor) -> Tensor:
        return quantile_losses(values, targets, taus, self.kappa)
