"""A TCP proxy on loopback that holds every byte for a set time each way, like a distant network."""

import socket
import socketserver
import threading
import time
from contextlib import suppress
from queue import SimpleQueue
from typing import Any


class DelayProxy(socketserver.ThreadingTCPServer):
    """Listens on a free `port` from the start, and forwards to `target_port`. Close it."""

    daemon_threads = True

    def __init__(self, target_port: int, seconds: float) -> None:
        super().__init__(("127.0.0.1", 0), socketserver.BaseRequestHandler)
        self.target_port, self.seconds, self.port = target_port, seconds, self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def finish_request(self, request: Any, client_address: Any) -> None:
        with socket.create_connection(("127.0.0.1", self.target_port)) as target:
            threading.Thread(target=self.forward, args=(request, target), daemon=True).start()
            self.forward(target, request)

    def forward(self, source: socket.socket, sink: socket.socket) -> None:
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        underway: SimpleQueue[tuple[float, bytes]] = SimpleQueue()

        def read() -> None:
            with suppress(OSError):
                while data := source.recv(2**16):
                    underway.put((time.perf_counter() + self.seconds, data))
            underway.put((0, b""))

        threading.Thread(target=read, daemon=True).start()
        with suppress(OSError):
            while (packet := underway.get())[1]:
                time.sleep(max(0, packet[0] - time.perf_counter()))
                sink.sendall(packet[1])
            sink.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.shutdown()
        self.server_close()
