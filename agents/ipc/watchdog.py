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

POLL = 0.1  # seconds, as are all below
GRACE = 3.0  # that a call may still take once the run is to stop
NOTICE = 60.0  # after which the user is told what the run waits for
FORCE = 5.0  # between interrupting a call and giving up on it
CLOSING = 30.0  # that an env may take to close, unless --env_timeout says otherwise
NUDGE = getattr(signal, "SIGURG", None)  # which is ignored by default, and hardly ever used

CALLS: dict[int, "Call | None"] = {}  # by thread


class Hung(BaseException):
    """Not an `Exception`, so that an env's own handlers let it through."""


class Call:
    """Runs functions under the eye of this thread's watchdog, if it has one."""

    def __init__(
        self,
        what: str,
        limit: float | None = None,
        stoppable: bool = True,
        interrupt: Callable[[float], None] | None = None,
    ) -> None:
        """`interrupt` takes the signal's place. It is told for how long the call has been late."""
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
        self.late: tuple[Call, int] | None = None  # the last call that was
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
        """It counts its own polls, so that the time for which a job is suspended is left out."""
        seen = None
        polls = 0
        late_polls = 0
        while not self.done.wait(POLL):
            if (now := self.current()) is None or now != seen:
                seen = now
                polls = 0
                late_polls = 0
                continue
            call = now[0]
            polls = polls + 1
            timed_out = call.limit is not None and polls * POLL >= call.limit
            stopped = call.stoppable and polls * POLL >= GRACE and self.stopping()
            if (polls == round(NOTICE / POLL) or stopped) and not late_polls:
                self.say(f"Waiting for {call.what}, for {polls * POLL:.0f} s now.")
            if timed_out or stopped:
                self.cause = (
                    f"did not return in {polls * POLL:.3g} s" + " (--env_timeout)" * timed_out
                )
                self.late = now
                self.interrupt(call, late_polls)
                late_polls += 1

    def interrupt(self, call: Call, late_polls: int) -> None:
        if call.interrupt is not None:
            call.interrupt(late_polls * POLL)
        elif late_polls == round(FORCE / POLL):
            frames = own_frames(sys._current_frames()[self.thread])
            self.rescue(f"{call.what} {self.cause}{frames}")
        elif self.nudge and late_polls % round(1 / POLL) == 0:  # time for the env's own `finally`
            signal.pthread_kill(self.thread, self.nudge)


def in_env_call() -> bool:
    call = CALLS.get(threading.get_ident())
    return call is not None and call.stoppable and call.interrupt is None
