"""Checks demonstrations against a task, and yields their transitions as a collector would."""

import hashlib
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces

from ..envs.layout import ROLES, Keys, leaves
from ..envs.task import Task
from ..errors import UserError
from ..log import warn
from .demo_files import name_of, read_arrays

SLACK = 1e-4  # of an action's range, for rounding
Source = tuple[str, slice | int | None]  # an array, and which frames of a stack it is to make


class Demonstrations:
    def __init__(self, source: str, task: Task) -> None:
        self.source = source
        self.task = task
        self.arrays = read_arrays(source)
        self.stack = task.shaping.get("frame_stack", 1)
        self.used = dict[str, np.ndarray]()
        self.count = len(np.atleast_1d(self.present("rewards")))
        if not self.count:
            self.refuse("it has no steps")
        flag = spaces.Discrete(2)
        self.take("rewards", spaces.Box(-np.inf, np.inf, ()))
        terminated = self.take("terminations", flag) > 0
        truncated = self.take("truncations", flag) > 0
        self.parts = {path: self.find(path, leaf) for path, leaf in leaves(task.observation_space)}
        self.actions = {
            path: self.take(name_of("actions", path), leaf, bounded=True)
            for path, leaf in leaves(task.action_space)
        }
        self.refuse_unfilled_steps()
        self.ends = self.episode_ends(terminated | truncated)
        digest = hashlib.sha256()
        for name in sorted(self.used):
            digest.update(np.ascontiguousarray(self.used[name]).data)
        self.digest = digest.hexdigest()

    def refuse_unfilled_steps(self) -> None:
        """Refuses a file that ends in many steps of zeros, as a partly filled buffer does."""
        is_blank = np.ones(self.count, bool)
        for name, array in self.used.items():
            if name != "truncations":
                is_blank &= ~array.reshape(self.count, -1).any(axis=1)
        unfilled = int(np.cumprod(is_blank[::-1]).sum())
        if 100 < unfilled < self.count:
            self.refuse(
                f"its last {unfilled} steps are all zeros. Cut it to those that were filled"
            )

    def episode_ends(self, flagged: np.ndarray) -> np.ndarray:
        """Marks the steps that end an episode. A jump in the observations ends one too."""
        ends = flagged.copy()
        for name, array in self.used.items():
            if name.startswith("observations"):
                jumps = ~np.isclose(array[1:], self.used[f"next_{name}"][:-1], atol=1e-5)
                ends[:-1] |= jumps.any(axis=tuple(range(1, jumps.ndim)))
        ends[-1] = True
        return ends

    def refuse(self, problem: str) -> NoReturn:
        raise UserError(
            f"{self.source} does not suit {self.task.name}: {problem}. "
            "docs/tasks.md has the format."
        )

    def present(self, name: str) -> np.ndarray:
        if name not in self.arrays:
            self.refuse(f"it lacks {name!r}, and has {', '.join(sorted(self.arrays)) or 'nothing'}")
        if self.arrays[name].dtype.hasobject:
            self.refuse(f"{name} holds pickled objects, which are never opened")
        return self.arrays[name]

    def take(self, name: str, space: Any, lose: int = 0, bounded: bool = False) -> np.ndarray:
        """Returns the named array, checked against `space` without its first `lose` axes."""
        array = self.present(name)
        shape = (self.count, *space.shape[lose:])
        if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
            self.refuse(f"{name} has shape {array.shape}, and needs {shape}")
        if array.dtype.kind not in "biuf":
            self.refuse(f"{name} holds {array.dtype}, and not numbers")
        array = array.reshape(shape)
        self.used[name] = array
        if array.dtype.kind == "f":
            self.require(name, np.abs(array) < 3e38, "is not finite")
        if np.dtype(space.dtype).kind != "f" and array.dtype.kind == "f":
            self.require(name, array % 1 == 0, f"is a fraction, and its space is {space}")
            array = array.astype(np.int64)
            self.used[name] = array
        if bounded or not isinstance(space, spaces.Box):
            low, high = bounds_of(space)
            slack = SLACK * (high - low) if isinstance(space, spaces.Box) else 0.0
            is_inside = (array >= low - slack) & (array <= high + slack)
            self.require(name, is_inside, f"is outside {space}")
        elif name.startswith("observations") and space.is_bounded() and not lose:
            low, high = bounds_of(space)
            overshoot = max(low.min() - array.min(), array.max() - high.max())
            if overshoot > 4 * (high.max() - low.min()):
                warn(f"{name} in {self.source} is far outside {space}. Are its units the env's?")
        return array

    def require(self, name: str, fine: Any, problem: str) -> None:
        if not np.all(fine):
            place = np.unravel_index(np.argmin(fine), fine.shape)
            self.refuse(f"{name}{list(map(int, place))} = {self.used[name][place]} {problem}")

    def find(self, path: Keys, space: Any) -> Source | None:
        """Returns where the file holds one part of the observation, or None for a missing mask.

        A file may hold the env's own observations, without an added mask or a frame stack.
        """
        frames: slice | int | None = None
        is_mask_added = self.task.shaping.get("masks") == "added"
        if is_mask_added and "observations/action_mask" not in self.arrays:
            if path == ("action_mask",):
                return None
            if path[0] == "observation" and "observations/observation" not in self.arrays:
                path = path[1:]
        name = name_of("observations", path)
        if self.stack > 1 and path[:1] not in ROLES:
            if not isinstance(space, spaces.Box | spaces.MultiBinary):
                if name not in self.arrays:
                    name = name_of("observations", path[:-1])
                    frames = int(path[-1])
            elif self.present(name).size != self.count * spaces.flatdim(space):
                frames = slice(None)
        stack_axes = 1 if isinstance(frames, slice) else 0
        self.take(name, space, lose=stack_axes)
        self.take(f"next_{name}", space, lose=stack_axes)
        return name, frames

    def observation(self, step: int, first: int, following: bool) -> np.ndarray:
        """Returns the observation before `step`, or with `following` the one after it.

        `first` is the step with which the episode began.
        """
        values: dict[Keys, Any] = {}
        for path, source in self.parts.items():
            if source is None:
                values[path] = np.ones(sum(self.task.options))
                continue
            name, frames = source
            values[path] = self.used[f"next_{name}" if following else name][step]
            if frames is not None:
                newest = step + 1 if following else step
                earlier = np.arange(newest + 1 - self.stack, newest).clip(first)
                stacked = np.array([*self.used[name][earlier], values[path]])
                values[path] = stacked[frames]
        return self.task.observation(nested(values))

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """Yields observation, action, reward, next observation, terminated and truncated."""
        first = 0
        task = self.task
        for step in range(self.count):
            action = task.actions.from_env(nested({p: a[step] for p, a in self.actions.items()}))
            before = self.observation(step, first, following=False)
            after = self.observation(step, first, following=True)
            reward = self.used["rewards"][step]
            terminated = self.used["terminations"][step]
            if not task.choices:
                action = action.clip(-1, 1)
            yield before, action, float(reward), after, bool(terminated), bool(self.ends[step])
            if self.ends[step]:
                first = step + 1


def bounds_of(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low.astype(float), space.high.astype(float)
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    options = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return space.start, space.start + options - 1


def nested(values: dict[Keys, Any]) -> Any:
    if () in values:
        return values[()]
    branches: dict[Any, dict[Keys, Any]] = {}
    for path, value in values.items():
        branch = branches.setdefault(path[0], {})
        branch[path[1:]] = value
    return {key: nested(branch) for key, branch in branches.items()}
