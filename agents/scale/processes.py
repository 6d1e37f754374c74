"""Tracks the episode returns of each Hogwild or Ape-X process, for TensorBoard."""

import statistics
from collections import deque


class ProcessReturns:
    def __init__(self, role: str, count: int) -> None:
        self.role = role
        self.recent: list[deque[float]] = [deque(maxlen=10) for _ in range(count)]

    def scalars(self) -> dict[str, float]:
        """Returns each process's mean over its last ten episodes, and the average of those."""
        means = {}
        for index, returns in enumerate(self.recent):
            if returns:
                means[f"{self.role}_return/{index}"] = statistics.fmean(returns)
        if means:
            means[f"{self.role}_return/average"] = statistics.fmean(means.values())
        return means
