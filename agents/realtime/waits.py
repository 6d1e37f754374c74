"""Measures, for each step, how long the machine had to wait for sackit. Needs no sibling file."""

import statistics
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class Waits:
    def __init__(self) -> None:
        self.seconds: deque[float] = deque(maxlen=10_000)
        self.current = 0.0
        self.is_counting = False

    @contextmanager
    def counting(self, ends_step: bool = False) -> Iterator[None]:
        """Of nested blocks, the outer one counts."""
        if self.is_counting:
            yield
            return
        self.is_counting = True
        start = time.perf_counter()
        try:
            yield
        finally:
            self.is_counting = False
            self.current += time.perf_counter() - start
        if ends_step:
            self.seconds.append(self.current)
            self.current = 0.0

    def scalars(self) -> dict[str, float]:
        """Covers the steps since the last call."""
        seconds = list(self.seconds) or [0.0]
        self.seconds.clear()
        return {
            "realtime/mean_wait_ms": 1000 * statistics.fmean(seconds),
            "realtime/longest_wait_ms": 1000 * max(seconds),
        }
