"""Checks demonstrations against a task, and gives their steps as a collector would."""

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
        terminated, truncated = (self.take(n, flag) > 0 for n in ("terminations", "truncations"))
        self.parts = {path: self.find(path, leaf) for path, leaf in leaves(task.observation_space)}
        self.actions = {
            path: self.take(name_of("actions", path), leaf, bounded=True)
            for path, leaf in leaves(task.action_space)
        }
        blank = [
            ~a.reshape(self.count, -1).any(axis=1)
            for n, a in self.used.items()
            if n != "truncations"
        ]
        if self.count > (unfilled := int(np.cumprod(np.all(blank, axis=0)[::-1]).sum())) > 100:
            self.refuse(
                f"its last {unfilled} steps are all zeros. Cut it to those that were filled"
            )
        # A log that jumps without a flag has begun another episode all the same.
        self.ends = terminated | truncated
        for name in (name for name in self.used if name.startswith("observations")):
            jumps = ~np.isclose(self.used[name][1:], self.used[f"next_{name}"][:-1], atol=1e-5)
            self.ends[:-1] |= jumps.any(axis=tuple(range(1, jumps.ndim)))
        self.ends[-1] = True
        digest = hashlib.sha256()
        for name in sorted(self.used):
            digest.update(np.ascontiguousarray(self.used[name]).data)
        self.digest = digest.hexdigest()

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
        """The array for this space, which may first `lose` its leading axis."""
        array = self.present(name)
        shape = (self.count, *space.shape[lose:])
        if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
            self.refuse(f"{name} has shape {array.shape}, and needs {shape}")
        if array.dtype.kind not in "biuf":
            self.refuse(f"{name} holds {array.dtype}, and not numbers")
        array = self.used[name] = array.reshape(shape)
        self.require(
            name, np.abs(array) < 3e38 if array.dtype.kind == "f" else True, "is not finite"
        )
        if np.dtype(space.dtype).kind != "f" and array.dtype.kind == "f":
            self.require(name, array % 1 == 0, f"is a fraction, and its space is {space}")
            array = self.used[name] = array.astype(np.int64)
        if bounded or not isinstance(space, spaces.Box):
            low, high = bounds_of(space)
            slack = SLACK * (high - low) * isinstance(space, spaces.Box)
            self.require(
                name, (array >= low - slack) & (array <= high + slack), f"is outside {space}"
            )
        elif name.startswith("observations") and space.is_bounded() and not lose:
            low, high = bounds_of(space)
            if max(low.min() - array.min(), array.max() - high.max()) > 4 * (
                high.max() - low.min()
            ):
                warn(f"{name} in {self.source} is far outside {space}. Are its units the env's?")
        return array

    def require(self, name: str, fine: Any, problem: str) -> None:
        if not np.all(fine):
            place = np.unravel_index(np.argmin(fine), fine.shape)
            self.refuse(f"{name}{list(map(int, place))} = {self.used[name][place]} {problem}")

    def find(self, path: Keys, space: Any) -> Source | None:
        """A file may hold the env's own observations, without an added mask or a stack."""
        frames: slice | int | None = None
        if (
            self.task.shaping.get("masks") == "added"
            and "observations/action_mask" not in self.arrays
        ):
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
        for each in (name, f"next_{name}"):
            self.take(each, space, lose=isinstance(frames, slice))
        return name, frames

    def observation(self, step: int, first: int, following: bool) -> np.ndarray:
        """`first` is the step with which the episode began."""
        values: dict[Keys, Any] = {}
        for path, source in self.parts.items():
            if source is None:
                values[path] = np.ones(sum(self.task.options))
                continue
            name, frames = source
            values[path] = self.used[f"next_{name}" if following else name][step]
            if frames is not None:
                earlier = np.arange(1 - self.stack, 0) + step + following
                values[path] = np.array([*self.used[name][earlier.clip(first)], values[path]])[
                    frames
                ]
        return self.task.observation(nested(values))

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        """Observation, action, reward, next observation, terminated and truncated."""
        first = 0
        task = self.task
        for step in range(self.count):
            action = task.actions.from_env(nested({p: a[step] for p, a in self.actions.items()}))
            before, after = (
                self.observation(step, first, following) for following in (False, True)
            )
            reward = self.used["rewards"][step]
            terminated = self.used["terminations"][step]
            action = action if task.choices else action.clip(-1, 1)
            yield before, action, float(reward), after, bool(terminated), bool(self.ends[step])
            first = step + 1 if self.ends[step] else first


def bounds_of(space: Any) -> tuple[Any, Any]:
    if isinstance(space, spaces.Box):
        return space.low.astype(float), space.high.astype(float)
    if isinstance(space, spaces.MultiBinary):
        return 0, 1
    return space.start, space.start + (
        space.n if isinstance(space, spaces.Discrete) else space.nvec
    ) - 1


def nested(values: dict[Keys, Any]) -> Any:
    if () in values:
        return values[()]
    keys = dict.fromkeys(path[0] for path in values)
    return {key: nested({p[1:]: v for p, v in values.items() if p[0] == key}) for key in keys}
