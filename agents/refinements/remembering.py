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
        """Clears the state of every env, or only of those that the mask `where` picks."""
        if where is None:
            self.states = np.zeros((0, self.size), np.float32)
            self.before = self.states
        elif len(self.states):
            self.states[where] = 0

    def __call__(self, observations: np.ndarray, **options: Any) -> np.ndarray:
        if len(self.states):
            self.before = self.states
        else:
            self.before = np.zeros((len(observations), self.size), np.float32)
        actions, units = self.act(observations, self.before, **options)
        self.states = np.concatenate([units, actions], axis=1)
        return actions

    def columns(self, steps: Any) -> np.ndarray:
        """Returns, for replay, each step's starting state, and then 1 if it began an episode."""
        if not len(self.states):
            return np.ones((len(steps.valid), self.size + 1))  # these steps only end episodes
        self.states[:, -steps.actions.shape[1] :] = steps.actions  # which may have been random
        self.reset(steps.terminated | steps.truncated | ~steps.valid)
        return np.column_stack([self.before, ~self.before.any(axis=1)])

    def state(self) -> list[np.ndarray]:
        return [self.states, self.before]

    def load_state(self, state: list[np.ndarray]) -> None:
        states, before = state
        self.states = np.array(states)
        self.before = np.array(before)
