"""The child process of --realtime. It owns replay, updates all the time, and writes checkpoints."""

import importlib
import time
from pathlib import Path
from typing import Any

from ..config.settings import Settings
from ..envs.task import Task
from ..errors import RunError, UserError
from ..ipc.mailbox import Mailbox
from ..ipc.wire import Channel, error_message
from ..log import hushed
from ..protocols import Experience
from ..records.atomic import retried
from ..records.checkpoint import reading_checkpoint, save_checkpoint
from ..records.policy_file import save_policy
from ..state import as_arrays
from ..train.isolation import seeded_globally
from ..train.machine import pick_threads, using_threads
from ..train.supervisor import finite_state
from ..train.trainer import Trainer

REPORT_SECONDS = 0.025  # between two policies that it sends
LONGEST_DEBT = 200  # steps, whose updates it may make up for while the machine pauses


class BackgroundLearner:
    def __init__(self, mailbox: Mailbox, trainer: Trainer, settings: Settings, task: Task) -> None:
        self.mailbox = mailbox
        self.trainer = trainer
        self.settings = settings
        self.task = task
        self.actor = trainer.learner.whole_actor
        self.progress = 0.0
        self.reported_at = 0.0

    def run(self) -> None:
        """Returns when the parent hangs up."""
        trainer = self.trainer
        arrived = self.mailbox.arrived
        while True:
            if trainer.owed() > 0 and arrived.empty():
                trainer.learn(self.progress)
                is_due = time.monotonic() > self.reported_at + REPORT_SECONDS or not trainer.owed()
                if is_due and self.mailbox.unsent.empty():
                    self.report()
            elif (order := arrived.get()) is None:
                return
            elif "rows" in order:
                self.store(order)
            else:
                self.obey(order)

    def store(self, order: dict[str, Any]) -> None:
        trainer = self.trainer
        trainer.is_watching = order["watches"]
        trainer.store(Experience(order["rows"], order["envs"]))
        if order["earns"]:
            trainer.earn()
        trainer.steps = min(trainer.steps, trainer.updates / trainer.rate + LONGEST_DEBT)
        self.progress = order["progress"]

    def obey(self, order: dict[str, Any]) -> None:
        trainer = self.trainer
        learner = self.trainer.learner
        if "start" in order:
            learner.load_state_dict(order["start"])
        elif "load" in order:
            with reading_checkpoint(Path(order["load"])) as state:
                learner.load_state_dict(state["learner"])
                trainer.load_state(state["loop"]["trainer"])
        else:
            folder = Path(order["save"])
            state = order["state"]
            state["learner"] = finite_state(learner)
            state["loop"]["trainer"] = trainer.state()
            retried(lambda: save_checkpoint(folder / "checkpoint.npz", state))
            path = folder / "policy.pt"
            frame = state["loop"]["frames"]
            retried(lambda: save_policy(path, self.actor, self.settings, self.task, frame=frame))
        self.report(done=True)

    def report(self, done: bool = False) -> None:
        """An order other than rows is answered with `done`."""
        self.mailbox.send({
            "weights": as_arrays(self.actor.state_dict()),
            "updates": self.trainer.updates,
            "scalars": self.trainer.scalars(),
            "allowed": self.trainer.allowed,
            "done": done,
        })  # fmt: skip
        self.reported_at = time.monotonic()


def learn_in_background(channel: Channel) -> None:
    setup = channel.receive()
    settings = Settings(**setup["flags"], settled=True)
    task = Task.from_json(setup["task"])
    builders = importlib.import_module(setup["builders"])
    mailbox = Mailbox(channel)
    try:
        with hushed(True), using_threads(pick_threads(settings)), seeded_globally(settings.seed):
            learner = builders.build_learner(settings, task, 0)
            trainer = builders.build_trainer(settings, task, learner, 0)
            BackgroundLearner(mailbox, trainer, settings, task).run()
    except (UserError, RunError) as error:
        mailbox.send(error_message(error))
    finally:
        mailbox.close()
