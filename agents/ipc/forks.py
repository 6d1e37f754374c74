"""An env may fork its simulator. The copy must not keep our SIGTERM handler, or our pipes open."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakSet

from .wire import Channel

PACKAGE = __name__.removesuffix("ipc.forks")
PIPES: WeakSet[Channel] = WeakSet()
_forking = threading.local()


def _hold_back() -> None:
    """Python forgets a signal that arrives just after the fork."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _let_through() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _disown() -> None:
    if (getattr(signal.getsignal(signal.SIGTERM), "__module__", "") or "").startswith(PACKAGE):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
    with open(os.devnull, "r+b") as nowhere:
        for stream in (s for pipe in PIPES for s in (pipe.reader, pipe.writer) if not s.closed):
            os.dup2(nowhere.fileno(), stream.fileno(), inheritable=False)
    _let_through()


if os.name == "posix":
    os.register_at_fork(before=_hold_back, after_in_parent=_let_through, after_in_child=_disown)


@contextmanager
def signal_handlers_kept() -> Iterator[None]:
    """Ray and some simulators replace the handlers, which have a checkpoint to write."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            for number in (number for number in handlers if handlers[number] is not None):
                signal.signal(number, handlers[number])
