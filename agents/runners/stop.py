"""Turns SIGINT and SIGTERM into a request to stop at the next point where the state is whole."""

import signal
import threading
import time
from typing import Any

from ..ipc.watchdog import Hung, in_env_call


class Stop:
    def __init__(self) -> None:
        self.signal = 0
        self.asked_at = 0.0
        self.previous: dict[int, Any] = {}

    def __enter__(self) -> "Stop":
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self.previous[number] = signal.signal(number, self.ask)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.previous.items():
            signal.signal(number, handler)

    def ask(self, number: int, _: object) -> None:
        # Asking again stops at once, but some tools deliver a single request twice.
        if self.signal and time.monotonic() - self.asked_at > 1:
            raise Hung("was interrupted") if in_env_call() else KeyboardInterrupt
        if not self.signal:
            self.signal, self.asked_at = number, time.monotonic()
