"""The default loop: act -> send actions -> learn -> receive -> store.

The order is the same wherever the envs run. So stepping overlaps learning, and the weights do not
depend on the collector.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import EnvError
from ..ipc.stop import Stop
from ..log import warn
from ..tuned.tape import undisturbed
from .rollout import Rollout
from .trainer import Trainer


@dataclass
class Schedule:
    total: int
    by_episodes: float = 0.0  # the fraction of -ep that is done; whichever is further counts

    def fraction(self, frames: int) -> float:
        return 1.0 if frames >= self.total else max(frames / self.total, self.by_episodes)


class Stretch(NamedTuple):
    until: int  # the frame at which to hand control back
    limit: int  # the frame up to which other processes may run on meanwhile
    schedule: Schedule
    stop: Stop
    one_episode: bool = False  # also hand control back as soon as an episode ends

    def pending(self, frames: int, episodes: int = 0) -> bool:
        return frames < self.until and not self.stop.signal and not (self.one_episode and episodes)


class SyncLoop:
    def __init__(
        self,
        rollout: Rollout,
        trainer: Trainer,
        learning_starts: int,
        random_start: bool = True,
        users_parts: bool = True,
    ) -> None:
        """With `users_parts`, a part may change others between updates, which must be watched."""
        self.rollout = rollout
        self.trainer = trainer
        self.collector = rollout.collector
        self.learning_starts = learning_starts
        self.random_start = random_start
        self.kind = self.collector.groups[0].kind
        self.frames = 0
        self.users_parts = users_parts
        self.episodes: list[tuple[int, float]] = []
        self.unanswered: np.ndarray | None = None  # actions of a step that has not come back

    @property
    def updates(self) -> int:
        return self.trainer.updates

    @property
    def holds_env(self) -> bool:
        """Whether evaluation would have to take the env from the middle of an episode."""
        return self.collector.lazy and not self.collector.due

    def advance(self, stretch: Stretch) -> None:
        tapes = () if self.users_parts else (self.rollout.stateless_act, *self.trainer.cycle)
        try:
            with undisturbed(*tapes):
                while stretch.pending(self.frames, len(self.episodes)):
                    self.step(stretch.schedule.fraction(self.frames))
            self.collector.settle()
        except EnvError:
            self.trainer.read()  # on a GPU, the learner may have diverged first, unnoticed
            raise
        self.take_episodes()

    def decide(self) -> np.ndarray:
        """Returns the actions of the next step, which are chosen only once."""
        if self.unanswered is None:
            warm = self.frames >= self.learning_starts
            is_random = self.random_start and not warm
            self.unanswered = self.rollout.choose(random_share=1.0 if is_random else 0.0)
            if warm:
                self.trainer.earn()
        return self.unanswered

    def step(self, progress: float) -> None:
        collector = self.collector
        trainer = self.trainer
        collector.send(self.decide())
        self.is_stored = False
        for left in range(trainer.owed(), 0, -1):
            trainer.learn(progress, self.meanwhile if left == 1 else None)
        if not self.is_stored:
            trainer.store(self.rollout.receive())
        self.end_step()

    def end_step(self) -> None:
        self.unanswered = None
        self.frames += self.collector.count
        if self.collector.finished:
            self.take_episodes()

    def cut_episodes(self) -> None:
        """Ends every env's episode where it is, without a step."""
        collector = self.collector
        self.unanswered = None
        if not collector.due:
            rows = self.rollout.last_rows(collector.observations)
            if len(rows):
                self.trainer.store(rows)
            collector.restart([episode + 1 for episode in collector.episodes])

    def take_episodes(self) -> None:
        self.episodes += [(self.frames, total) for total in self.collector.finished]
        self.collector.finished.clear()

    def meanwhile(self) -> None:
        """Steps the envs on this thread, while others finish the step's last update."""
        self.rollout.step_ahead()
        if self.trainer.stores_any_time and not isinstance(self.rollout.ahead, Exception):
            self.trainer.store(self.rollout.receive())
            self.is_stored = True

    def scalars(self) -> dict[str, float]:
        return self.trainer.scalars()

    def state(self, folder: Path | None = None) -> dict[str, Any]:
        parts = {"rollout": self.rollout.state(), "trainer": self.trainer.state()}
        return parts | {"frames": self.frames, "unanswered": self.unanswered}

    def load_state(self, state: dict[str, Any], folder: Path | None = None) -> None:
        self.frames = state["frames"]
        self.unanswered = state["unanswered"]
        self.trainer.load_state(state["trainer"])
        last_rows = self.rollout.load_state(state["rollout"])
        if last_rows is not None:
            replays = self.collector.replays
            why = "did not replay to the same state" if replays else "cannot be replayed"
            warn(
                f"{self.collector.task.name} {why}, so it starts new episodes. The run goes on, "
                "but not exactly as an unbroken one would."
            )
            self.trainer.store(last_rows)
            self.unanswered = None
