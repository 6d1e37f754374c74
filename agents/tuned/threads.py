"""Falls back to one thread for as long as several are slower, as when runs share the cores.

A thread that loses its core in the middle of its share stalls the others. Switching changes no bit
of any result, so runs stay reproducible. Needs no sibling file.
"""

import time
from collections.abc import Callable

import torch

FIRST_CALLS = 4  # timed on one thread, as the yardstick
TOLERATED_LOSS = 0.1  # seconds lost against one thread before falling back
PATIENCE = 30  # how many times the lost time to wait before trying again


def use_threads(threads: int) -> None:
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)


class Governor:
    def __init__(
        self,
        threads: int,
        clock: Callable[[], float] = time.perf_counter,
        use: Callable[[int], None] = use_threads,
    ) -> None:
        self.threads, self.clock, self.use = threads, clock, use
        self.calls = 0
        self.alone = float("inf")  # seconds per call on one thread
        self.lost = 0.0
        self.retry_at = 0.0

    def run(self, call: Callable[[], None]) -> None:
        self.calls += 1
        start = self.clock()
        together = self.calls > FIRST_CALLS and start >= self.retry_at
        self.use(self.threads if together else 1)
        call()
        took = self.clock() - start
        if not together:
            self.alone = min(took, 1.01 * self.alone)  # a recent best
            return
        self.lost = max(0.0, self.lost + took - self.alone)
        if self.lost > TOLERATED_LOSS:
            self.retry_at, self.lost = self.clock() + PATIENCE * self.lost, 0.0
