"""Runs on all its threads, or on a half, a quarter and so on, whichever has lately been fastest.

Fewer are faster when runs share the cores, or some cores are slow, since a thread that falls behind
in its share stalls the others. Switching changes no bit of any result. Needs no sibling file.
"""

import os
import time
from collections.abc import Callable

import torch

WINDOW = 0.04  # seconds of calls that make one measurement
SHORTEST_WAIT = 1.0  # seconds of calls before a slower way is tried again
PATIENCE = 60  # or this many times what such a trial loses
FIRST_PROCESS = os.getpid()


def use_threads(threads: int) -> None:
    """For torch. Its pool hangs in a forked process if the parent has used it, so that gets one."""
    if os.getpid() != FIRST_PROCESS:
        threads = 1
        torch.backends.mkldnn.set_flags(False)  # on ARM, it would keep the parent's threads
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)


class Governor:
    def __init__(
        self,
        threads: int,
        clock: Callable[[], float] = time.perf_counter,
        use: Callable[[int], None] = use_threads,
    ) -> None:
        self.threads = threads
        self.clock = clock
        self.use = use
        self.current = threads
        self.on_trial = True
        counts = [threads >> halvings for halvings in range(threads.bit_length())]
        self.seconds = dict.fromkeys(counts, 0.0)  # per call, lately
        self.retry_at = dict.fromkeys(counts, 0.0)
        self.calls = 0
        self.spent = 0.0
        self.busy = 0.0

    def run(self, call: Callable[[], None]) -> None:
        self.use(self.current)
        start = self.clock()
        call()
        self.calls, self.spent = self.calls + 1, self.spent + self.clock() - start
        if self.spent >= WINDOW:
            self.busy += self.spent
            self.judge(self.busy)
            self.calls = 0
            self.spent = 0.0

    def judge(self, now: float) -> None:
        mean = self.spent / self.calls
        seconds = self.seconds
        tried = self.current
        seconds[tried] = mean if self.on_trial else 0.7 * seconds[tried] + 0.3 * mean
        self.current = best = min(seconds, key=seconds.__getitem__)  # or one not measured yet
        if best != tried:
            loss = max(WINDOW, mean) * (1 - seconds[best] / seconds[tried]) * bool(seconds[best])
            self.retry_at[tried] = now + max(SHORTEST_WAIT, PATIENCE * loss)
        else:
            due = (count for count in seconds if count != best and self.retry_at[count] <= now)
            self.current = next(due, best)
        self.on_trial = self.current != tried
