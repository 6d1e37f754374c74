"""The acting half of training: policy -> envs -> n-step windows -> transitions for replay."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch

from ..collect.collector import Collector, Steps
from ..log import warn
from ..protocols import Experience
from ..refinements.held_noise import HeldNoise
from ..refinements.remembering import Remembering
from .isolation import restore

PATIENCE = 1000


class Window(Protocol):
    """Turns one env's steps into transitions, as `buffers.NStep` does."""

    @property
    def push(self) -> Callable[..., Sequence[Any]]: ...

    def flush(self, last_observation: np.ndarray, terminated: bool) -> Sequence[Any]: ...

    def state(self) -> Any: ...

    def load_state(self, state: Any) -> None: ...


class Windows(Protocol):
    """Does that for all envs at once, as `buffers.VectorNStep` does."""

    def push(self, steps: Steps) -> tuple[Sequence[np.ndarray], np.ndarray]: ...

    def state(self) -> list[Any]: ...

    def load_state(self, state: list[Any]) -> None: ...


class EachEnv:
    """Makes `Windows` from one `Window` for each env, such as those of --her or a user's own."""

    def __init__(self, windows: Sequence[Any]) -> None:
        self.windows = windows

    def push(self, steps: Steps) -> tuple[Sequence[np.ndarray], np.ndarray]:
        rows = list[Any]()
        envs = list[int]()
        for env, window in enumerate(self.windows):
            seen, action, reward, following, *flags = (column[env] for column in steps[:7])
            terminated, truncated, valid = map(bool, flags)
            if valid:
                rows += window.push(seen, action, float(reward), following, terminated, truncated)
            elif truncated:
                rows += window.flush(following, False)
            if "hindsight" in steps.info and np.ndim(steps.info["hindsight"][env]):
                rows += window.relabel({key: column[env] for key, column in steps.info.items()})
            envs += [env] * (len(rows) - len(envs))
        return Experience.of(rows).columns, np.array(envs, int)

    def state(self) -> list[Any]:
        return [window.state() for window in self.windows]

    def load_state(self, state: list[Any]) -> None:
        for window, stored in zip(self.windows, state, strict=True):
            window.load_state(stored)


class Rollout:
    def __init__(
        self,
        collector: Collector,
        windows: Windows | Sequence[Window],
        act: Callable[[np.ndarray], np.ndarray],
        generator: torch.Generator,
        rng: np.random.Generator,
        held: HeldNoise | None = None,
        info_columns: Sequence[str] = (),
    ) -> None:
        """`act` draws from `generator`; `rng` gives the uniformly random actions."""
        self.collector = collector
        self.act = act
        self.windows = EachEnv(windows) if isinstance(windows, Sequence) else windows
        self.generator = generator
        self.rng = rng
        self.held = held
        self.info_columns = info_columns
        self.unseen = dict.fromkeys(info_columns, 0)
        self.memory = act if isinstance(act, Remembering) else None
        self.stateless_act = act if self.memory is None else self.memory.act
        self.ahead: Experience | Exception | None = None

    def choose(self, random_share: float = 0.0) -> np.ndarray:
        """Returns the policy's actions. Each is random instead with probability `random_share`."""
        collector = self.collector
        rng = self.rng
        collector.ready()
        seed = None if self.held is None else self.held.next_seed(rng, random_share == 1)
        if seed is not None:
            self.generator.manual_seed(seed)
            rng = np.random.default_rng(seed) if random_share else rng
        if random_share == 0:
            return self.act(collector.observations)
        masks = collector.task.masks(collector.observations)
        actions = collector.task.actions.random(collector.count, rng, masks)
        if random_share == 1 and self.memory is None:
            return actions
        random = rng.random((collector.count, 1)) < random_share
        return np.where(random, actions, self.act(collector.observations))

    def rows_of(self, steps: Steps) -> Experience:
        if self.info_columns or self.memory:
            columns = [self.column(steps, key) for key in self.info_columns]
            if self.memory:
                columns.append(self.memory.columns(steps))
            steps = steps._replace(actions=np.column_stack([steps.actions, *columns]).astype("f"))
        return Experience(*self.windows.push(steps))

    def column(self, steps: Steps, key: str) -> np.ndarray:
        """Returns each env's `info[key]`, with 0 where it gave no number."""
        values = steps.info.get(key)
        if isinstance(values, np.ndarray) and np.isfinite(values).any():
            self.unseen.pop(key, None)
            return np.where(np.isfinite(values), values, 0)
        if key in self.unseen:
            self.unseen[key] += 1
            if self.unseen[key] == PATIENCE:
                warn(f"--batch_info: none of {PATIENCE} steps had a number as info[{key!r}].")
        return np.zeros(len(steps.valid))

    def step_ahead(self) -> None:
        """Does the work of `receive` now. What goes wrong is kept for then."""
        try:
            self.ahead = self.rows_of(self.collector.receive())
        except Exception as error:
            self.ahead = error

    def receive(self) -> Experience:
        if self.ahead is None:
            self.step_ahead()
        rows = self.ahead
        self.ahead = None
        if not isinstance(rows, Experience):
            raise rows  # type: ignore[misc]
        return rows

    def state(self) -> dict[str, Any]:
        return {
            "collector": self.collector.state(),
            "windows": self.windows.state(),
            "generator": self.generator.get_state().numpy(),
            "rng": self.rng.bit_generator.state,
            "held": self.held and [self.held.seed, self.held.left],
            "memory": self.memory and self.memory.state(),
        }

    def load_state(self, state: dict[str, Any]) -> Experience | None:
        """Returns None if the envs came back exactly, or else the old episodes' transitions."""
        restore(self.generator, state["generator"])
        self.rng.bit_generator.state = state["rng"]
        if self.held is not None:
            self.held.seed, self.held.left = state["held"]
        self.windows.load_state(state["windows"])
        if self.collector.load_state(state["collector"]):
            if self.memory is not None:
                self.memory.load_state(state["memory"])
            return None
        if not getattr(self.windows, "flushes", True):  # those on a GPU keep nothing back
            return Experience.of([])
        return self.last_rows(state["collector"]["observations"])

    def last_rows(self, last: np.ndarray) -> Experience:
        """Ends the episodes at these observations, and returns the transitions that still wait."""
        actions = np.zeros((len(last), self.collector.task.action_size), np.float32)
        no = np.zeros(len(last), bool)
        rewards = np.zeros(len(last))
        cut = Steps(last, actions, rewards, last, terminated=no, truncated=~no, valid=no, info={})
        return self.rows_of(cut)
