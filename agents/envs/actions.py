"""Converts between an env's actions and the learner's: numbers in [-1, 1], then one-hot choices.

For a single Discrete space, the learner's action is an index instead.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import UserError
from .layout import leaves, take

LARGEST_BOUND = 1e9  # envs write "unbounded" as a huge number too
SLACK = 1e-4  # how far a given action may exceed its bounds, as a share of half their range
COUNTABLE = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


class Actions:
    def __init__(self, name: str, space: spaces.Space[Any]) -> None:
        self.action_space = space
        self.is_flat = len(space.shape or ()) == 1
        parts: list[Any] = [leaf for _, leaf in leaves(space)]
        counted = [part for part in parts if isinstance(part, COUNTABLE)]
        boxes = [part for part in parts if not isinstance(part, COUNTABLE)]
        _check_boxes(name, space, boxes)
        if not any(math.prod(part.shape) for part in parts):
            raise UserError(f"{name} acts in {space}, which is empty. Give it at least one action.")
        self.choices = int(space.n) if isinstance(space, spaces.Discrete) else None
        options = np.concatenate([np.zeros((2, 0), int), *map(_sizes_and_starts, counted)], axis=1)
        # These are the sizes and first values of the choices, in any space but a single Discrete.
        self.factors: list[int] = []
        self.starts: list[int] = []
        if not self.choices:
            self.factors, self.starts = options.tolist()
        self.low = np.concatenate([[], *(box.low.ravel() for box in boxes)], dtype=np.float64)
        self.high = np.concatenate([[], *(box.high.ravel() for box in boxes)], dtype=np.float64)
        self.middle = (self.high + self.low) / 2
        self.reach = (self.high - self.low) / 2
        whole = [np.full(box.low.size, box.dtype.kind != "f") for box in boxes]
        self.whole = np.flatnonzero(np.concatenate([[], *whole]))  # which numbers are rounded
        self.continuous = len(self.low)
        self.action_size = 1 if self.choices else self.continuous + sum(self.factors)
        # `order` gives the index of each of the env's numbers when those of the boxes come first.
        is_choice = [np.full(math.prod(part.shape), isinstance(part, COUNTABLE)) for part in parts]
        self.order = np.concatenate(is_choice).argsort(kind="stable").argsort()
        self.options = [self.choices] if self.choices else self.factors  # a mask covers these
        self.offsets = np.cumsum([0, *self.options])

    def to_env(self, action: np.ndarray) -> Any:
        """Returns the member of the env's action space that the learner's `action` stands for.

        For a batch of shape `[envs, actions]`, each array in the result has the envs first.
        """
        space: Any = self.action_space
        if self.choices:
            return _member(space, action.astype(int) + space.start)[0]
        if not self.continuous:
            return _member(space, self.largest(action) + self.starts)[0]
        numbers = action[..., : self.continuous] if self.factors else action
        values = self.middle + self.reach * numbers.astype(float)
        values = np.minimum(np.maximum(values, self.low), self.high)
        if len(self.whole):
            values[..., self.whole] = values[..., self.whole].round()
        if self.factors:
            chosen = self.largest(action[..., self.continuous :]) + self.starts
            values = np.concatenate([values, chosen], axis=-1)[..., self.order]
        if self.is_flat:
            return values.astype(space.dtype)
        return _member(space, values)[0]

    def from_env(self, action: Any) -> np.ndarray:
        """Inverts `to_env`. An action outside a box's bounds comes out beyond [-1, 1]."""
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return np.asarray(action, np.float32).reshape(1) - np.float32(space.start)
        flat = np.concatenate([np.ravel(take(action, path)) for path, _ in leaves(space)])
        values, chosen = np.split(flat[self.order.argsort()], [self.continuous])
        values = (values - self.middle) / np.where(self.reach, self.reach, 1)
        return np.concatenate([values, self.one_hot(chosen - self.starts)], dtype=np.float32)

    def checked(self, action: Any, slack: float = SLACK) -> np.ndarray:
        """Converts an action that a user gives to the learner's form, or raises if it is invalid.

        An action that exceeds its bounds by at most `slack` is clipped.
        """
        try:
            numbers = self.from_env(action)
        except (ValueError, LookupError, TypeError):
            numbers = np.full(self.action_size, np.nan)
        values = numbers[: self.continuous]
        chosen = numbers[self.continuous :]
        if self.choices:
            is_legal = chosen[0] in range(self.choices)
        else:
            is_legal = chosen.sum() == len(self.factors)
        shape = self.action_space.shape
        fits = shape is None or np.size(action) == math.prod(shape)
        if not (fits and is_legal and (np.abs(values) <= 1 + slack).all()):
            raise UserError(f"The action {action!r} is not in {self.action_space}.")
        return np.concatenate([values.clip(-1, 1), chosen])

    def random(
        self, count: int, rng: np.random.Generator, masks: np.ndarray | None = None
    ) -> np.ndarray:
        if self.choices and masks is None:
            return rng.integers(self.choices, size=(count, 1)).astype(np.float32)
        values = rng.uniform(-1, 1, (count, self.continuous)).astype(np.float32)
        if not self.options:
            return values
        scores = rng.random((count, self.offsets[-1]))
        if masks is not None:
            scores = scores + (masks > 0)  # every legal option now outscores the illegal ones
        chosen = self.largest(scores)
        if self.factors:
            chosen = self.one_hot(chosen)
        return np.hstack([values, chosen], dtype="f")

    def largest(self, scores: np.ndarray) -> np.ndarray:
        """Returns the best-scoring option of each choice: `[..., options]` -> `[..., choices]`."""
        pieces = np.split(scores, self.offsets[1:-1], axis=-1)
        return np.stack([piece.argmax(axis=-1) for piece in pieces], axis=-1)

    def one_hot(self, chosen: np.ndarray) -> np.ndarray:
        options: list[int] = []
        for size in self.factors:
            options.extend(range(size))
        return (chosen.repeat(self.factors, axis=-1) == options).astype(np.float32)


def _sizes_and_starts(space: Any) -> np.ndarray:
    if isinstance(space, spaces.MultiBinary):
        return np.tile([[2], [0]], math.prod(space.shape))
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.array([np.ravel(sizes), np.ravel(space.start)], np.int64)


def _member(space: Any, values: np.ndarray) -> tuple[Any, np.ndarray]:
    """Returns a member of `space` made of the leading `values`, and the values left over."""
    if space.shape is None:  # a Dict or a Tuple
        parts = dict(space.items() if isinstance(space, spaces.Dict) else enumerate(space))
        for key, part in parts.items():
            parts[key], values = _member(part, values)
        if isinstance(space, spaces.Dict):
            return parts, values
        return tuple(parts.values()), values
    size = math.prod(space.shape)
    member = values[..., :size].astype(space.dtype).reshape(values.shape[:-1] + space.shape)
    rest = values[..., size:]
    if member.ndim == 0 and isinstance(space, spaces.Discrete):
        return int(member), rest
    return member, rest


def bounded(space: Any, bound: float) -> Any:
    """Returns the space with each box cut down to [-bound, bound]."""
    if not any(isinstance(leaf, spaces.Box) for _, leaf in leaves(space)):
        raise UserError(f"--action_bound is for continuous actions, and these are {space}.")
    return _bounded(space, bound)


def _bounded(space: Any, bound: float) -> Any:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _bounded(part, bound)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(_bounded(part, bound) for part in space)
    if not isinstance(space, spaces.Box):
        return space
    low = np.maximum(space.low, -bound)
    high = np.minimum(space.high, bound)
    if (low > high).any():
        raise UserError(f"--action_bound {bound:g} leaves nothing of {space}. Give a larger one.")
    return spaces.Box(low.astype(space.dtype), high.astype(space.dtype), dtype=space.dtype)


def _check_boxes(name: str, space: spaces.Space[Any], parts: list[Any]) -> None:
    for part in parts:
        if not isinstance(part, spaces.Box):
            raise UserError(
                f"{name} acts in {space}, which is not supported. Wrap the env to take Box, "
                "Discrete, MultiDiscrete or MultiBinary spaces, or a Dict or Tuple of them."
            )
        if not (np.abs(np.array([part.low, part.high], np.float64)) < LARGEST_BOUND).all():
            raise UserError(
                f"{name} has unbounded actions, {part}, and SAC squashes actions into the bounds. "
                "Add --action_bound 1 for [-1, 1], or set the low and high of the env's "
                "action_space to the range that it really uses."
            )
