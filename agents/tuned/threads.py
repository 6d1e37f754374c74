"""Runs a call on all threads, or on half, a quarter and so on, whichever was lately fastest.

Fewer are faster when runs share the cores, or some cores are slow, since a thread that falls behind
in its share stalls the others. Switching changes no bit of any result. Needs no sibling file.
"""

import os
import time
from collections.abc import Callable

import torch

WINDOW = 0.04  # seconds of calls that make one measurement
SHORTEST_WAIT = 1.0  # seconds of calls before a slower thread count is tried again
PATIENCE = 60  # the wait is also at least this many times what such a trial loses
FIRST_PROCESS = os.getpid()


def use_threads(threads: int) -> None:
    """Sets the number of torch's threads, or sets one thread in a forked process.

    Torch's thread pool hangs in a forked process if the parent has used it.
    """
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
        self.calls += 1
        self.spent = self.spent + self.clock() - start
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
        # A thread count that has not been measured yet has 0 seconds, so it is tried next.
        best = min(seconds, key=seconds.__getitem__)
        self.current = best
        if best != tried:
            loss = 0.0
            if seconds[best] > 0:
                loss = max(WINDOW, mean) * (1 - seconds[best] / seconds[tried])
            self.retry_at[tried] = now + max(SHORTEST_WAIT, PATIENCE * loss)
        else:
            for count in seconds:
                if count != best and self.retry_at[count] <= now:
                    self.current = count
                    break
        self.on_trial = self.current != tried
