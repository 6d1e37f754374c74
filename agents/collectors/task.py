"""An env as the learner sees it: flat float32 observations, and actions in [-1, 1] or an index."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import UserError
from .names import ram_command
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
        # Bytes, such as Atari's RAM, are brought into [0, 1].
        scales = [
            np.full(spaces.flatdim(leaf), 1 / 255 if _holds_bytes(leaf) else 1, np.float32)
            for leaf in _leaves(observation_space)
        ]
        self.observation_scale = np.concatenate(scales)
        self.observation_size = len(self.observation_scale)
        self.choices: int | None = None
        if isinstance(action_space, spaces.Discrete):
            self.choices, self.action_size = int(action_space.n), 1
        else:
            boxes: list[Any] = list(_leaves(action_space))
            self.low = np.concatenate([box.low.ravel() for box in boxes], dtype=np.float64)
            self.high = np.concatenate([box.high.ravel() for box in boxes], dtype=np.float64)
            self.middle, self.reach = (self.high + self.low) / 2, (self.high - self.low) / 2
            whole = [np.full(box.low.size, box.dtype.kind != "f") for box in boxes]
            self.whole = np.flatnonzero(np.concatenate(whole))
            self.action_size = len(self.low)

    def observation(self, raw: Any) -> np.ndarray:
        """Always a new array, since envs may reuse theirs."""
        if not isinstance(self.observation_space, spaces.Box):
            raw = spaces.flatten(self.observation_space, raw)
        flat = np.asarray(raw, np.float32).reshape(-1)
        if len(flat) != self.observation_size:
            raise ValueError(
                f"the observation has {len(flat)} numbers, and its space {self.observation_size}"
            )
        return flat * self.observation_scale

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

    def random_actions(self, count: int, rng: np.random.Generator) -> np.ndarray:
        if self.choices:
            return rng.integers(self.choices, size=(count, 1)).astype(np.float32)
        return rng.uniform(-1, 1, (count, self.action_size)).astype(np.float32)

    def sizes(self) -> str:
        """Equal for two tasks exactly when a network for one fits the other."""
        actions = f"{self.choices} discrete" if self.choices else f"{self.action_size} continuous"
        return f"{self.observation_size} observations, {actions} actions"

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


def _leaves(space: spaces.Space[Any]) -> Iterator[spaces.Space[Any]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            yield from _leaves(part)
    else:
        yield space


def _holds_bytes(space: spaces.Space[Any]) -> bool:
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and bool((space.high == 255).all())
    )


def _is_image(space: spaces.Box) -> bool:
    smallest_side = 8 if _holds_bytes(space) else 32
    sides = sum(size >= smallest_side for size in space.shape)
    return sides >= 2 and (_holds_bytes(space) or len(space.shape) > 2)


def _check_observations(name: str, space: spaces.Space[Any]) -> None:
    flat = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary
    for leaf in _leaves(space):
        if not isinstance(leaf, flat):
            raise UserError(
                f"{name} observes a {type(leaf).__name__} space, which is not supported. Wrap the "
                "env to give Box, Discrete, MultiDiscrete or MultiBinary, or Dict or Tuple of them."
            )
        if isinstance(leaf, spaces.Box) and _is_image(leaf):
            remedy = "Use a state vector, or wrap the env in gymnasium's FlattenObservation."
            if name.startswith("ALE/"):
                remedy = f"Train from the console's RAM with: {ram_command(name[4:-3])}"
            raise UserError(
                f"{name} observes images of shape {leaf.shape}, and sackit has no convolutional "
                f"encoder. {remedy}"
            )
    if not sum(map(spaces.flatdim, _leaves(space))):
        raise UserError(f"{name} observes nothing. Give it at least one number to observe.")


def _check_actions(name: str, space: spaces.Space[Any]) -> None:
    if isinstance(space, spaces.Discrete):
        return
    for leaf in list(_leaves(space)) or [space]:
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
