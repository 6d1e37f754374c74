"""All that sackit tells its user goes through the logger "sackit".

News goes to standard output, unless the run is quiet. Warnings and errors always go to standard
error. Within one command or run, each message is shown once.
"""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import NamedTuple


class Audience(NamedTuple):
    level: int  # of the least important message that it wants
    heard: set[str]


_WHOLE_PROCESS = Audience(logging.INFO, set())
_audience = ContextVar("audience", default=_WHOLE_PROCESS)  # each thread's run has its own


@contextmanager
def _speaking_to(audience: Audience) -> Iterator[None]:
    token = _audience.set(audience)
    try:
        yield
    finally:
        _audience.reset(token)


def afresh() -> AbstractContextManager[None]:
    """Starts a command or run, which shows all its messages whatever has been said before."""
    return _speaking_to(Audience(logging.INFO, set()))


def showing(level: int) -> AbstractContextManager[None]:
    """Hides the messages below `level` in the block."""
    audience = _audience.get()
    return _speaking_to(audience._replace(level=max(level, audience.level)))


def hushed(quiet: bool) -> AbstractContextManager[None]:
    """Shows only warnings and errors in the block, if `quiet`."""
    return showing(logging.WARNING if quiet else logging.INFO)


def is_quiet() -> bool:
    return _audience.get().level > logging.INFO


def _is_wanted_and_new(record: logging.LogRecord) -> bool:
    audience = _audience.get()
    message = record.getMessage()
    if record.levelno < audience.level or message in audience.heard:
        return False
    audience.heard.add(message)
    return True


class Console(logging.Handler):
    """Looks up the stream for each message, so that it follows a notebook's or a redirected one."""

    # A progress bar replaces this, to get out of the way while a line is written.
    around_lines: Callable[[], AbstractContextManager[object]] = nullcontext

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage().encode(errors="surrogateescape").decode(errors="replace")
        stream = sys.stdout
        if record.levelno > logging.INFO:
            text = f"{record.levelname.lower()}: {text}"
            stream = sys.stderr
        if stream is None:
            return
        encoding = getattr(stream, "encoding", None) or "utf-8"
        if not "±".encode(encoding, "ignore"):
            text = text.replace("±", "+/-")
        text = text.encode(encoding, "backslashreplace").decode(encoding)
        with suppress(OSError, ValueError), self.around_lines():  # the reader may have gone
            print(text, file=stream, flush=True)


console = Console()
console.addFilter(_is_wanted_and_new)
logger = logging.getLogger("sackit")
logger.setLevel(logging.INFO)
logger.handlers = [console]
logger.propagate = False

say = logger.info
warn = logger.warning
