"""An env as the learner sees it: an observation is one row, and actions in [-1, 1] or an index."""

import copy
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import UserError
from .layout import Layout, leaves, take
from .space_json import space_from_json, space_to_json

LARGEST_BOUND = 1e9  # envs write "unbounded" as a huge number too


class Task:
    def __init__(
        self,
        name: str,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        max_steps: int | None = None,
        kwargs: dict[str, Any] | None = None,
    ) -> None:
        self.name, self.max_steps, self.kwargs = name, max_steps, kwargs or {}
        self.observation_space, self.action_space = observation_space, action_space
        _check_observations(name, observation_space)
        _check_actions(name, action_space)
        self.layout = Layout(observation_space)
        self.observation_scale = self.layout.scale
        self.observation_size = self.layout.size
        self.vector_size, self.cuts = self.layout.vector_size, self.layout.cuts
        self.images = [(part.start, part.shape, part.dtype) for part in self.layout.images]
        self.is_plain = not self.images and bool((self.layout.scale == 1).all())  # only flattened
        self.is_encoded = False
        self.choices: int | None = None
        if isinstance(action_space, spaces.Discrete):
            self.choices, self.action_size = int(action_space.n), 1
        else:
            boxes: list[Any] = _leaves(action_space)
            self.low = np.concatenate([box.low.ravel() for box in boxes], dtype=np.float64)
            self.high = np.concatenate([box.high.ravel() for box in boxes], dtype=np.float64)
            self.middle, self.reach = (self.high + self.low) / 2, (self.high - self.low) / 2
            whole = [np.full(box.low.size, box.dtype.kind != "f") for box in boxes]
            self.whole = np.flatnonzero(np.concatenate(whole))
            self.action_size = len(self.low)

    def observation(self, raw: Any) -> np.ndarray:
        return self.layout.row(raw)

    def encoded(self, size: int) -> "Task":
        """The task as it looks to a part that gets `size` numbers in place of each observation."""
        seen = copy.copy(self)
        seen.observation_size, seen.is_encoded = size, True
        return seen

    def action(self, action: np.ndarray) -> Any:
        """The member of the env's action space that the learner's `action` stands for."""
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return int(space.start) + int(action[0])
        scaled = np.minimum(np.maximum(self.middle + self.reach * action, self.low), self.high)
        if len(self.whole):
            scaled[self.whole] = scaled[self.whole].round()
        if isinstance(space, spaces.Box):
            return scaled.astype(space.dtype).reshape(space.shape)
        return spaces.unflatten(space, scaled)

    def learner_action(self, action: Any) -> np.ndarray:
        """The opposite of `action`. One outside the bounds comes out beyond [-1, 1]."""
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return np.asarray(action, np.float32).reshape(1) - np.float32(space.start)
        flat = np.concatenate([np.ravel(take(action, path)) for path, _ in leaves(space)])
        return ((flat - self.middle) / np.where(self.reach, self.reach, 1)).astype(np.float32)

    def random_actions(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.choices:
            return rng.integers(self.choices, size=(count, 1)).astype(np.float32)
        return rng.uniform(-1, 1, (count, self.action_size)).astype(np.float32)

    def sizes(self) -> str:
        """Equal for two tasks exactly when a network for one fits the other."""
        actions = f"{self.choices} discrete" if self.choices else f"{self.action_size} continuous"
        seen = ["x".join(map(str, image.shape)) + " image" for image in self.layout.images]
        seen += [f"{self.layout.vector_size} observations"] * bool(self.layout.vectors)
        return f"{', '.join(seen)}, {actions} actions"

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "observations": space_to_json(self.observation_space),
            "actions": space_to_json(self.action_space),
            "max_steps": self.max_steps,
            "kwargs": self.kwargs,
        }

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "Task":
        observations, actions = map(space_from_json, (data["observations"], data["actions"]))
        return cls(data["name"], observations, actions, data["max_steps"], data["kwargs"])


def _leaves(space: spaces.Space[Any]) -> list[spaces.Space[Any]]:
    return [leaf for _, leaf in leaves(space)]


def _check_observations(name: str, space: spaces.Space[Any]) -> None:
    flat = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    for leaf in _leaves(space):
        if not isinstance(leaf, flat):
            raise UserError(
                f"{name} observes a {type(leaf).__name__} space, which is not supported. Wrap the "
                "env to give Box, Discrete, MultiDiscrete or MultiBinary, or Dict or Tuple of them."
            )
    if not sum(map(spaces.flatdim, _leaves(space))):
        raise UserError(f"{name} observes nothing. Give it at least one number to observe.")


def _check_actions(name: str, space: spaces.Space[Any]) -> None:
    if isinstance(space, spaces.Discrete):
        return
    for leaf in _leaves(space) or [space]:
        if not isinstance(leaf, spaces.Box) or not leaf.low.size:
            raise UserError(
                f"{name} acts in {space}, which is not supported. Wrap the env to take one "
                "Discrete, or Box spaces alone or in Dict or Tuple."
            )
        if not (np.abs(np.array([leaf.low, leaf.high], np.float64)) < LARGEST_BOUND).all():
            raise UserError(
                f"{name} has unbounded actions, {leaf}, and SAC squashes actions into the bounds. "
                "Set the low and high of the env's action_space to the range that it really uses."
            )
