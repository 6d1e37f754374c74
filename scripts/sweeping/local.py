"""One run of a sweep, in a child process of this one."""

import os
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from ..project import Channel, Child, load_run


def train(channel: Channel) -> None:
    order = channel.receive()
    log = os.open(order["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    for stream in (1, 2):
        os.dup2(log, stream)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # until the run has something to save
    pipe = os.dup(channel.reader.fileno())

    def stop_on_hang_up() -> None:
        with suppress(OSError):
            os.read(pipe, 1)
        signal.raise_signal(signal.SIGTERM)  # on Windows, os.kill would not run the handler

    threading.Thread(target=stop_on_hang_up, daemon=True).start()
    sys.exit(load_run().main(order["argv"]))


class LocalJob:
    def __init__(self, argv: list[str], log: Path) -> None:
        self.child = Child(train)
        self.child.channel.send({"argv": argv, "log": str(log)})

    def status(self) -> int | None:
        """The exit status, once there is one."""
        if self.child.process.poll() is not None:
            self.child.close()
        return self.child.process.returncode

    def stop(self) -> None:
        """Asks for a checkpoint and an end."""
        self.child.hang_up()
