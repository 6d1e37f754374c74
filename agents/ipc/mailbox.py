"""Wraps a channel so that its user never waits: one thread writes to it, and another reads."""

import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from .wire import Channel, encoded


class Mailbox:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.arrived: SimpleQueue[Any] = SimpleQueue()  # ends with None, once the peer has left
        self.unsent: SimpleQueue[bytes | None] = SimpleQueue()
        threading.Thread(target=self.read, daemon=True).start()
        self.writer = threading.Thread(target=self.write, daemon=True)
        self.writer.start()

    def send(self, body: Any) -> None:
        """Queues a message. The arrays in `body` are copied before this returns."""
        self.unsent.put(encoded(body))

    def read(self) -> None:
        with suppress(OSError, ValueError):
            while True:
                self.arrived.put(self.channel.receive())
        self.arrived.put(None)

    def write(self) -> None:
        with suppress(OSError, ValueError):  # `read` reports that the other side has left
            for message in iter(self.unsent.get, None):
                self.channel.write(message)

    def close(self) -> None:
        """Waits until every queued message has been sent."""
        self.unsent.put(None)
        self.writer.join()
