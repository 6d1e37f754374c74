"""Hogwild: several processes update one learner in shared memory, without locks.

This process only watches. The workers pause while it evaluates or writes a checkpoint, so that a
score belongs to its frame. Each worker checkpoints its own replay and envs, in a file of its own.
"""

import math
import os
import statistics
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from ..collectors.tally import Return
from ..config.settings import Settings
from ..errors import EnvError, UserError
from ..ipc.child import Child, packed
from ..ipc.watchdog import CLOSING, FORCE, GRACE
from ..ipc.wire import raise_if_error
from ..records.progress import say
from ..sac import SAC
from .builders import Builders, references
from .hogwild_worker import ENDING, work
from .process_returns import ProcessReturns
from .shared import Shared, new_shared_file
from .stop import Stop
from .stretch import Stretch

REPLACEMENTS = 3  # per worker


class Worker:
    def __init__(self, setup: dict[str, Any], inbox: SimpleQueue[tuple["Worker", Any]]) -> None:
        self.index = setup["index"]
        self.child = Child(work, pass_fds=[setup["descriptor"]])
        self.orders: list[dict[str, Any]] = []  # waiting until it is idle
        self.current: dict[str, Any] | None = None
        self.scalars: dict[str, float] = {}
        self.order(setup)
        threading.Thread(target=self.listen, args=(inbox,), daemon=True).start()

    def order(self, order: dict[str, Any]) -> None:
        self.orders.append(order)
        if self.current is None:
            self.next_order()

    def next_order(self) -> None:
        self.current = self.orders.pop(0) if self.orders else None
        if self.current is not None:
            with suppress(OSError):  # `listen` reports its death
                self.child.channel.send(self.current)

    def listen(self, inbox: SimpleQueue[tuple["Worker", Any]]) -> None:
        with suppress(OSError, ValueError):
            while True:
                inbox.put((self, self.child.channel.receive()))
        inbox.put((self, None))


class HogwildLoop:
    def __init__(self, settings: Settings, learner: SAC, parts: Builders | str) -> None:
        """Close this, to end the workers."""
        if os.name != "posix":
            raise UserError("--hogwild needs Linux or macOS. On Windows, use WSL.")
        self.kind = f"in each of {settings.hogwild} Hogwild workers"
        self.descriptor = new_shared_file()
        self.shared = Shared(self.descriptor, learner, settings.hogwild)
        self.setup = {
            "flags": settings.flags(),
            "factory": packed(settings.factory),
            "builders": references(parts),
            "descriptor": self.descriptor,
        }
        self.inbox: SimpleQueue[tuple[Worker, Any]] = SimpleQueue()
        self.workers = [self.start_worker(index) for index in range(settings.hogwild)]
        self.deaths = [0] * settings.hogwild
        self.saved_in: Path | None = None
        self.stop, self.failed = Stop(), False
        self.patience = settings.worker * (settings.env_timeout or CLOSING)
        self.frames = self.updates = 0
        self.episodes: list[tuple[int, float]] = []
        self.returns = ProcessReturns("worker", settings.hogwild)

    def start_worker(self, index: int) -> Worker:
        return Worker(self.setup | {"index": index}, self.inbox)

    def advance(self, stretch: Stretch) -> None:
        self.shared.limit[0], self.stop = stretch.limit, stretch.stop
        while stretch.pending(self.frames):
            for worker in self.workers:
                if worker.current is None and self.shared.frames.sum() < stretch.limit:
                    worker.order({"train": asdict(stretch.schedule)})
            self.attend()
        if self.frames >= stretch.limit:
            self.halt()

    def halt(self) -> None:
        """Returns when every worker is idle."""
        self.shared.limit[0], deadline = 0, math.inf
        while any(worker.current is not None for worker in self.workers):
            if self.failed or self.stop.signal:
                self.shared.limit[0] = ENDING
                deadline = min(deadline, time.monotonic() + GRACE + 2 * FORCE)
            for worker in self.workers:
                if "train" in (worker.current or {}) and time.monotonic() > deadline:
                    worker.child.kill()
            self.attend()

    def attend(self) -> None:
        try:
            worker, message = self.inbox.get(timeout=0.5)
        except Empty:
            return
        finally:
            self.frames = int(self.shared.frames.sum())
            self.updates = int(self.shared.updates.sum())
        if message is None:
            self.replace(worker)
            return
        returns = [Return(*pair) for pair in message.get("returns", [])]
        self.episodes += [(self.frames, total) for total in returns]
        self.returns.recent[worker.index] += returns
        worker.scalars = message.get("scalars", {})
        if message.get("idle"):
            worker.next_order()
        if "error" in message and self.stop.signal and message["kind"] == "EnvError":
            say(message["error"])
        elif "error" in message and not self.failed:  # later ones must not prevent the checkpoint
            self.failed = True
            raise_if_error(message)

    def replace(self, worker: Worker) -> None:
        index = worker.index
        news = f"Hogwild worker {index} died ({worker.child.ending()})"
        self.deaths[index] += 1
        self.workers[index] = self.start_worker(index)  # also for the last checkpoint alone
        if self.saved_in is not None:
            self.workers[index].order({"load": worker_file(self.saved_in, index)})
        if worker.current is not None and "save" in worker.current:
            self.workers[index].order(worker.current)
        if self.deaths[index] > REPLACEMENTS:
            self.failed = True
            raise EnvError(f"{news}, after {REPLACEMENTS} replacements")
        say(f"{news}. Replacing it ({self.deaths[index]} of {REPLACEMENTS}).")

    def scalars(self) -> dict[str, float]:
        reports = [worker.scalars for worker in self.workers if worker.scalars]
        tags = reports[0] if reports else {}
        means = {tag: statistics.fmean(report[tag] for report in reports) for tag in tags}
        frames = {f"worker_frames/{i}": float(n) for i, n in enumerate(self.shared.frames)}
        return means | self.returns.scalars() | frames | {"worker_frames/total": self.frames}

    def order_all(self, verb: str, folder: Path) -> None:
        self.halt()
        for worker in self.workers:
            worker.order({verb: worker_file(folder, worker.index)})
        self.halt()
        self.saved_in = folder

    def state(self, folder: Path) -> dict[str, Any]:
        self.order_all("save", folder)
        return {"frames": self.shared.frames.tolist(), "updates": self.shared.updates.tolist()}

    def load_state(self, state: dict[str, Any], folder: Path) -> None:
        self.shared.frames[:], self.shared.updates[:] = state["frames"], state["updates"]
        self.order_all("load", folder)

    def close(self) -> None:
        self.shared.limit[0] = 0
        for worker in self.workers:
            worker.child.hang_up()
        for worker in self.workers:
            worker.child.close(self.patience)
        os.close(self.descriptor)


def worker_file(folder: Path, index: int) -> str:
    return str(folder.resolve() / f"checkpoint-worker{index}.npz")
