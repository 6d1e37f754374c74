"""Turns one env's steps into n-step rows, before they reach replay.

A row holds the discounted sum of up to n rewards, and the whole factor for bootstrapping:
gamma^k after k steps, or 0 after termination. No row crosses the end of an episode, and every
step starts exactly one row. Needs no sibling file.
"""

from collections import deque
from typing import Any

import numpy as np

# observation, action, reward, next observation, discount
Row = tuple[np.ndarray, np.ndarray, float, np.ndarray, float]


class NStep:
    def __init__(self, steps: int, gamma: float) -> None:
        self.steps, self.gamma = steps, gamma
        self.window: deque[tuple[np.ndarray, np.ndarray, float]] = deque()

    def push(
        self,
        observation: np.ndarray,
        action: np.ndarray,
        reward: float,
        next_observation: np.ndarray,
        terminated: bool,
        truncated: bool,
    ) -> list[Row]:
        """The rows that this step completes. The arrays are kept, so do not reuse them."""
        self.window.append((observation, action, reward))
        if terminated or truncated:
            return self.flush(next_observation, terminated)
        return [self.pop(next_observation, False)] if len(self.window) == self.steps else []

    def flush(self, last_observation: np.ndarray, terminated: bool) -> list[Row]:
        """Ends the episode, giving the shorter rows of its last steps."""
        return [self.pop(last_observation, terminated) for _ in range(len(self.window))]

    def pop(self, next_observation: np.ndarray, terminated: bool) -> Row:
        total, discount = 0.0, 1.0
        for _, _, reward in self.window:
            total += discount * reward
            discount *= self.gamma
        observation, action, _ = self.window.popleft()
        return observation, action, total, next_observation, 0.0 if terminated else discount

    def state(self) -> list[Any]:
        return list(self.window)

    def load_state(self, state: list[Any]) -> None:
        self.window = deque(state)
