"""The learning half of training: replay -> learner -> priorities, at a set rate per env step."""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any, Protocol, runtime_checkable

import numpy as np
import torch
from torch.optim.lr_scheduler import LRScheduler

from ..errors import Diverged, UserError
from ..protocols import Batch, Experience, Rows, Statistic
from ..refinements.extras import logged_in
from ..sac import SAC, Update
from ..state import load_schedules, optimizers_in, schedules_of
from ..tuned.adam import make_recordable
from ..tuned.recording import global_generators
from ..tuned.tape import Tape
from .diagnosis import in_env_units
from .isolation import restore

TAGS = {
    "critic_loss": "loss/critic",
    "actor_loss": "loss/actor",
    "temperature": "policy/temperature",
    "entropy": "policy/entropy",
    "q": "policy/Q",
}
Hook = Callable[[SAC, int], object]  # takes the learner, and the number of updates so far
PLACES = [(Update._fields.index(name), tag) for name, tag in TAGS.items()]


class Replay(Protocol):
    def __len__(self) -> int: ...

    def add(self, *transition: Any) -> None:
        """Stores one transition. A buffer with `extend(*columns)` gets a step's all at once."""

    def sample(self, batch_size: int, progress: float) -> tuple[np.ndarray, ...]:
        """Returns the fields of a `Batch`, and then the transitions' indices."""

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None: ...

    def state(self) -> dict[str, Any]: ...

    def load_state(self, state: dict[str, Any]) -> None: ...


@runtime_checkable
class Resumable(Protocol):
    """An observer that knows something which is not among the learner's weights."""

    def state(self) -> Any: ...

    def load_state(self, state: Any) -> None: ...


def takes_columns(kind: type) -> bool:
    """Says whether a class of buffer has `extend`, and no subclass has changed `add` alone."""
    for base in kind.__mro__:
        defined = vars(base).keys() & {"add", "extend"}
        if defined:
            return "extend" in defined
    return False


def make_optimizers_recordable(learner: SAC) -> None:
    for optimizer in optimizers_in(learner.parts()):
        make_recordable(optimizer)


def compiled(learner: SAC, threads: int = 1) -> Callable[..., Update]:
    """Returns `learner.update` as a compiled update, for a loop of your own."""

    def update(with_actor: bool, *rows: torch.Tensor) -> Update:
        before = learner.batches_stand_in
        learner.batches_stand_in = False  # statistics are Python, which a recording leaves out
        try:
            return learner.update(Batch(*rows), with_actor)
        finally:
            learner.batches_stand_in = before

    if not learner.temperature.log_value.is_cpu:
        return learner.update
    tapes = [Tape(partial(update, with_actor), learner, threads) for with_actor in (False, True)]
    make_optimizers_recordable(learner)

    def call(batch: Rows, with_actor: bool = True) -> Update:
        if learner.statistics and learner.batches_stand_in:
            learner.see(learner.as_tensors(batch))
        fields: Any = map(np.asarray, batch[:6])
        results = tapes[bool(with_actor)](*fields)
        return Update._make(x if x is None else torch.as_tensor(x).clone() for x in results)

    return call


class Trainer:
    def __init__(
        self,
        learner: SAC,
        cycle: Sequence[Callable[..., Update]],
        replay: Replay,
        batch_size: int,
        rate: float,
        decay: Callable[[float], None] | None = None,
        schedulers: Sequence[LRScheduler] = (),
        observers: Sequence[Statistic] = (),
        hooks: Sequence[Hook] = (),
    ) -> None:
        """`cycle` holds `learner.update` on arrays: with the actor, and then any without it.

        `rate` is the updates per step of all envs. `decay` sets the learning rates from the
        fraction of the run that is done, and `schedulers` step after each update. The learner's
        statistics and the `observers` are shown each transition that is stored. A checkpoint keeps
        their states by name. The `hooks` are called after each update.
        """
        self.learner = learner
        self.cycle = list(cycle)
        self.replay = replay
        self.batch_size = batch_size
        self.rate = rate
        if decay and schedulers:
            raise UserError("--lr_decay would undo what build_schedulers does. Leave one out.")
        self.decay = decay
        self.schedulers = schedulers
        self.hooks = hooks
        self.observers: dict[str, Statistic] = {}
        for statistic in learner.statistics:
            name = type(statistic).__name__
            while name in self.observers:
                name += "'"
            self.observers[name] = statistic
        resumable = [observer for observer in observers if isinstance(observer, Resumable)]
        others = [observer for observer in observers if observer not in resumable]
        self.observers |= {f"own{i}": observer for i, observer in enumerate([*resumable, *others])}
        learner.batches_stand_in = False
        self.steps = 0.0  # env steps that have earned updates
        self.updates = 0
        self.latest: dict[str, Any] = {}  # what is on a GPU stays there until it is logged
        self.td_errors: Any = None  # of the latest batch
        self.demonstrations: str | None = None  # their digest
        self.stores_any_time = False  # no priority or statistic ties storing to the updates
        self.is_watching = False  # another controller has chosen the actions that it now stores
        self.allowed: np.ndarray | None = None  # the lowest and highest actions: see apprentice.py
        self.reads_errors = True  # replay needs them on the host
        self.takes_columns = cache(takes_columns)

    def show(self, rows: Experience) -> None:
        for observer in self.observers.values():
            observer.see(rows)

    def store(self, rows: Experience) -> None:
        if not len(rows):
            return
        self.show(rows)
        if self.takes_columns(type(self.replay)):
            self.replay.extend(*rows.columns)  # type: ignore[attr-defined]
        else:
            for row in rows:
                self.replay.add(*row)

    def earn(self) -> None:
        """Counts a step of all envs towards the updates, once there is something to learn from."""
        if len(self.replay):
            self.steps += 1

    def owed(self) -> int:
        return int(self.steps * self.rate + 1e-9) - self.updates

    def learn(self, progress: float, meanwhile: Callable[[], None] | None = None) -> None:
        """`meanwhile` is work that can be done ahead, if the update leaves this thread free."""
        if self.decay is not None:
            self.decay(progress)
        *batch, indices = self.replay.sample(self.batch_size, progress)
        call = self.cycle[self.updates % len(self.cycle)]
        update = call(*batch, meanwhile=meanwhile) if isinstance(call, Tape) else call(*batch)
        self.latest |= {tag: update[place] for place, tag in PLACES if update[place] is not None}
        errors: Any = update.td_errors
        self.td_errors = errors
        if self.reads_errors:
            self.read()
            errors = np.asarray(errors)
        self.replay.update_priorities(indices, errors)
        self.updates += 1
        for scheduler in self.schedulers:
            scheduler.step()
        for hook in self.hooks:
            hook(self.learner, self.updates)

    def read(self) -> dict[str, float]:
        for tag in list(self.latest):
            value = self.latest[tag]
            if getattr(value, "ndim", 0):  # one for each kind of mixed actions
                value, self.latest[f"{tag}_discrete"] = value.tolist()
            self.latest[tag] = float(value)
        if not math.isfinite(sum(self.latest.values())):
            raise Diverged("a loss became non-finite")
        return self.latest

    def scalars(self) -> dict[str, float]:
        """Returns what is logged. Q and the TD error are in the env's own units."""
        scalars = self.read() | logged_in(self.learner.parts().values())
        if self.td_errors is None:
            scalars.pop("policy/Q", None)
            return scalars
        device = self.learner.temperature.log_value.device
        scaled = torch.tensor([scalars["policy/Q"], self.td_errors.mean().item(), 0], device=device)
        q, error, zero = in_env_units(self.learner, scaled).tolist()
        return scalars | {"policy/Q": q, "loss/td_error": error - zero}

    def resumable(self) -> dict[str, Resumable]:
        return {name: one for name, one in self.observers.items() if isinstance(one, Resumable)}

    def state(self) -> dict[str, Any]:
        assert self.learner.generator is not None
        return {
            "replay": self.replay.state(),
            "generator": self.learner.generator.get_state().numpy(),
            "global generator": torch.get_rng_state().numpy(),
            "gpu generators": [own.get_state().numpy() for own in global_generators()[1:]],
            "steps": self.steps,
            "updates": self.updates,
            "latest": self.read(),
            "demonstrations": self.demonstrations,
            "schedules": schedules_of(self.learner.parts()),
            "observers": {name: observer.state() for name, observer in self.resumable().items()},
        }

    def load_state(self, state: dict[str, Any]) -> None:
        assert self.learner.generator is not None
        if state["demonstrations"] != self.demonstrations:
            raise UserError(
                "The demonstrations are not those that the run began with. Name those with "
                "--demos, or start a new run with --init_from."
            )
        self.replay.load_state(state["replay"])
        restore(self.learner.generator, state["generator"])
        if state["global generator"] is not None:
            restore(torch.default_generator, state["global generator"])
        stored = state["gpu generators"]
        for generator, own_state in zip(global_generators()[1:], stored, strict=False):
            restore(generator, own_state)
        self.steps = state["steps"]
        self.updates = state["updates"]
        self.latest = state["latest"]
        load_schedules(self.learner.parts(), state["schedules"])
        for name, observer in self.resumable().items():
            if name in state["observers"]:
                observer.load_state(state["observers"][name])
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Detected call of `lr_scheduler.step")
            if self.schedulers:  # they may hold any object, so they are stepped again, not stored
                for _ in range(self.updates):
                    for scheduler in self.schedulers:
                        scheduler.step()
