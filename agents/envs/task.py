"""An env as the learner sees it, in which an observation is one row and so is an action.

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
    """Make one with `Task.of`. A builder gets the sizes that its own part will see."""

    name: str
    observation_space: spaces.Space[Any]  # after the `shaping`, as is the next
    action_space: spaces.Space[Any]
    max_steps: int | None
    kwargs: dict[str, Any]
    shaping: dict[str, Any]  # how the env was wrapped
    batched: bool
    layout: Layout  # turns the env's observations into the learner's
    actions: Actions  # and the learner's actions into the env's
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
        """The number of continuous actions."""
        return self.actions.continuous

    @property
    def choices(self) -> int | None:
        """The number of actions in a single Discrete space."""
        return self.actions.choices

    @property
    def factors(self) -> list[int]:
        """The size of each discrete choice in any other space."""
        return self.actions.factors

    @property
    def options(self) -> list[int]:
        """The size of each discrete choice, whatever the space. A mask covers these."""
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
        """The numbers of an observation that are not in an image."""
        return self.layout.vector_size

    @property
    def privileged(self) -> int:
        """How many of them, at the end, only the critics see."""
        return sum(part.shape[0] for part in self.layout.vectors if part.role == "privileged")

    @property
    def mask(self) -> tuple[int, int] | None:
        """Where the action mask starts and ends among them."""
        return self.layout.span("action_mask") if "masks" in self.shaping else None

    @property
    def goals(self) -> list[tuple[int, int]]:
        """The same for the achieved and the desired goal, under --her."""
        return list(map(self.layout.span, GOALS)) if "hindsight" in self.shaping else []

    @property
    def images(self) -> list[tuple[int, tuple[int, ...], str]]:
        """The first byte, the shape and the dtype of each, for `networks.Encoder`."""
        return [(part.start, part.shape, part.dtype) for part in self.layout.images]

    @property
    def pictures(self) -> list[tuple[tuple[int, ...], bool, float]]:
        """The shape, the order of axes and the scale of each, for `networks.ImageEncoder`."""
        return [(part.shape, part.channels_last, part.scale) for part in self.layout.images]

    @property
    def cuts(self) -> list[int]:
        """The bytes at which the vector and each frame end, for `buffers.ImageReplay`."""
        return self.layout.cuts

    @property
    def image_bytes(self) -> int:
        """What the images of one step add to replay."""
        stack = self.shaping.get("frame_stack", 1)
        return sum(new_bytes(image, stack) for image in self.layout.images)

    @property
    def is_plain(self) -> bool:
        """Whether an observation only needs flattening."""
        is_rescaled = (self.layout.scale != 1).any() or self.layout.origin is not None
        return not (is_rescaled or self.images or self.privileged)

    def observation(self, raw: Any) -> np.ndarray:
        return self.layout.row(raw)

    def masks(self, rows: np.ndarray) -> np.ndarray | None:
        return self.mask and self.layout.floats(rows)[..., slice(*self.mask)]

    def public(self) -> "Task":
        """Without its privileged parts, as a trained policy has it."""
        if not self.privileged:
            return self
        space = _without_privileged(self.observation_space, self.shaping)
        layout = Layout(space, self.shaping)
        return replace(self, observation_space=space, layout=layout, observation_size=layout.size)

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
            "kwargs": without_secrets(self.kwargs),
            "shaping": without_secrets(self.shaping),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Task":
        observations, actions = map(space_from_json, (data["observations"], data["actions"]))
        rest = data["max_steps"], data["kwargs"], data["shaping"]
        return cls.of(data["name"], observations, actions, *rest)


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
    usual = _critic_groups(observations, shaping) if recipe.critic_groups else None
    asked = {"privileged": recipe.privileged or usual, "origin": recipe.origin}
    shaping = shaping | {name: value for name, value in asked.items() if value}
    return Task.of(name, observations, actions, max_steps, kwargs, shaping)


def _critic_groups(space: Any, shaping: dict[str, Any]) -> str:
    """Returns the keys that are for the critics by convention, if the actor is left with others."""
    keys = list(space) if isinstance(space, spaces.Dict) else []
    found = [
        key
        for key in CRITIC_GROUPS
        if key in keys and not any(is_image(leaf, shaping) for _, leaf in leaves(space[key]))
    ]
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
