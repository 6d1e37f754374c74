"""Looks at the first rows of a run for numbers so large that SAC would not learn from them."""

from typing import Any

import numpy as np

from ..collectors.checks import Notices
from ..collectors.task import Task
from ..config.settings import Settings

LARGE = 1e3  # as a mean absolute value
ROWS, LOOKS = 200, 25


class ScaleHint:
    def __init__(self, settings: Settings, task: Task) -> None:
        self.task, self.looks = task, LOOKS
        self.wanted = not settings.normalize, not (settings.reward_scale or settings.return_scale)
        self.rows: list[tuple[np.ndarray, float]] = []

    def see(self, rows: list[Any]) -> None:
        if not self.looks:
            return
        self.rows += [(self.task.layout.floats(row[0]), row[2]) for row in rows]
        if len(self.rows) < ROWS:
            return
        columns, self.rows, self.looks = zip(*self.rows, strict=True), [], self.looks - 1
        sizes = [np.abs(np.array(column, float)).mean(axis=0).max(initial=0) for column in columns]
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
