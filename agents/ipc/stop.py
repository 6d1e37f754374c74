"""Turns a signal into a request to stop the run at a point where its state is consistent."""

import signal
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from .watchdog import Hung, in_env_call

ENDINGS = [signal.SIGINT, signal.SIGTERM]
# A cluster's scheduler sends these when a job's time is nearly up. Windows has none of them.
WARNINGS = [number for number in signal.Signals if number.name in ("SIGUSR1", "SIGUSR2", "SIGXCPU")]


class Stop:
    def __init__(self) -> None:
        self.signal = 0
        self.asked_at = 0.0
        self.previous: dict[int, Any] = {}
        self.sockets: tuple[socket.socket, ...] = ()
        self.unhandled = 0

    def __enter__(self) -> "Stop":
        if threading.current_thread() is threading.main_thread():
            # A program that handles a warning itself, as submitit does, keeps it.
            unhandled = [n for n in WARNINGS if signal.getsignal(n) == signal.SIG_DFL]
            for number in ENDINGS + unhandled:
                self.previous[number] = signal.signal(number, self.ask)
            self.sockets = socket.socketpair()
            for end in self.sockets:
                end.setblocking(False)
            self.wakeup = signal.set_wakeup_fd(self.sockets[1].fileno(), warn_on_full_buffer=False)
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self.previous.items():
            signal.signal(number, handler)
        if self.sockets:
            signal.set_wakeup_fd(self.wakeup)
        for end in self.sockets:
            end.close()

    def heard(self) -> int:
        """Returns the signal received, or 0.

        Another thread can call this, even while the main thread is stuck outside Python.
        """
        with suppress(OSError, IndexError, StopIteration):
            self.unhandled = next(n for n in self.sockets[0].recv(4096) if n in self.previous)
        return self.signal or self.unhandled

    def ask(self, number: int, _: object) -> None:
        # Asking again stops at once, but some tools deliver a single request twice.
        if self.signal and number in ENDINGS and time.monotonic() - self.asked_at > 1:
            if in_env_call():
                raise Hung("was interrupted")
            raise KeyboardInterrupt
        if not self.signal:
            self.signal = number
            self.asked_at = time.monotonic()
