"""Steps a group of envs in this process. Workers and the env server run this same class.

Each env resets on its own when its episode ends, with a seed derived from the run's seed, the
env's index and the episode's number. That seed and the episode's actions rebuild it exactly.
"""

import math
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple, Protocol

import gymnasium as gym
import numpy as np

from ..envs.checks import Notices, ObservationChecks
from ..envs.make import make
from ..envs.masks import ONLY_IN_STEP
from ..envs.own_state import keeper_of_state, read_state, write_state
from ..envs.recipe import Recipe, derive_seed
from ..envs.task import Task
from ..errors import EnvError, own_frames, told
from ..ipc.watchdog import CLOSING, Call, Hung
from ..log import warn

Info = dict[str, float | np.ndarray]


class Start(NamedTuple):
    """Says where one env is to start: in which episode, and after which of its actions."""

    env: int  # the index among all the run's envs
    episode: int
    actions: np.ndarray  # [steps, actions]
    state: Any = None  # the env's own, restored before that episode: see envs/own_state.py

    @classmethod
    def of(cls, task: Task, episode: int = 0, state: Any = None) -> "Start":
        """Returns the beginning of an episode of the first env."""
        return cls(0, episode, np.zeros((0, task.action_size), np.float32), state)


class Outcome(NamedTuple):
    """Holds the result of one step of one env."""

    next_observation: np.ndarray  # the true one, also when the episode has ended
    reward: float
    terminated: bool
    truncated: bool
    first_observation: np.ndarray | None  # of the next episode, if the env has reset itself
    info: Info | None = None  # the keys that were asked for, if any were


class Outcomes(NamedTuple):
    """Holds the result of a group's step, as `[envs, ...]` arrays that nobody may change."""

    rewards: np.ndarray
    next_observations: np.ndarray  # the true ones, also where an episode has ended
    terminated: np.ndarray
    truncated: np.ndarray
    valid: np.ndarray  # false where the step is no transition: see batched.py
    info: dict[str, Any]  # for each key, floats with NaN where an env gave none; or else a list
    observations: np.ndarray  # to act on next

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Outcomes":
        following, rewards, terminated, truncated, firsts, infos = zip(*outcomes, strict=True)
        observations = rows = np.array(following)
        if True in terminated or True in truncated:
            pairs = zip(following, firsts, strict=True)
            observations = np.array([last if first is None else first for last, first in pairs])
        info = {}
        if any(infos):
            infos = tuple(own or {} for own in infos)
            for key in dict.fromkeys(chain.from_iterable(infos)):
                info[key] = _column([own.get(key, math.nan) for own in infos])
        flags = np.array((terminated, truncated, (True,) * len(rows)))
        return cls(np.array(rewards), rows, flags[0], flags[1], flags[2], info, observations)

    @classmethod
    def joined(cls, parts: Sequence["Outcomes"]) -> "Outcomes":
        if len(parts) == 1:
            return parts[0]
        columns: dict[str, Any] = {}
        for name in cls._fields:
            if name != "info":
                columns[name] = np.concatenate([getattr(part, name) for part in parts])
        info = {}
        for key in dict.fromkeys(chain.from_iterable(part.info for part in parts)):
            values: list[Any] = []
            for part in parts:
                values.extend(part.info.get(key, [math.nan] * len(part.valid)))
            info[key] = _column(values)
        return cls(**columns, info=info)


def _column(values: list[Any]) -> Any:
    return np.array(values) if all(isinstance(value, float) for value in values) else values


class Group(Protocol):
    """A group is a set of envs that step together, wherever they run."""

    kind: str  # where the envs run, in words for the user
    recipe: Recipe
    task: Task
    count: int
    batched: bool  # one simulator steps them all, and cannot replay an episode

    def states(self) -> list[Any]:
        """Returns each env's own state, or None, from before its current or its next episode."""

    def begin(self, seed: int, purpose: str, starts: list[Start]) -> list[tuple[np.ndarray, float]]:
        """Puts each env at its start, and returns its observation and its return so far."""

    def send(self, actions: np.ndarray) -> None: ...

    def receive(self) -> Outcomes: ...

    def close(self) -> None: ...


class LocalGroup:
    kind = "in this process"
    batched = False

    def __init__(
        self,
        recipe: Recipe,
        count: int = 1,
        render_mode: str | None = None,
        first: tuple[Any, Task, Notices] | None = None,
    ) -> None:
        """`first` is an env that has been made already."""
        self.recipe = recipe
        self.render_mode = render_mode
        self.notices = Notices("", recipe.notices)
        self.envs: list[gym.Env[Any, Any]] = []
        if first is not None:
            env, self.task, self.notices = first
            self.envs.append(env)
        self.check = ObservationChecks(self.notices)
        self.fresh: dict[int, tuple[int, np.ndarray]] = {}  # seed and observation, until a step
        try:
            self.grow(count)
        except BaseException:
            self.close()
            raise

    def grow(self, count: int) -> None:
        while len(self.envs) < count:
            env, self.task = make(self.recipe, self.render_mode, self.notices)
            self.envs.append(env)
        self.count = count
        self.own_states: list[Any] = [None] * count
        self.has_state = keeper_of_state(self.envs[0]) is not None
        self.lacks_mask = self.recipe.masks and bool(self.task.options) and not self.task.mask

    def states(self) -> list[Any]:
        return self.own_states

    def note_state(self, slot: int, given: Any = None) -> None:
        """Records the env's own state, after restoring the `given` state if there is one."""
        if self.has_state:
            try:
                write_state(self.envs[slot], given)
                self.own_states[slot] = read_state(self.envs[slot])
            except Exception as error:
                raise self.failure(slot, f"failed with its own state: {told(error)}") from error

    def begin(self, seed: int, purpose: str, starts: list[Start]) -> list[tuple[np.ndarray, float]]:
        self.seed = seed
        self.purpose = purpose
        self.indices = [start.env for start in starts]
        self.episodes = [start.episode for start in starts]
        timeout = self.recipe.timeout
        self.steps = [Call(f"the step of {purpose} env {i}", timeout) for i in self.indices]
        self.resets = [Call(f"the reset of {purpose} env {i}", timeout) for i in self.indices]
        places = []
        for slot, start in enumerate(starts):
            if start.state is not None:
                self.fresh.pop(slot, None)
            observation = self.reset(slot, start.state)
            total = 0.0
            for action in start.actions:
                observation, reward, terminated, truncated, *_ = self.step(slot, action)
                total += reward
                if terminated or truncated:  # it did not end here the first time
                    break
            if self.episodes[slot] != start.episode:
                total = math.nan
            places.append((observation, total))
        return places

    def send(self, actions: np.ndarray) -> None:
        self.actions = actions

    def receive(self) -> Outcomes:
        return Outcomes.of([self.step(slot, action) for slot, action in enumerate(self.actions)])

    def reset(self, slot: int, state: Any = None) -> np.ndarray:
        seed = derive_seed(self.seed, self.purpose, self.indices[slot], self.episodes[slot])
        fresh = self.fresh.pop(slot, None)
        if fresh is None or fresh[0] != seed:
            self.note_state(slot, state)
            try:
                observation = self.row(self.resets[slot](self.envs[slot].reset, seed=seed)[0])
            except (Exception, SystemExit, Hung) as error:
                raise self.broken(slot, self.resets[slot], error) from error
            fresh = seed, self.checked(slot, observation)
        self.fresh[slot] = fresh
        return fresh[1]

    def step(self, slot: int, action: np.ndarray) -> Outcome:
        self.fresh.pop(slot, None)
        try:
            raw, reward, terminated, truncated, info = self.steps[slot](
                self.envs[slot].step, self.task.actions.to_env(action)
            )
            observation = self.row(raw)
            ended = bool(terminated or truncated)
            if isinstance(reward, np.ndarray | list | tuple) and np.size(reward) != 1:
                raise ValueError(f"the reward is {reward}. Wrap the env to give one number")
            if self.lacks_mask and info and "action_mask" in info:
                raise ValueError(ONLY_IN_STEP)
            reward = float(reward.item() if hasattr(reward, "item") else reward)
            kept: Info = {}
            if info:
                for key in self.recipe.info_keys:
                    if key in info:
                        kept[key] = _numbers(info[key])
            for key in self.recipe.batch_keys:
                number = kept.get(key, 0.0)
                if not (isinstance(number, float) and abs(number) < 3e38):
                    raise ValueError(not_for_a_batch(key, info[key]))
        except (Exception, SystemExit, Hung) as error:
            raise self.broken(slot, self.steps[slot], error) from error
        if not abs(reward) < 3e38:  # replay holds float32
            raise self.failure(slot, f"returned a non-finite reward ({reward})")
        self.checked(slot, observation)
        first = None
        if ended:
            self.episodes[slot] += 1
            if self.recipe.auto_reset:
                first = self.reset(slot)
            else:
                self.note_state(slot)
        return Outcome(observation, reward, bool(terminated), bool(truncated), first, kept or None)

    def row(self, raw: Any) -> np.ndarray:
        observation = self.task.observation(raw)
        self.check(self.task.layout, raw)
        return observation

    def checked(self, slot: int, observation: np.ndarray) -> np.ndarray:
        vector = self.task.layout.floats(observation)
        finite = np.isfinite(vector)
        if np.count_nonzero(finite) < len(finite):
            where = f"{vector[~finite][0]} at position {finite.argmin()}"
            raise self.failure(slot, f"returned a non-finite observation ({where})")
        return observation

    def broken(self, slot: int, call: Call, error: BaseException) -> EnvError:
        if isinstance(error, Hung):
            return EnvError(f"{call.what} {error}{own_frames(error.__traceback__)}")
        return self.failure(slot, f"raised {told(error)}")

    def failure(self, slot: int, what: str) -> EnvError:
        return EnvError(f"{self.purpose} env {self.indices[slot]} {what}")

    def close(self) -> None:
        while self.envs:
            close_env(self.envs.pop(), self.recipe)


def not_for_a_batch(key: str, value: object) -> str:
    return (
        f"info[{key!r}] is {value!r:.100}, and --batch_info takes one finite number for each step"
    )


def close_env(env: Any, recipe: Recipe) -> None:
    call = Call("the env's close", recipe.timeout or CLOSING, stoppable=False)
    try:
        call(env.close)
    except Hung as hung:
        warn(f"{call.what} {hung}.{own_frames(hung.__traceback__)}")
    except (Exception, SystemExit):
        pass  # a broken env must not hide why the run ended


def _numbers(value: Any) -> float | np.ndarray:
    try:
        array = np.array(value, np.float64)
    except (TypeError, ValueError):
        return math.nan
    return array.item() if array.size == 1 else array
