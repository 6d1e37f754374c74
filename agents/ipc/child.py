"""Starts a child process that runs one function, talks over pipes and never outlives its parent.

It is a fresh interpreter rather than a fork, so it inherits no threads, locks or simulators.
"""

import gc
import json
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any
from weakref import WeakSet

import cloudpickle
import numpy as np

from ..errors import EnvError, UserError
from .modules import function_at, reference_to
from .stop import ENDINGS, WARNINGS
from .watchdog import CLOSING, FORCE, GRACE, Watchdog
from .wire import Channel, error_message

PACKAGE = __name__.removesuffix("ipc.child")
PIPES: WeakSet[Channel] = WeakSet()
_forking = threading.local()


def _hold_back() -> None:
    """Blocks SIGTERM during a fork, since Python forgets a signal that arrives just after it."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _let_through() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _disown() -> None:
    """Drops the run's SIGTERM handler and pipes in a process that has just been forked."""
    handler_module = getattr(signal.getsignal(signal.SIGTERM), "__module__", "") or ""
    if handler_module.startswith(PACKAGE):
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
    with open(os.devnull, "r+b") as nowhere:
        for pipe in PIPES:
            for stream in (pipe.reader, pipe.writer):
                if not stream.closed:
                    os.dup2(nowhere.fileno(), stream.fileno(), inheritable=False)
    _let_through()


if os.name == "posix":
    os.register_at_fork(before=_hold_back, after_in_parent=_let_through, after_in_child=_disown)


@contextmanager
def signal_handlers_kept() -> Iterator[None]:
    """Restores the SIGINT and SIGTERM handlers on exit.

    Ray and some simulators replace them, but the run needs its own to write a checkpoint.
    """
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        if threading.current_thread() is threading.main_thread():
            for number, handler in handlers.items():
                if handler is not None:
                    signal.signal(number, handler)


BOOTSTRAP = (
    "import importlib, json, sys; sys.path[:] = json.loads(sys.argv[1]); "
    "importlib.import_module(sys.argv[2]).enter(*sys.argv[3:])"
)
THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Child:
    def __init__(
        self, function: Callable[[Channel], None], threads: int = 1, pass_fds: Sequence[int] = ()
    ) -> None:
        target = [reference_to(function), str(os.getpid())]
        self.process = subprocess.Popen(
            [
                sys.executable,
                "-c",
                BOOTSTRAP,
                json.dumps(list(map(str, sys.path))),
                __name__,
                *target,
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads)),
            pass_fds=pass_fds,
            start_new_session=True,  # Ctrl-C is for the parent, which has a checkpoint to write
        )
        assert self.process.stdout and self.process.stdin
        self.channel = Channel(self.process.stdout, self.process.stdin, own=True)
        PIPES.add(self.channel)

    def ending(self) -> str:
        """Closes the child and returns how it ended. Call it once the channel has ended."""
        self.close()
        status = self.process.returncode
        return f"killed by signal {-status}" if status < 0 else f"exit status {status}"

    def hang_up(self) -> None:
        """Asks the child to end, by closing the pipe to it."""
        with suppress(OSError):
            self.channel.writer.close()

    def kill(self) -> None:
        """Kills the child and every process that it has started."""
        self.process.kill()
        with suppress(OSError, AttributeError):  # Windows has no process groups
            os.killpg(self.process.pid, signal.SIGKILL)

    def close(self, patience: float | None = None) -> None:
        """Ends the child, and kills it if its envs take over `patience` seconds to close."""
        if not self.channel.reader.closed:
            self.hang_up()
            try:
                with suppress(subprocess.TimeoutExpired):
                    self.process.wait(timeout=GRACE + FORCE + (patience or CLOSING))
            finally:
                self.kill()
                self.process.wait()
                self.channel.close()


def packed(factory: Callable[..., Any] | None) -> np.ndarray | None:
    """Pickles a user's env factory for a child's pipe. Data from elsewhere is never unpickled."""
    if factory is None:
        return None
    try:
        return np.frombuffer(cloudpickle.dumps(factory), np.uint8)
    except Exception as error:
        raise UserError(
            f"The env's factory cannot be sent to another process ({error}). Let it make all that "
            "the env needs, and hold nothing open itself."
        ) from None


def unpacked(data: np.ndarray | None) -> Callable[..., Any] | None:
    return None if data is None else cloudpickle.loads(data.tobytes())


def enter(function: str, parent: str) -> None:
    """Sets up the child process and runs `function`. This is the child's entry point."""
    del sys.argv[1:]  # an env's module may parse them
    for stop in ENDINGS + WARNINGS:  # schedulers signal every process of a job
        signal.signal(stop, lambda *_: None)
    threading.Thread(target=_follow, args=(int(parent),), daemon=True).start()
    # Move the pipes away from the standard streams, so that an env's prints cannot reach them.
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"), own=True)
    PIPES.add(channel)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    try:
        gc.disable()  # imports are faster without collections, as in run.py
        work = function_at(function)
        gc.freeze()
        gc.enable()
        work(channel)
    except ConnectionError:
        pass  # the parent is done
    finally:
        channel.close()
        if os.name == "posix" and os.getppid() != int(parent):
            _end()


def childs_watchdog(channel: Channel) -> Watchdog:
    """Returns a watchdog that also interrupts an env when the parent has hung up."""

    def parent_left() -> bool:
        if os.name != "posix":
            return False
        poll = select.poll()
        poll.register(channel.reader, select.POLLHUP)
        return bool(poll.poll(0))

    def give_up(message: str) -> None:
        with suppress(OSError):
            channel.send(error_message(EnvError(message)))
        _end()

    return Watchdog(parent_left, rescue=give_up)


def _follow(parent: int) -> None:
    """Ends this process when its parent is gone, and its envs have had the time to close."""
    while os.getppid() == parent and os.name == "posix":
        time.sleep(0.5)
    if os.name != "posix":  # on Windows, an orphan keeps its parent's id
        import psutil  # an env server can do without it

        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
    time.sleep(CLOSING)
    _end()


def _end() -> None:
    if os.name == "posix":
        os.killpg(0, signal.SIGKILL)  # its own group, since it began a session
    os._exit(1)
