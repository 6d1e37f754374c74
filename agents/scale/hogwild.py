"""In Hogwild, several processes update one learner in shared memory, without locks.

This process only watches. The workers pause while it evaluates or writes a checkpoint, so that a
score belongs to its frame. Each worker checkpoints its own replay and envs, in a file of its own.
It writes that under a second name, which takes the first's place once the main checkpoint has the
same `generation`. So a kill at any moment leaves one whole generation.
"""

import math
import os
import secrets
import statistics
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from ..collect.tally import Return
from ..config.settings import Settings
from ..errors import EnvError, UserError
from ..ipc.child import Child, packed
from ..ipc.modules import importable_name
from ..ipc.stop import Stop
from ..ipc.watchdog import CLOSING, FORCE, GRACE
from ..ipc.wire import raise_if_error
from ..log import warn
from ..records.atomic import move
from ..records.checkpoint import reading_checkpoint
from ..sac import SAC
from ..train.builders import Builders
from ..train.sync import Stretch
from .hogwild_worker import ENDING, Shared, new_shared_file, work
from .processes import ProcessReturns

REPLACEMENTS = 3  # per worker
NEXT = "next.npz"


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
    def __init__(self, settings: Settings, learner: SAC, builders: Builders) -> None:
        """The caller must close the loop, which ends the workers."""
        if os.name != "posix":
            raise UserError("--hogwild needs Linux or macOS. On Windows, use WSL.")
        self.kind = f"in each of {settings.hogwild} Hogwild workers"
        self.descriptor = new_shared_file()
        self.shared = Shared(self.descriptor, learner, settings.hogwild)
        self.setup = {
            "flags": settings.flags(),
            "factory": packed(settings.factory),
            "builders": importable_name(builders.__name__),
            "descriptor": self.descriptor,
        }
        self.inbox: SimpleQueue[tuple[Worker, Any]] = SimpleQueue()
        self.workers = [self.start_worker(index) for index in range(settings.hogwild)]
        self.deaths = [0] * settings.hogwild
        self.saved: list[Path] = []  # each worker's file of the current generation
        self.stop = Stop()
        self.failed = False
        self.patience = settings.worker * (settings.env_timeout or CLOSING)
        self.frames = self.updates = 0
        self.episodes: list[tuple[int, float]] = []
        self.returns = ProcessReturns("worker", settings.hogwild)

    def start_worker(self, index: int) -> Worker:
        return Worker(self.setup | {"index": index}, self.inbox)

    def advance(self, stretch: Stretch) -> None:
        self.shared.limit[0] = stretch.limit
        self.stop = stretch.stop
        while stretch.pending(self.frames):
            for worker in self.workers:
                if worker.current is None and self.shared.frames.sum() < stretch.limit:
                    worker.order({"train": asdict(stretch.schedule)})
            self.attend()
        if self.frames >= stretch.limit:
            self.halt()

    def halt(self) -> None:
        """Pauses the workers, and returns when all of them are idle."""
        self.shared.limit[0] = 0
        deadline = math.inf
        while any(worker.current is not None for worker in self.workers):
            if self.failed or self.stop.signal:
                self.shared.limit[0] = ENDING
                deadline = min(deadline, time.monotonic() + GRACE + 2 * FORCE)
            for worker in self.workers:
                is_training = worker.current is not None and "train" in worker.current
                if is_training and time.monotonic() > deadline:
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
        if "error" not in message:
            return
        is_env_error = message["kind"] == "EnvError"
        if is_env_error and self.stop.signal:
            warn(message["error"])
            return
        if is_env_error and self.failed:
            return  # further envs that fail must not prevent the checkpoint
        self.failed = True
        raise_if_error(message)

    def replace(self, worker: Worker) -> None:
        index = worker.index
        news = f"Hogwild worker {index} died ({worker.child.ending()})"
        self.deaths[index] += 1
        self.workers[index] = self.start_worker(index)  # the last checkpoint needs one, too
        if self.saved and self.saved[index].exists():
            self.workers[index].order({"load": str(self.saved[index])})
        if worker.current is not None and "save" in worker.current:
            self.workers[index].order(worker.current)
        if self.deaths[index] > REPLACEMENTS:
            self.failed = True
            raise EnvError(f"{news}, after {REPLACEMENTS} replacements")
        warn(f"{news}. Replacing it ({self.deaths[index]} of {REPLACEMENTS}).")

    def scalars(self) -> dict[str, float]:
        reports = [worker.scalars for worker in self.workers if worker.scalars]
        means = {}
        if reports:
            for tag in reports[0]:
                means[tag] = statistics.fmean(report[tag] for report in reports)
        frames = {f"worker_frames/{i}": float(n) for i, n in enumerate(self.shared.frames)}
        frames["worker_frames/total"] = sum(frames.values())
        return means | self.returns.scalars() | frames

    def order_all(self, verb: str, files: list[Path], **more: str) -> None:
        self.halt()
        for worker, file in zip(self.workers, files, strict=True):
            worker.order({verb: str(file)} | more)
        self.halt()

    def files(self, folder: Path, ending: str = "npz") -> list[Path]:
        return [folder.resolve() / f"checkpoint-worker{w.index}.{ending}" for w in self.workers]

    def state(self, folder: Path) -> dict[str, Any]:
        for file, place in zip(self.saved, self.files(folder), strict=False):
            if file.name != place.name:  # the previous run was killed before `settle`
                move(place.with_name(file.name), place)
        self.saved = self.files(folder)[: len(self.saved)]
        generation = secrets.token_hex(8)
        self.order_all("save", self.files(folder, NEXT), generation=generation)
        counts = {"frames": self.shared.frames.tolist(), "updates": self.shared.updates.tolist()}
        return counts | {"generation": generation}

    def settle(self, folder: Path) -> None:
        """Moves the workers' new files into place. Call it once the main checkpoint is written."""
        self.saved = self.files(folder)
        for file, place in zip(self.files(folder, NEXT), self.saved, strict=True):
            move(file, place)

    def load_state(self, state: dict[str, Any], folder: Path) -> None:
        self.shared.frames[:] = state["frames"]
        self.shared.updates[:] = state["updates"]
        wanted = state["generation"]
        for place, later in zip(self.files(folder), self.files(folder, NEXT), strict=True):
            with suppress(UserError):
                if later.exists() and generation_of(later) == wanted:
                    place = later
            if generation_of(place) != wanted:
                raise ValueError(f"{place.name} is of another generation")
            self.saved.append(place)
        self.order_all("load", self.saved)

    def close(self) -> None:
        self.shared.limit[0] = 0
        for worker in self.workers:
            worker.child.hang_up()
        for worker in self.workers:
            worker.child.close(self.patience)
        os.close(self.descriptor)


def generation_of(file: Path) -> str | None:
    with reading_checkpoint(file, arrays=False) as state:
        return state["generation"]
