"""Learning rates that fall linearly to the run's end, and the temperature's cap with them.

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
        self,
        optimizers: Iterable[Optimizer],
        temperature: Temperature,
        left: float,
        start: float = 0.0,
    ) -> None:
        """`start` is the share of the run before the fall, and `left` that of a rate after it."""
        self.groups = []
        for optimizer in optimizers:
            self.groups.extend(optimizer.param_groups)
        self.rates = [group["lr"] for group in self.groups]
        self.temperature = temperature
        self.left = left
        self.start = start
        self.stage = -1

    def __call__(self, progress: float) -> None:
        """`progress` is the fraction of the run that is done."""
        stage = round(STAGES * max(progress - self.start, 0) / (1 - self.start))
        if stage == self.stage:
            return
        self.stage = stage
        share = 1 + (self.left - 1) * stage / STAGES
        for group, rate in zip(self.groups, self.rates, strict=True):
            group["lr"] = rate * share
        self.temperature.cool(share**COOLING)
