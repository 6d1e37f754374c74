"""Runs on several threads or on one, whichever has lately been faster.

One is faster when runs share the cores, since a thread that loses its core in the middle of its
share stalls the others. Switching changes no bit of any result. Needs no sibling file.
"""

import os
import time
from collections.abc import Callable

import torch

WINDOW = 0.04  # seconds of calls that make one measurement
SHORTEST_WAIT = 1.0  # seconds of calls before the slower way is tried again
PATIENCE = 60  # or this many times what such a trial loses
FIRST_PROCESS = os.getpid()


def use_threads(threads: int) -> None:
    """For torch. Its pool hangs in a forked process if the parent has used it, so that gets one."""
    threads = threads if os.getpid() == FIRST_PROCESS else 1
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
        self.current, self.other = threads, 1
        self.seconds = {threads: 0.0, 1: 0.0}  # per call, lately
        self.calls, self.spent, self.busy = 0, 0.0, 0.0
        self.on_trial, self.retry_at = True, 0.0

    def run(self, call: Callable[[], None]) -> None:
        self.use(self.current)
        start = self.clock()
        call()
        self.calls, self.spent = self.calls + 1, self.spent + self.clock() - start
        if self.spent >= WINDOW:
            self.busy += self.spent
            self.judge(self.busy)
            self.calls, self.spent = 0, 0.0

    def judge(self, now: float) -> None:
        mean, seconds = self.spent / self.calls, self.seconds
        seconds[self.current] = mean if self.on_trial else 0.7 * seconds[self.current] + 0.3 * mean
        fast, slow = sorted(seconds.values())
        is_slower = seconds[self.current] > fast
        if self.on_trial and fast:  # both have just been measured
            loss = max(WINDOW, slow) * (1 - fast / slow)
            self.on_trial, self.retry_at = False, now + max(SHORTEST_WAIT, PATIENCE * loss)
        else:
            self.on_trial = is_slower or now >= self.retry_at
        if is_slower or self.on_trial:
            self.current, self.other = self.other, self.current
