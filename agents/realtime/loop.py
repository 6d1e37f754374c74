"""The acting side of --realtime: the default loop, with a trainer that is in another process."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from ..config.settings import Settings
from ..envs.task import Task
from ..errors import RunError
from ..ipc.child import Child
from ..ipc.mailbox import Mailbox
from ..ipc.modules import importable_name
from ..ipc.wire import raise_if_error
from ..protocols import Experience
from ..sac import SAC
from ..state import as_arrays
from ..train.builders import Builders
from ..train.machine import pick_threads
from ..train.rollout import Rollout
from ..train.supervisor import Supervisor
from ..train.sync import SyncLoop
from ..tuned.tape import Tape
from .learner import learn_in_background
from .waits import Waits


class DistantTrainer:
    """Stands in for the child's `Trainer`, and keeps the actor of `learner` up to date."""

    cycle = ()  # no update runs here

    def __init__(self, settings: Settings, task: Task, learner: SAC, builders: Builders) -> None:
        self.weights = as_arrays(learner.whole_actor.state_dict())  # views of the live ones
        self.child = Child(learn_in_background, pick_threads(settings))
        self.mailbox = Mailbox(self.child.channel)
        self.updates = 0
        self.latest: dict[str, float] = {}
        self.progress = 0.0
        self.has_earned = False
        self.is_watching = False
        self.allowed: np.ndarray | None = None
        self.unanswered = 0  # orders
        self.failure: dict[str, str] = {}
        name = importable_name(builders.__name__)
        self.mailbox.send({"flags": settings.flags(), "task": task.to_json(), "builders": name})
        self.order({"start": as_arrays(learner.state_dict())})

    def earn(self) -> None:
        self.has_earned = True

    def store(self, rows: Experience) -> None:
        rest = {"earns": self.has_earned, "watches": self.is_watching, "progress": self.progress}
        self.mailbox.send({"rows": rows.columns, "envs": rows.envs} | rest)
        self.has_earned = False

    def order(self, order: dict[str, Any]) -> None:
        self.mailbox.send(order)
        self.unanswered += 1

    def read(self, waits: bool = False) -> None:
        """Takes over the newest policy. If it `waits`, all orders have been carried out by then."""
        arrived = self.mailbox.arrived
        newest = None
        while not self.failure and (not arrived.empty() or (waits and self.unanswered)):
            message = arrived.get()
            if message is None:
                ending = self.child.ending()
                self.failure = {"error": f"the learner's process died ({ending})", "kind": ""}
            elif "error" in message:
                self.failure = message
            else:
                newest = message
                self.unanswered -= int(message["done"])
        raise_if_error(self.failure)
        if newest is not None:
            self.updates = newest["updates"]
            self.latest = newest["scalars"]
            self.allowed = newest["allowed"]
            for name, live in self.weights.items():
                if isinstance(live, np.ndarray):
                    np.copyto(live, newest["weights"][name])

    def scalars(self) -> dict[str, float]:
        return self.latest

    def state(self) -> None:
        """The child adds its own."""

    def load_state(self, state: object) -> None:
        """The child reads its own."""

    def close(self) -> None:
        self.mailbox.close()
        self.child.close()


class RealtimeLoop(SyncLoop):
    trainer: Any

    def __init__(self, rollout: Rollout, trainer: DistantTrainer, settings: Settings) -> None:
        starts = settings.learning_starts, not settings.init_from
        super().__init__(rollout, trainer, *starts, settings.has_own_parts)  # type: ignore[arg-type]
        self.collector.replays = False  # a machine does not repeat itself
        self.waits = Waits()
        self.logged = (0, 0)  # frames and updates

    def get_ready(self) -> None:
        """Does now what would hold up a step later."""
        task = self.collector.task
        rollout = self.rollout
        rollout.act(
            np.tile(task.observation(task.observation_space.sample()), (self.collector.count, 1))
        )
        if rollout.memory is not None:
            rollout.memory.reset()
        if isinstance(rollout.stateless_act, Tape):
            rollout.stateless_act.checks_again = False
        self.trainer.read(waits=True)
        gc.collect()
        gc.freeze()  # a collection that looks at all of torch's objects takes 50 ms

    def step(self, progress: float) -> None:
        collector = self.collector
        trainer = self.trainer
        collector.ready()
        with self.waits.counting():
            trainer.read()
            actions = self.decide()
        collector.send(actions)
        steps = collector.receive()
        with self.waits.counting(ends_step=True):
            trainer.progress = progress
            trainer.store(self.rollout.rows_of(steps))
            self.end_step()

    def scalars(self) -> dict[str, float]:
        frames, updates = self.logged
        self.logged = (self.frames, self.updates)
        rate = (self.updates - updates) / max(self.frames - frames, 1)
        return super().scalars() | self.waits.scalars() | {"realtime/updates_per_frame": rate}

    def load_state(self, state: dict[str, Any], folder: Path | None = None) -> None:
        assert folder is not None
        self.trainer.order({"load": str(folder.resolve() / "checkpoint.npz")})
        self.trainer.read(waits=True)
        super().load_state(state)
        self.logged = (self.frames, self.updates)

    def close(self) -> None:
        gc.unfreeze()
        self.trainer.close()


class RealtimeSupervisor(Supervisor):
    """Leaves it to the child to complete each checkpoint, and to write it."""

    loop: RealtimeLoop

    @contextmanager
    def running(self, folder: Path) -> Iterator[None]:
        with super().running(folder):
            yield
            self.loop.trainer.read(waits=True)

    def wind_up(self, error: RunError) -> str:
        message = super().wind_up(error)
        if not self.loop.trainer.failure:
            self.loop.trainer.read(waits=True)
        return message

    def learner_state(self) -> dict[str, Any]:
        return {}

    def write(self, state: dict[str, Any]) -> None:
        self.loop.trainer.read()
        self.loop.trainer.order({"save": str(self.folder.resolve()), "state": state})
        self.status.saved = self.loop.frames

    def evaluate(self) -> None:
        self.loop.trainer.read(waits=True)  # it may be writing policy.pt
        super().evaluate()
