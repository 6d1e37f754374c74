"""A child process that runs one function, talks over its pipes, and never outlives its parent.

It is a fresh interpreter rather than a fork, so it inherits no threads, locks or simulators.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from .modules import function_at, reference_to
from .wire import Channel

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
        self.channel = Channel(self.process.stdout, self.process.stdin)

    def ending(self) -> str:
        """How it ended, once its channel has."""
        self.close()
        status = self.process.returncode
        return f"killed by signal {-status}" if status < 0 else f"exit status {status}"

    def hang_up(self) -> None:
        """Asks it to end."""
        with suppress(OSError):
            self.channel.writer.close()

    def close(self) -> None:
        self.hang_up()
        try:
            self.process.wait(timeout=2)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
        self.channel.close()


def enter(function: str, parent: str) -> None:
    """The child's first code."""
    for stop in (signal.SIGINT, signal.SIGTERM):  # schedulers signal every process of a job
        signal.signal(stop, lambda *_: None)
    threading.Thread(target=_follow, args=(int(parent),), daemon=True).start()
    # Move the pipes away from the standard streams, so that an env's prints cannot reach them.
    channel = Channel(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    try:
        function_at(function)(channel)
    except ConnectionError:
        pass  # the parent is done
    finally:
        channel.close()


def _follow(parent: int) -> None:
    """Ends this process when its parent is gone, even in the middle of an env that hangs."""
    while os.name != "posix" or os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
