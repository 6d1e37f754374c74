"""Notices a call into an env, or a wait for another process, that does not come back.

A call that is late is interrupted by a signal, whose handler raises `Hung` inside it. Code outside
Python may never run that handler, so a few seconds later the watchdog's thread calls `rescue`.
"""

import contextvars
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

from ..errors import own_frames

# These durations are in seconds.
POLL = 0.1
GRACE = 3.0  # how long a call may still take once the run is to stop
NOTICE = 60.0  # how long before the user is told what the run waits for
FORCE = 5.0  # how long between interrupting a call and giving up on it
CLOSING = 30.0  # how long an env may take to close, unless --env_timeout says otherwise

NUDGE = getattr(signal, "SIGURG", None)  # this signal is ignored by default, and hardly ever used

CALLS: dict[int, "Call | None"] = {}  # the call in progress, by thread


class Hung(BaseException):
    """Interrupts a late call. It is not an `Exception`, so an env's handlers let it through."""


class Call:
    """Runs functions under the eye of this thread's watchdog, if it has one."""

    def __init__(
        self,
        what: str,
        limit: float | None = None,
        stoppable: bool = True,
        interrupt: Callable[[float], None] | None = None,
    ) -> None:
        """If given, `interrupt` replaces the signal, and receives the seconds of lateness."""
        self.what = what
        self.limit = limit
        self.stoppable = stoppable
        self.interrupt = interrupt
        self.serial = 0

    def __call__(self, function: Callable[..., Any], *args: Any, **options: Any) -> Any:
        thread = threading.get_ident()
        try:
            self.serial += 1
            CALLS[thread] = self
            return function(*args, **options)
        finally:
            CALLS[thread] = None


class Watchdog:
    """Watches the thread that enters it. Only the main thread can be interrupted."""

    def __init__(
        self,
        stopping: Callable[[], object] = bool,
        say: Callable[[str], object] = bool,
        rescue: Callable[[str], object] = bool,
    ) -> None:
        self.stopping = stopping
        self.say = say
        self.rescue = rescue
        self.late: tuple[Call, int] | None = None  # the last late call, and its serial number
        self.done = threading.Event()

    def __enter__(self) -> "Watchdog":
        self.thread = threading.get_ident()
        self.nudge = NUDGE if threading.current_thread() is threading.main_thread() else None
        if self.nudge:
            self.previous = signal.signal(self.nudge, self.raise_hung)
        context = contextvars.copy_context()  # so that its messages count as this run's
        threading.Thread(target=context.run, args=(self.watch,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.done.set()
        if self.nudge:
            signal.signal(self.nudge, self.previous)

    def current(self) -> tuple[Call, int] | None:
        call = CALLS.get(self.thread)
        return None if call is None else (call, call.serial)

    def raise_hung(self, *_: object) -> None:
        if self.late and self.current() == self.late:
            raise Hung(self.cause)

    def watch(self) -> None:
        """Polls the current call until the watchdog exits, and interrupts it if it is late.

        Time is counted in polls, which leaves out any time for which the job is suspended.
        """
        seen = None
        polls = 0
        late_polls = 0
        while not self.done.wait(POLL):
            now = self.current()
            if now is None or now != seen:
                seen = now
                polls = 0
                late_polls = 0
                continue
            call = now[0]
            polls += 1
            timed_out = call.limit is not None and polls * POLL >= call.limit
            stopped = call.stoppable and polls * POLL >= GRACE and self.stopping()
            if (polls == round(NOTICE / POLL) or stopped) and not late_polls:
                self.say(f"Waiting for {call.what}, for {polls * POLL:.0f} s now.")
            if timed_out or stopped:
                cause = f"did not return in {polls * POLL:.3g} s"
                if timed_out:
                    cause += " (--env_timeout)"
                self.cause = cause
                self.late = now
                self.interrupt(call, late_polls)
                late_polls += 1

    def interrupt(self, call: Call, late_polls: int) -> None:
        if call.interrupt is not None:
            call.interrupt(late_polls * POLL)
        elif late_polls == round(FORCE / POLL):
            frames = own_frames(sys._current_frames()[self.thread])
            self.rescue(f"{call.what} {self.cause}{frames}")
        elif self.nudge and late_polls % round(1 / POLL) == 0:
            # Signal only once a second, which leaves time for the env's own `finally` blocks.
            signal.pthread_kill(self.thread, self.nudge)


def in_env_call() -> bool:
    call = CALLS.get(threading.get_ident())
    return call is not None and call.stoppable and call.interrupt is None
