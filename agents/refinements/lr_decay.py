"""Learning rates that fall in a straight line over the run. Needs no sibling file."""

from collections.abc import Iterable

from torch.optim import Optimizer


class LinearDecay:
    def __init__(self, optimizers: Iterable[Optimizer], left: float) -> None:
        """`left` is the share of each rate that remains at the end."""
        self.groups = [group for optimizer in optimizers for group in optimizer.param_groups]
        self.rates, self.left = [group["lr"] for group in self.groups], left

    def __call__(self, progress: float) -> None:
        """`progress` is the fraction of the run that is done."""
        for group, rate in zip(self.groups, self.rates, strict=True):
            group["lr"] = rate * (1 + (self.left - 1) * progress)
