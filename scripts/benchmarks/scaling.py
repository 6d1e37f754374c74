"""The suites for --hogwild, --actors and --remote."""

import socket
import socketserver
import statistics
import threading
import time
from contextlib import ExitStack, closing, suppress
from importlib.util import find_spec
from queue import SimpleQueue
from typing import Any

from agents.collect.placement import trace
from agents.collect.remote import RemoteGroup
from agents.collect.server import EnvServer
from agents.config.capacity import usable_cores
from agents.envs.recipe import Recipe
from agents.ipc.child import Child
from agents.ipc.wire import Channel

from .race import Entry, Race, column, ratios
from .suites import HUMANOID, PENDULUM, sackit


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


DELAYS_MS = (0, 1, 5, 25)
LONG = 10  # laps, so that what actors collect between them hardly counts


def hogwild(race: Race) -> None:
    """A Hogwild worker per core, against one thread."""
    for env in (PENDULUM, HUMANOID):
        variants = ["--threads 1", "--threads auto", f"--hogwild {usable_cores()}"]
        laps = race.run({variant: sackit(f"-env {env} {variant}") for variant in variants})
        for variant in variants:
            race.report(f"Hogwild, {env}", variant, column(laps[variant]), "frames/s")
        gain = ratios(laps[variants[-1]], laps[variants[0]])
        race.report(f"Hogwild, {env}", "  Hogwild over one thread", gain, "x")


def actors(race: Race) -> None:
    """Ape-X with all its actors on this machine, and the learner's cost per frame taken in."""
    if not find_spec("ray"):
        print("The actors suite is left out. To include it, run: pip install ray")
        return
    for env in (PENDULUM, HUMANOID):
        for count in (1, 2, 4):
            share = min(1, usable_cores() / count)
            flags = f"-env {env} --actors {count} --actor_cpus {share}"
            [laps] = race.run({flags: sackit(flags)}, LONG).values()  # one Ray at a time
            race.report(f"Ape-X, {env}", f"--actors {count}", column(laps), "frames/s")
        # Never learning leaves what a frame costs the learner: receiving it and storing it.
        flags = f"-env {env} --actors 1 --learning_starts 1e9"
        [laps] = race.run({flags: Entry("intake", {"flags": flags}, warm_up=2000)}, LONG).values()
        costs = [1e3 * seconds for seconds in column(laps, "cpu_seconds")]
        race.report(f"Ape-X, {env}", "learner's CPU time per frame taken in", costs, "ms")
        race.report(f"Ape-X, {env}", "one actor, acting at random", column(laps), "frames/s")


def serve_with_delays(channel: Channel) -> None:
    server = EnvServer(PENDULUM, {}, "127.0.0.1", 0)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    channel.send([DelayProxy(server.server_address[1], ms / 1e3).port for ms in DELAYS_MS])
    channel.receive()  # until the parent hangs up


def remote(race: Race) -> None:
    """A vector step of 16 remote envs, through a proxy that adds a delay each way."""
    with ExitStack() as stack:
        ports = stack.enter_context(closing(Child(serve_with_delays))).channel.receive()
        for delay, port in zip(DELAYS_MS, ports, strict=True):
            address = f"127.0.0.1:{port}"
            with closing(RemoteGroup(address, Recipe(""), 1, 60)) as probe:
                probe.connect()
                # Sending is not in the trace's time, which only makes the allowance stricter.
                trip = 1e3 * statistics.median(trace(probe).seconds for _ in range(5))
            flags = f"-env {PENDULUM} -w 16 --scale_batch 0"
            laps = race.run({
                "remote": sackit(f"{flags} --remote {address}"),
                "local": sackit(f"{flags} --vector sync", split=True),
            })  # fmt: skip
            update = [16e3 * seconds for seconds in column(laps["local"], "update")]
            title = f"Remote envs, {delay} ms each way"
            race.report(title, "round trip", [trip], "ms")
            race.report(title, "update, with the envs in process", update, "ms")
            race.report(title, "vector step", [16e3 / r for r in column(laps["remote"])], "ms")
            allowed = 1.1 * max(trip, statistics.median(update)) + 5
            race.report(title, "  1.1 x the larger of the two, + 5", [allowed], "ms")
