"""An env as the learner sees it, in which an observation is one row and so is an action.

A task is also plain data, for policy files and for envs in other processes.
"""

import copy
import math
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import UserError
from .actions import COUNTABLE, Actions
from .hindsight import GOALS
from .layout import Keys, Layout, dotted, is_privileged, leaves, new_bytes
from .recipe import Recipe


class Task(Actions):
    def __init__(
        self,
        name: str,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        max_steps: int | None = None,
        kwargs: dict[str, Any] | None = None,
        shaping: dict[str, Any] | None = None,
    ) -> None:
        """The spaces are those after `shaping`, which says how the env was wrapped."""
        _check_observations(name, observation_space)
        for kind, space in (("observation", observation_space), ("action", action_space)):
            sizes = [spaces.flatdim(leaf) for _, leaf in leaves(space) if leaf.is_np_flattenable]
            if sum(sizes) > MOST_NUMBERS:
                raise UserError(
                    f"An {kind} of {name} has {sum(sizes):,} numbers, counting one for each option "
                    f"of a discrete space. The limit is {MOST_NUMBERS:,}. Use a smaller space."
                )
        super().__init__(name, action_space)
        self.name, self.max_steps, self.kwargs = name, max_steps, kwargs or {}
        self.observation_space, self.shaping = observation_space, shaping or {}
        self.layout = Layout(observation_space, self.shaping)
        self.observation_scale = self.layout.scale
        self.observation_size = self.layout.size
        self.vector_size, self.cuts = self.layout.vector_size, self.layout.cuts
        self.images = [(part.start, part.shape, part.dtype) for part in self.layout.images]
        self.pictures = [(p.shape, p.channels_last, p.scale) for p in self.layout.images]
        stack = self.shaping.get("frame_stack", 1)
        self.image_bytes = sum(new_bytes(image, stack) for image in self.layout.images)
        self.goals = list(map(self.layout.span, GOALS)) if "hindsight" in self.shaping else []
        self.privileged = sum(p.shape[0] for p in self.layout.vectors if p.role == "privileged")
        unscaled = bool((self.layout.scale == 1).all())
        self.is_plain = unscaled and not self.images and not self.privileged  # only flattened
        self.is_encoded = self.batched = False
        self.mask = self.layout.span("action_mask") if "masks" in self.shaping else None

    def observation(self, raw: Any) -> np.ndarray:
        return self.layout.row(raw)

    def masks(self, rows: np.ndarray) -> np.ndarray | None:
        return self.mask and self.layout.floats(rows)[..., slice(*self.mask)]

    def encoded(self, size: int) -> "Task":
        """The task as it looks to a part that gets `size` numbers in place of each observation."""
        seen = copy.copy(self)
        seen.observation_size, seen.is_encoded = size, True
        seen.mask = self.mask and (size - self.mask[1] + self.mask[0], size)  # they end with it
        return seen

    def sized(self, size: int) -> "Task":
        """For a network that gets more or fewer numbers at the end of each observation."""
        seen = copy.copy(self)
        seen.observation_size = size
        return seen

    def public(self) -> "Task":
        """Without its privileged parts, as a trained policy has it."""
        if not self.privileged:
            return self
        space = _without_privileged(self.observation_space, self.shaping)
        return Task(self.name, space, self.action_space, self.max_steps, self.kwargs, self.shaping)

    def sizes(self) -> str:
        """Equal for two tasks exactly when an actor for one fits the other."""
        discrete = "x".join(map(str, self.options)) + " masked" * bool(self.mask) + " discrete"
        actions = [f"{self.continuous} continuous"] * bool(self.continuous)
        actions += [discrete] * bool(self.options)
        seen = ["x".join(map(str, image.shape)) + " image" for image in self.layout.images]
        public = self.layout.vector_size - self.privileged
        seen += [f"{public} observations"] * bool(public)
        return f"{', '.join(seen)}, {' and '.join(actions)} actions"

    def key_order(self) -> dict[str, list[str]]:
        """Of the spaces that are Dicts, for `in_order`."""
        both = {"observations": self.observation_space, "actions": self.action_space}
        paths = {kind: [path for path, _ in leaves(space)] for kind, space in both.items()}
        return {k: list(map(dotted, p)) for k, p in paths.items() if len(p) > 1}

    def differences(self, stored: "Task") -> list[str]:
        """From the task of a stored policy that has the same sizes."""
        found = []
        for kind in ("observation", "action"):
            both = self.public(), stored.public()
            ours, theirs = (dict(leaves(getattr(task, f"{kind}_space"))) for task in both)
            if list(ours) != list(theirs):
                now, then = (", ".join(map(dotted, paths)) for paths in (ours, theirs))
                found.append(f"the {kind}s' keys are [{now}], and were [{then}]")
            elif kind == "action" or not self.images:  # a file has only the extremes of an image
                found += [
                    f"{dotted((kind, *path))} is {space}, and was {theirs[path]}"
                    for path, space in ours.items()
                    if space_to_json(space) != space_to_json(theirs[path])
                ]
        return found

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "observations": space_to_json(self.observation_space, compact=bool(self.images)),
            "actions": space_to_json(self.action_space),
            "max_steps": self.max_steps,
            "kwargs": self.kwargs,
            "shaping": self.shaping,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Task":
        observations, actions = map(space_from_json, (data["observations"], data["actions"]))
        rest = data["max_steps"], data["kwargs"], data.get("shaping")
        return cls(data["name"], observations, actions, *rest)


def in_order(space: Any, order: list[str], path: Keys = ()) -> Any:
    """With the keys of each Dict as they come in `order`, if that has all its parts."""
    if not path and not {dotted(own) for own, _ in leaves(space)} <= {*order}:
        return space
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(in_order(part, order, (*path, i)) for i, part in enumerate(space))
    if not isinstance(space, spaces.Dict):
        return space

    def place(key: str) -> int:
        return min((order.index(dotted(p)) for p, _ in leaves(space[key], (*path, key))), default=0)

    return spaces.Dict(
        [(k, in_order(space[k], order, (*path, k))) for k in sorted(space, key=place)]
    )


def task_of(
    name: str,
    observations: Any,
    actions: Any,
    recipe: Recipe,
    max_steps: int | None,
    kwargs: dict[str, Any],
    shaping: dict[str, Any],
) -> Task:
    """With the order of keys and the privileged parts that the recipe asks for."""
    both = {"observations": observations, "actions": actions}
    observations, actions = (in_order(both[k], recipe.key_order.get(k, [])) for k in both)
    shaping = shaping | ({"privileged": recipe.privileged} if recipe.privileged else {})
    return Task(name, observations, actions, max_steps, kwargs, shaping)


def _without_privileged(space: Any, shaping: dict[str, Any], path: Keys = ()) -> Any:
    if not isinstance(space, spaces.Dict):
        return space
    kept = [key for key in space if not is_privileged((*path, key), shaping)]
    parts = [(key, _without_privileged(space[key], shaping, (*path, key))) for key in kept]
    return spaces.Dict([(key, part) for key, part in parts if any(leaves(part))])


def _check_observations(name: str, space: spaces.Space[Any]) -> None:
    parts = [leaf for _, leaf in leaves(space)]
    for part in parts:
        if not isinstance(part, spaces.Box | COUNTABLE):
            raise UserError(
                f"{name} observes a {type(part).__name__} space, which is not supported. Wrap the "
                "env to give Box, Discrete, MultiDiscrete or MultiBinary, or Dict or Tuple of them."
            )
    if not sum(map(spaces.flatdim, parts)):
        raise UserError(f"{name} observes nothing. Give it at least one number to observe.")


MOST_NUMBERS = 2**26  # in one observation or action


def space_to_json(space: spaces.Space[Any], compact: bool = False) -> dict[str, Any]:
    """`compact` gives equal bounds once, which format version 1 cannot read."""
    match space:
        case spaces.Box() if (
            compact and len(np.unique(space.low)) == len(np.unique(space.high)) == 1
        ):
            bounds = {"low": space.low.min().item(), "high": space.high.max().item()}
            return {"kind": "Box", "dtype": str(space.dtype), "shape": list(space.shape), **bounds}
        case spaces.Box():
            bounds = {"low": space.low.tolist(), "high": space.high.tolist()}
            return {"kind": "Box", "dtype": str(space.dtype), **bounds}
        case spaces.Discrete():
            return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {
                "kind": "MultiDiscrete",
                "n": space.nvec.tolist(),
                "start": space.start.tolist(),
            }
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Tuple():
            return {"kind": "Tuple", "parts": [space_to_json(part, compact) for part in space]}
        case spaces.Dict():
            return {
                "kind": "Dict",
                "parts": [[k, space_to_json(v, compact)] for k, v in space.items()],
            }
    raise TypeError(f"cannot describe {space}")


def space_from_json(data: dict[str, Any]) -> spaces.Space[Any]:
    match data["kind"]:
        case "Box":
            shape = data.get("shape", np.shape(data["low"]))
            if math.prod(shape) > MOST_NUMBERS:
                raise ValueError(f"a space has over {MOST_NUMBERS} numbers")
            low, high = (np.full(shape, data[bound], data["dtype"]) for bound in ("low", "high"))
            return spaces.Box(low, high, low.shape, data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Tuple":
            return spaces.Tuple([space_from_json(part) for part in data["parts"]])
        case "Dict":  # from a list of pairs, which keeps its order
            return spaces.Dict([(key, space_from_json(part)) for key, part in data["parts"]])
    raise ValueError(f"unknown kind of space {data['kind']!r}")
