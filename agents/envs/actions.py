"""An env's actions as the learner has them: numbers in [-1, 1], an index, or one-hot choices."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from ..errors import UserError
from .layout import leaves, take

LARGEST_BOUND = 1e9  # envs write "unbounded" as a huge number too
COUNTABLE = spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


class Actions:
    def __init__(self, name: str, space: spaces.Space[Any]) -> None:
        self.action_space = space
        self.choices: int | None = None  # of a Discrete space
        self.factors: list[int] = []  # or the sizes of several choices that are made at once
        self.whole = np.zeros(0, int)  # or which of the numbers in boxes are rounded
        parts: list[Any] = [leaf for _, leaf in leaves(space)]
        if isinstance(space, spaces.Discrete):
            self.choices, self.action_size = int(space.n), 1
        elif parts and all(isinstance(part, COUNTABLE) for part in parts):
            options = np.concatenate([_sizes_and_starts(part) for part in parts], axis=1)
            self.factors, self.starts = options.tolist()
            self.action_size = sum(self.factors)
        else:
            _check_boxes(name, space, parts)
            self.low = np.concatenate([box.low.ravel() for box in parts], dtype=np.float64)
            self.high = np.concatenate([box.high.ravel() for box in parts], dtype=np.float64)
            self.middle, self.reach = (self.high + self.low) / 2, (self.high - self.low) / 2
            whole = [np.full(box.low.size, box.dtype.kind != "f") for box in parts]
            self.whole = np.flatnonzero(np.concatenate(whole))
            self.action_size = len(self.low)
        self.options = [self.choices] if self.choices else self.factors  # which a mask covers
        self.combinations = math.prod(self.options) if self.options else None
        self.offsets = np.cumsum([0, *self.options])

    def action(self, action: np.ndarray) -> Any:
        """The member of the env's action space that the learner's `action` stands for.

        For `[envs, actions]`, each array in the result has the envs first.
        """
        space: Any = self.action_space
        if self.choices:
            values = action.astype(int) + space.start
        elif self.factors:
            values = self.largest(action) + self.starts
        else:
            values = np.minimum(np.maximum(self.middle + self.reach * action, self.low), self.high)
            if len(self.whole):
                values[..., self.whole] = values[..., self.whole].round()
            if len(space.shape or ()) == 1:
                return values.astype(space.dtype)
        return _member(space, values)[0]

    def learner_action(self, action: Any) -> np.ndarray:
        """The opposite of `action`. One outside a box's bounds comes out beyond [-1, 1]."""
        space = self.action_space
        if isinstance(space, spaces.Discrete):
            return np.asarray(action, np.float32).reshape(1) - np.float32(space.start)
        flat = np.concatenate([np.ravel(take(action, path)) for path, _ in leaves(space)])
        if self.factors:
            return self.one_hot(flat - self.starts)
        return ((flat - self.middle) / np.where(self.reach, self.reach, 1)).astype(np.float32)

    def random_actions(
        self, count: int, rng: np.random.Generator, masks: np.ndarray | None = None
    ) -> np.ndarray:
        if self.factors or masks is not None:
            scores = rng.random((count, self.offsets[-1])) + (0 if masks is None else masks > 0)
            chosen = self.largest(scores)
            return self.one_hot(chosen) if self.factors else chosen.astype(np.float32)
        if self.choices:
            return rng.integers(self.choices, size=(count, 1)).astype(np.float32)
        return rng.uniform(-1, 1, (count, self.action_size)).astype(np.float32)

    def largest(self, scores: np.ndarray) -> np.ndarray:
        """`[..., options]` -> `[..., choices]`."""
        pieces = np.split(scores, self.offsets[1:-1], axis=-1)
        return np.stack([piece.argmax(axis=-1) for piece in pieces], axis=-1)

    def one_hot(self, chosen: np.ndarray) -> np.ndarray:
        options = np.concatenate([np.arange(size) for size in self.factors])
        return (chosen.repeat(self.factors, axis=-1) == options).astype(np.float32)


def _sizes_and_starts(space: Any) -> np.ndarray:
    if isinstance(space, spaces.MultiBinary):
        return np.tile([[2], [0]], math.prod(space.shape))
    sizes = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return np.array([np.ravel(sizes), np.ravel(space.start)], np.int64)


def _member(space: Any, values: np.ndarray) -> tuple[Any, np.ndarray]:
    """And the values that are left for the spaces after it."""
    if space.shape is None:  # a Dict or a Tuple
        parts = dict(space.items() if isinstance(space, spaces.Dict) else enumerate(space))
        for key, part in parts.items():
            parts[key], values = _member(part, values)
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values()), values
    size = math.prod(space.shape)
    member = values[..., :size].astype(space.dtype).reshape(values.shape[:-1] + space.shape)
    alone = not member.ndim and isinstance(space, spaces.Discrete)
    return int(member) if alone else member, values[..., size:]


def bounded(space: Any, bound: float) -> Any:
    """With each box cut down to [-bound, bound]."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, bounded(part, bound)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(bounded(part, bound) for part in space)
    if not isinstance(space, spaces.Box):
        raise UserError(f"--action_bound is for continuous actions, and these are {space}.")
    low, high = np.maximum(space.low, -bound), np.minimum(space.high, bound)
    if (low > high).any():
        raise UserError(f"--action_bound {bound:g} leaves nothing of {space}. Give a larger one.")
    return spaces.Box(low.astype(space.dtype), high.astype(space.dtype), dtype=space.dtype)


def _check_boxes(name: str, space: spaces.Space[Any], parts: list[Any]) -> None:
    for part in parts or [space]:
        if not isinstance(part, spaces.Box) or not part.low.size:
            raise UserError(
                f"{name} acts in {space}, which is not supported. Wrap the env to take Box spaces "
                "alone, or Discrete, MultiDiscrete and MultiBinary ones alone, in any nesting."
            )
        if not (np.abs(np.array([part.low, part.high], np.float64)) < LARGEST_BOUND).all():
            raise UserError(
                f"{name} has unbounded actions, {part}, and SAC squashes actions into the bounds. "
                "Add --action_bound 1 for [-1, 1], or set the low and high of the env's "
                "action_space to the range that it really uses."
            )
