"""Acting with a memory: each env's state is carried from step to step. Needs no sibling file."""

from collections.abc import Callable
from typing import Any

import numpy as np


class Remembering:
    def __init__(self, act: Callable[..., Any], size: int) -> None:
        """`act` takes observations and states of this `size`, and gives actions and new units."""
        self.act = act
        self.size = size
        self.reset()

    def reset(self, where: np.ndarray | None = None) -> None:
        """For all envs, or for those that a mask picks."""
        if where is None:
            self.states = self.before = np.zeros((0, self.size), np.float32)
        elif len(self.states):
            self.states[where] = 0

    def __call__(self, observations: np.ndarray, **options: Any) -> np.ndarray:
        fresh = not len(self.states)
        self.before = np.zeros((len(observations), self.size), "f") if fresh else self.states
        actions, units = self.act(observations, self.before, **options)
        self.states = np.concatenate([units, actions], axis=1)
        return actions

    def columns(self, steps: Any) -> np.ndarray:
        """For replay: the states that these steps began with, and 1 where an episode did too."""
        if not len(self.states):
            return np.ones((len(steps.valid), self.size + 1))  # these steps only end episodes
        self.states[:, -steps.actions.shape[1] :] = steps.actions  # which may have been random
        self.reset(steps.terminated | steps.truncated | ~steps.valid)
        return np.column_stack([self.before, ~self.before.any(axis=1)])

    def state(self) -> list[np.ndarray]:
        return [self.states, self.before]

    def load_state(self, state: list[np.ndarray]) -> None:
        self.states, self.before = map(np.array, state)
