"""Runs Ape-X on Ray (arXiv 1803.00933): many actors collect, and one learner owns the replay.

The learner asks for chunks, and no actor is ever asked for more than two at a time. That bounds
the queues, and makes the actors wait when the learner is behind.
"""

import math
import time
from collections import deque
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from ..config.settings import Settings
from ..errors import ContactLost, EnvError, RunError, UserError
from ..ipc.modules import importable_name
from ..ipc.watchdog import CLOSING
from ..log import warn
from ..protocols import Experience
from ..state import as_arrays
from ..train.builders import Builders
from ..train.sync import Stretch
from ..train.trainer import Trainer
from .apex_actor import Actor, Chunk, exploration_rate
from .processes import ProcessReturns

CHUNK_FRAMES = 50
CHUNKS_AHEAD = 2
RESTARTS = 3  # allowed in a row for an actor that delivers nothing in between
STARTING_SECONDS = 30
SILENCE_SECONDS = 600
FREE_SECONDS = 0.02  # of learning between two looks at the actors, when no ratio is held


@dataclass
class ActorSlot:
    """Holds one of Ape-X's exploration rates, and the actor that currently uses it."""

    index: int
    handle: Any = None
    asked: deque[Any] = field(default_factory=deque)  # chunks on their way
    stale_frames: float = float("inf")  # frames requested since it last got weights
    failures: int = 0
    lag: int = 0
    has_delivered: bool = False


class ApexLoop:
    def __init__(self, ray: Any, settings: Settings, trainer: Trainer, builders: Builders) -> None:
        """The caller must close the loop, which ends the actors."""
        self.ray = ray
        self.settings = settings
        self.trainer = trainer
        self.builders = importable_name(builders.__name__)
        self.count = int(settings.actors)
        self.kind = f"in each of {self.count} Ray actors"
        self.slots = [ActorSlot(index) for index in range(self.count)]
        self.steps = max(1, min(CHUNK_FRAMES, settings.actor_refresh) // settings.worker)
        self.frames = 0
        self.asked_frames = 0
        self.serial = 0
        self.turn = 0
        self.arrived: deque[Experience] = deque()  # transitions not yet stored, by step
        self.weights: tuple[int, Any] = (-1, None)
        self.episodes: list[tuple[int, float]] = []
        self.returns = ProcessReturns("actor", self.count)
        self.room_is_checked_at = time.monotonic() + STARTING_SECONDS

    @property
    def updates(self) -> int:
        return self.trainer.updates

    def advance(self, stretch: Stretch) -> None:
        settings = self.settings
        trainer = self.trainer
        heard = time.monotonic()
        while stretch.pending(self.frames):
            warm = self.frames >= settings.learning_starts and len(trainer.replay) > 0
            if self.arrived:
                trainer.store(self.arrived.popleft())
                self.frames += settings.worker
                if warm and settings.hold_ratio:
                    trainer.steps += 1 / self.count
                    for _ in range(trainer.owed()):
                        trainer.learn(stretch.schedule.fraction(self.frames))
                heard = time.monotonic()
            elif time.monotonic() - heard > SILENCE_SECONDS:
                raise ContactLost(
                    f"no actor has answered for {SILENCE_SECONDS} s (see `ray status`)"
                )
            elif warm and not settings.hold_ratio:
                deadline = time.monotonic() + FREE_SECONDS
                while time.monotonic() < deadline:
                    trainer.learn(stretch.schedule.fraction(self.frames))
                trainer.steps = trainer.updates / trainer.rate  # nothing is owed
                self.gather(self.count, timeout=0)
            else:
                self.gather(1, timeout=0.2)

    def gather(self, most: int, timeout: float) -> None:
        """Takes in up to `most` finished chunks, from the actors in turn."""
        for slot in self.slots:
            self.ask(slot)
        if time.monotonic() > self.room_is_checked_at:
            self.check_room()
        slots = self.slots[self.turn :] + self.slots[: self.turn]
        oldest = {slot.asked[0]: slot for slot in slots}
        ready, _ = self.ray.wait(list(oldest), num_returns=most, timeout=timeout)
        for reference in ready:
            slot = oldest[reference]
            self.turn = (slot.index + 1) % self.count
            try:
                self.take(slot, self.ray.get(slot.asked.popleft()))
            except self.ray.exceptions.RayTaskError as error:
                if not isinstance(error.cause, RunError | UserError):
                    raise
                raise EnvError(f"in actor {slot.index}, {error.cause}") from None
            except self.ray.exceptions.RayError as error:
                self.restart(slot, error)
            self.ask(slot)

    def check_room(self) -> None:
        self.room_is_checked_at = math.inf
        waiting = len([slot for slot in self.slots if not slot.has_delivered])
        if waiting and self.ray.available_resources().get("CPU", 0) < self.settings.actor_cpus:
            warn(
                f"{waiting} of {self.count} actors have not begun, and Ray has no CPU free. Add a "
                "node, or lower --actors or --actor_cpus."
            )

    def ask(self, slot: ActorSlot) -> None:
        settings = self.settings
        if slot.handle is None:
            remote = self.ray.remote(num_cpus=settings.actor_cpus, scheduling_strategy="SPREAD")
            slot.handle = remote(Actor).remote(
                self.builders, replace(settings, device="cpu"), self.serial
            )
            self.serial += 1
        while len(slot.asked) < CHUNKS_AHEAD:
            weights = None
            if slot.stale_frames >= settings.actor_refresh:
                weights = self.latest_weights()
                slot.stale_frames = 0
            share = exploration_rate(slot.index, self.count)
            if self.asked_frames < settings.learning_starts and not settings.init_from:
                share = 1
            slot.asked.append(slot.handle.collect.remote(self.steps, share, weights))
            slot.stale_frames += self.steps * settings.worker
            self.asked_frames += self.steps * settings.worker

    def latest_weights(self) -> Any:
        if self.weights[0] != self.updates:
            arrays = as_arrays(self.trainer.learner.whole_actor.state_dict())
            self.weights = (self.updates, self.ray.put((self.updates, arrays)))
        return self.weights[1]

    def take(self, slot: ActorSlot, chunk: Chunk) -> None:
        envs = chunk.envs + slot.index * self.settings.worker
        for start, end in pairwise(accumulate(chunk.row_counts, initial=0)):
            self.arrived.append(Experience([c[start:end] for c in chunk.columns], envs[start:end]))
        self.episodes += [(self.frames, total) for total in chunk.returns]
        self.returns.recent[slot.index] += chunk.returns
        slot.has_delivered = True
        slot.failures = 0
        slot.lag = self.updates - chunk.version

    def restart(self, slot: ActorSlot, error: Exception) -> None:
        news = f"Actor {slot.index} was lost ({type(error).__name__})"
        slot.failures += 1
        if slot.failures > RESTARTS:
            raise EnvError(f"{news}, {slot.failures} times in a row.\n{error}")
        warn(f"{news}. Restarting it, at frame {self.frames}.")
        self.ray.kill(slot.handle)
        slot.handle = None
        slot.stale_frames = float("inf")
        slot.asked.clear()

    def scalars(self) -> dict[str, float]:
        scalars = self.trainer.scalars() | self.returns.scalars()
        for slot in self.slots:
            scalars[f"actor_exploration/{slot.index}"] = exploration_rate(slot.index, self.count)
            scalars[f"actor_lag_updates/{slot.index}"] = slot.lag
        return scalars

    def state(self, folder: Path) -> dict[str, Any]:
        return {"trainer": self.trainer.state(), "frames": self.frames, "serial": self.serial}

    def load_state(self, state: dict[str, Any], folder: Path) -> None:
        self.trainer.load_state(state["trainer"])
        self.frames = self.asked_frames = state["frames"]
        self.serial = state["serial"] + self.count  # past those started after the checkpoint

    def close(self) -> None:
        handles = [slot.handle for slot in self.slots if slot.handle is not None]
        begun = [slot.handle for slot in self.slots if slot.handle and slot.has_delivered]
        closes = [handle.close.remote() for handle in begun]
        patience = self.settings.env_timeout
        if closes:
            self.ray.wait(closes, num_returns=len(closes), timeout=patience or CLOSING)
        for handle in handles:
            self.ray.kill(handle)
