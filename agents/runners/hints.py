"""Looks at the first rows of a run for numbers so large that SAC would not learn from them."""

from typing import Any

import numpy as np

from ..collectors.checks import Notices
from ..collectors.task import Task
from ..config.settings import Settings
from ..observers import Experience, Observer

LARGE = 1e3  # as a mean absolute value
ROWS, LOOKS = 200, 25


class ScaleHint(Observer):
    def __init__(self, settings: Settings, task: Task) -> None:
        self.task, self.looks = task, LOOKS
        self.wanted = not settings.normalize, not (settings.reward_scale or settings.return_scale)
        self.sums: list[Any] = [0, 0]  # of absolute observations and rewards
        self.count = 0

    def see(self, rows: Experience) -> None:
        if not self.looks:
            return
        columns = self.task.layout.floats(rows.observations), rows.rewards
        self.sums = [s + np.abs(c).sum(0, float) for s, c in zip(self.sums, columns, strict=True)]
        self.count += len(rows)
        if self.count < ROWS:
            return
        sizes = [np.max(total, initial=0) / self.count for total in self.sums]
        self.sums, self.count, self.looks = [0, 0], 0, self.looks - 1
        remedies = [("observations", "--normalize"), ("rewards", "--reward_scale 1")]
        found = [
            (f"{what} of about {size:.0e}", flag)
            for (what, flag), size, wanted in zip(remedies, sizes, self.wanted, strict=True)
            if wanted and size > LARGE
        ]
        if found:
            whats, flags = zip(*found, strict=True)
            Notices(self.task.name, True)(
                f"gives {' and '.join(whats)}, from which SAC learns badly. Add {' '.join(flags)}."
            )
            self.looks = 0
