"""Describes an env as the learner sees it: an observation is one flat row, and so is an action.

A task is also plain data, for policy files and for envs in other processes.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ..config.secrets import without_secrets
from ..errors import UserError
from .actions import COUNTABLE, Actions
from .hindsight import GOALS
from .layout import Keys, Layout, dotted, is_image, is_privileged, leaves, new_bytes
from .recipe import Recipe
from .space_json import MOST_NUMBERS, space_from_json, space_to_json

CRITIC_GROUPS = ("critic", "privileged_state")  # Isaac Lab's and mjlab's, and Playground's


@dataclass(frozen=True, eq=False)
class Task:
    """Holds an env's spaces and sizes. Make one with `Task.of`.

    A builder gets a task with the sizes that its own part will see.
    """

    name: str
    observation_space: spaces.Space[Any]  # both spaces are those after the `shaping`
    action_space: spaces.Space[Any]
    max_steps: int | None
    kwargs: dict[str, Any]
    shaping: dict[str, Any]  # how the env was wrapped
    batched: bool
    layout: Layout  # turns the env's observations into the learner's
    actions: Actions  # turns the learner's actions into the env's
    observation_size: int
    action_size: int

    @classmethod
    def of(
        cls,
        name: str,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        max_steps: int | None = None,
        kwargs: dict[str, Any] | None = None,
        shaping: dict[str, Any] | None = None,
    ) -> "Task":
        _check_observations(name, observation_space)
        _check_size(name, "observation", observation_space)
        _check_size(name, "action", action_space)
        layout = Layout(observation_space, shaping)
        actions = Actions(name, action_space)
        return cls(
            name=name,
            observation_space=observation_space,
            action_space=action_space,
            max_steps=max_steps,
            kwargs=kwargs or {},
            shaping=shaping or {},
            batched=False,
            layout=layout,
            actions=actions,
            observation_size=layout.size,
            action_size=actions.action_size,
        )

    @property
    def continuous(self) -> int:
        """Returns the number of continuous actions."""
        return self.actions.continuous

    @property
    def choices(self) -> int | None:
        """Returns the number of actions in a single Discrete space, or None for any other space."""
        return self.actions.choices

    @property
    def factors(self) -> list[int]:
        """Returns the size of each discrete choice, in any space but a single Discrete."""
        return self.actions.factors

    @property
    def options(self) -> list[int]:
        """Returns the size of each discrete choice, whatever the space. A mask covers these."""
        return self.actions.options

    @property
    def combinations(self) -> int | None:
        return math.prod(self.options) if self.options else None

    @property
    def is_mixed(self) -> bool:
        return bool(self.continuous and self.options)

    @property
    def rounds_actions(self) -> bool:
        return len(self.actions.whole) > 0

    @property
    def vector_size(self) -> int:
        """Returns how many numbers of an observation are not in an image."""
        return self.layout.vector_size

    @property
    def privileged(self) -> int:
        """Returns how many numbers at the end of the observation's vector only the critics see."""
        return sum(part.shape[0] for part in self.layout.vectors if part.role == "privileged")

    @property
    def mask(self) -> tuple[int, int] | None:
        """Returns the start and end of the action mask in the vector, or None without a mask."""
        return self.layout.span("action_mask") if "masks" in self.shaping else None

    @property
    def goals(self) -> list[tuple[int, int]]:
        """Returns where the achieved and desired goals start and end in the vector, under --her."""
        return list(map(self.layout.span, GOALS)) if "hindsight" in self.shaping else []

    @property
    def images(self) -> list[tuple[int, tuple[int, ...], str]]:
        """Returns the first byte, the shape and the dtype of each image, for `networks.Encoder`."""
        return [(part.start, part.shape, part.dtype) for part in self.layout.images]

    @property
    def pictures(self) -> list[tuple[tuple[int, ...], bool, float]]:
        """Returns each image's shape, order of axes and scale, for `networks.ImageEncoder`."""
        return [(part.shape, part.channels_last, part.scale) for part in self.layout.images]

    @property
    def cuts(self) -> list[int]:
        """Returns the bytes at which the vector and each frame end, for `buffers.ImageReplay`."""
        return self.layout.cuts

    @property
    def image_bytes(self) -> int:
        """Returns how many bytes the images of one step add to replay."""
        stack = self.shaping.get("frame_stack", 1)
        return sum(new_bytes(image, stack) for image in self.layout.images)

    @property
    def is_plain(self) -> bool:
        """Returns whether an observation only needs flattening."""
        is_rescaled = (self.layout.scale != 1).any() or self.layout.origin is not None
        return not (is_rescaled or self.images or self.privileged)

    def observation(self, raw: Any) -> np.ndarray:
        return self.layout.row(raw)

    def masks(self, rows: np.ndarray) -> np.ndarray | None:
        span = self.mask
        if span is None:
            return None
        start, stop = span
        return self.layout.floats(rows)[..., start:stop]

    def public(self) -> "Task":
        """Returns the task without its privileged parts, as a trained policy has it."""
        if not self.privileged:
            return self
        space = _without_privileged(self.observation_space, self.shaping)
        layout = Layout(space, self.shaping)
        return replace(self, observation_space=space, layout=layout, observation_size=layout.size)

    def sizes(self) -> str:
        """Returns a summary that two tasks share exactly when an actor for one fits the other."""
        actions = []
        if self.continuous:
            actions.append(f"{self.continuous} continuous")
        if self.options:
            counts = "x".join(map(str, self.options))
            kind = "masked discrete" if self.mask else "discrete"
            actions.append(f"{counts} {kind}")
        seen = ["x".join(map(str, image.shape)) + " image" for image in self.layout.images]
        public = self.layout.vector_size - self.privileged
        if public:
            seen.append(f"{public} observations")
        return f"{', '.join(seen)}, {' and '.join(actions)} actions"

    def key_order(self) -> dict[str, list[str]]:
        """Returns the order of the keys in each space that has several parts, for `in_order`."""
        both = {"observations": self.observation_space, "actions": self.action_space}
        order = {}
        for kind, space in both.items():
            keys = [dotted(path) for path, _ in leaves(space)]
            if len(keys) > 1:
                order[kind] = keys
        return order

    def differences(self, stored: "Task") -> list[str]:
        """Lists how the spaces differ from those of a stored policy's task of the same sizes."""
        task = self.public()
        stored_task = stored.public()
        pairs = {
            "observation": (task.observation_space, stored_task.observation_space),
            "action": (task.action_space, stored_task.action_space),
        }
        found = []
        for kind, (our_space, their_space) in pairs.items():
            ours = dict(leaves(our_space))
            theirs = dict(leaves(their_space))
            if list(ours) != list(theirs):
                now = ", ".join(map(dotted, ours))
                then = ", ".join(map(dotted, theirs))
                found.append(f"the {kind}s' keys are [{now}], and were [{then}]")
            elif kind == "action" or not self.images:  # a file has only the extremes of an image
                for path, space in ours.items():
                    if space_to_json(space) != space_to_json(theirs[path]):
                        found.append(f"{dotted((kind, *path))} is {space}, and was {theirs[path]}")
        return found

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "observations": space_to_json(self.observation_space, compact=bool(self.images)),
            "actions": space_to_json(self.action_space),
            "max_steps": self.max_steps,
            "kwargs": without_secrets(self.kwargs),
            "shaping": without_secrets(self.shaping),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Task":
        return cls.of(
            data["name"],
            space_from_json(data["observations"]),
            space_from_json(data["actions"]),
            data["max_steps"],
            data["kwargs"],
            data["shaping"],
        )


def in_order(space: Any, order: list[str], path: Keys = ()) -> Any:
    """Returns the space with each Dict's keys sorted as in `order`, if that names all its parts."""
    is_outermost = not path
    if is_outermost and any(dotted(own) not in order for own, _ in leaves(space)):
        return space
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(in_order(part, order, (*path, i)) for i, part in enumerate(space))
    if not isinstance(space, spaces.Dict):
        return space

    def place(key: str) -> int:
        inside = leaves(space[key], (*path, key))
        return min((order.index(dotted(own)) for own, _ in inside), default=0)

    keys = sorted(space, key=place)
    return spaces.Dict([(key, in_order(space[key], order, (*path, key))) for key in keys])


def task_of(
    name: str,
    observations: Any,
    actions: Any,
    recipe: Recipe,
    max_steps: int | None,
    kwargs: dict[str, Any],
    shaping: dict[str, Any],
) -> Task:
    """Returns the task, with the order of keys and privileged parts that the recipe asks for."""
    observations = in_order(observations, recipe.key_order.get("observations", []))
    actions = in_order(actions, recipe.key_order.get("actions", []))
    usual = _critic_groups(observations, shaping) if recipe.critic_groups else None
    asked = {"privileged": recipe.privileged or usual, "origin": recipe.origin}
    shaping = shaping | {key: value for key, value in asked.items() if value}
    return Task.of(name, observations, actions, max_steps, kwargs, shaping)


def _critic_groups(space: Any, shaping: dict[str, Any]) -> str:
    """Returns the keys that are for the critics by convention, if the actor is left with others."""
    keys = list(space) if isinstance(space, spaces.Dict) else []
    found = []
    for key in CRITIC_GROUPS:
        if key in keys and not any(is_image(leaf, shaping) for _, leaf in leaves(space[key])):
            found.append(key)
    return ",".join(found) if len(found) < len(keys) else ""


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


def _check_size(name: str, kind: str, space: spaces.Space[Any]) -> None:
    size = sum(spaces.flatdim(leaf) for _, leaf in leaves(space) if leaf.is_np_flattenable)
    if size > MOST_NUMBERS:
        raise UserError(
            f"An {kind} of {name} has {size:,} numbers, counting one for each option of a discrete "
            f"space. The limit is {MOST_NUMBERS:,}. Use a smaller space."
        )
