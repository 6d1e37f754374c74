"""Learning rates that fall in a straight line over the run, and the temperature's cap with them.

Noise in the updates and in the actions helps early on, but limits how exact a controller becomes.
Copy it into a folder with ../temperature.py and ../protocols.py, keeping their relative places
inside that folder.
"""

from collections.abc import Iterable

from torch.optim import Optimizer

from ..temperature import Temperature

COOLING = 2  # the cap falls with this power, so that there is time left to learn at a low one
STAGES = 1000  # in which the rates fall, since setting them for every update would take time


class LinearDecay:
    def __init__(
        self, optimizers: Iterable[Optimizer], temperature: Temperature, left: float
    ) -> None:
        """`left` is the share of each rate that remains at the end."""
        self.groups = []
        for optimizer in optimizers:
            self.groups.extend(optimizer.param_groups)
        self.rates = [group["lr"] for group in self.groups]
        self.temperature = temperature
        self.left = left
        self.stage = -1

    def __call__(self, progress: float) -> None:
        """`progress` is the fraction of the run that is done."""
        stage = round(progress * STAGES)
        if stage == self.stage:
            return
        self.stage = stage
        share = 1 + (self.left - 1) * stage / STAGES
        for group, rate in zip(self.groups, self.rates, strict=True):
            group["lr"] = rate * share
        self.temperature.cool(share**COOLING)
