"""Pessimism in the target alone, and only while episodes keep terminating.

The minimum of the critics is lowest where they know least, so it holds a policy to what it has
tried. That guards against early termination, but keeps a robot that no longer falls over standing
still. So the target takes their minimum if one of the newest transitions has terminated, and else
their mean, as SimbaV2 does in tasks that never terminate (arXiv 2502.15280). The actor always takes
their mean (REDQ, arXiv 2101.05982).
Copy it into a folder with histogram.py and ../protocols.py, keeping their relative places inside
that folder.
"""

import numpy as np
import torch
from torch import Tensor

from ..protocols import Experience
from .histogram import EvenBins, HistogramReturn

CALM_ROWS = 2000.0  # transitions without a termination, after which pessimism ends


class WaryReturn(HistogramReturn):
    unwatched = ("count",)  # no update reads it, so a change needs no new recording

    def __init__(self, bins: EvenBins) -> None:
        super().__init__(bins)
        self.count = np.array(CALM_ROWS)  # of the transitions since a termination, up to that many
        self.calm = torch.full((), CALM_ROWS, device=bins.marks.device)  # the same, for updates

    def see(self, rows: Experience) -> None:
        if isinstance(rows.discounts, Tensor):  # on a GPU, which must not be waited for
            self.calm.add_(len(rows)).clamp_(max=CALM_ROWS).mul_(rows.discounts.all())
            return
        has_terminated = np.count_nonzero(rows.discounts) < len(rows)
        before = self.count.item()
        count = 0 if has_terminated else min(before + len(rows), CALM_ROWS)
        if count != before:
            self.count.fill(count)
            self.calm.fill_(count)

    def pessimistic(self, logits: Tensor) -> Tensor:
        values = super().expected(logits)
        return torch.where(self.calm < CALM_ROWS, values.amin(dim=0), values.mean(dim=0))

    def expected(self, logits: Tensor) -> Tensor:
        return super().expected(logits).mean(dim=0, keepdim=True)

    def state_dict(self) -> dict[str, Tensor]:
        return {"calm": self.calm}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self.calm.copy_(state["calm"])
        self.count.fill(self.calm.item())
