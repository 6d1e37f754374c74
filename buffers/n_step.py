"""Turns steps into n-step rows, before they reach replay: for one env, and for many at once.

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
    """For a loop of your own over one env. It also defines what `VectorNStep` must give."""

    def __init__(self, steps: int, gamma: float) -> None:
        self.steps = steps
        self.gamma = gamma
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
        total = 0.0
        discount = 1.0
        for _, _, reward in self.window:
            total += discount * reward
            discount *= self.gamma
        observation, action, _ = self.window.popleft()
        return observation, action, total, next_observation, 0.0 if terminated else discount

    def state(self) -> list[Any]:
        return list(self.window)

    def load_state(self, state: list[Any]) -> None:
        self.window = deque(state)


class VectorNStep:
    """The rows of one `NStep` for each env, in the order of the envs, as columns."""

    def __init__(self, steps: int, gamma: float, count: int) -> None:
        self.steps = steps
        self.envs = np.arange(count)
        self.powers = np.cumprod([1.0] + [gamma] * steps)
        self.full_discounts = np.full(count, self.powers[steps])
        self.window: deque[tuple[np.ndarray, np.ndarray, np.ndarray]] = deque(maxlen=steps)
        self.time = 0  # pushes so far
        self.starts = np.zeros(count, int)  # the time at which each env's episode began
        self.latest_start = 0

    def push(self, steps: Any) -> tuple[list[np.ndarray], np.ndarray]:
        """The columns of the rows that these steps complete, and the env of each row.

        `steps` has an `[envs, ...]` array for each argument of `NStep.push`, and `valid`. A step
        that is not valid starts no row, and must either end an episode or come between two.
        """
        self.window.append((steps.observations, steps.actions, steps.rewards))
        self.time += 1
        ends = np.count_nonzero(steps.terminated) or np.count_nonzero(steps.truncated)
        breaks = ends or np.count_nonzero(steps.valid) < len(self.envs)
        if breaks or self.time - self.latest_start < self.steps:
            return self.uneven(steps)
        observations, actions, totals = self.window[0]
        for age in range(1, self.steps):
            totals = totals + self.powers[age] * self.window[age][2]
        following = steps.next_observations
        return [observations, actions, totals, following, self.full_discounts], self.envs

    def uneven(self, steps: Any) -> tuple[list[np.ndarray], np.ndarray]:
        """When some envs give no row, or several."""
        ended = steps.terminated | steps.truncated
        size = len(self.window)
        ages = np.arange(size, 0, -1)[:, None]  # pushes since each place of the window
        spans = ages - ~steps.valid  # [window, envs]: the steps that a row from there would sum
        due = (ages <= self.time - self.starts) & (spans > 0) & (ended | (spans == self.steps))
        envs, places = due.T.nonzero()
        observations, actions, rewards = map(np.array, zip(*self.window, strict=True))
        rewards[-1] *= steps.valid
        totals = np.zeros(rewards.shape)
        for ahead in range(size):
            totals[: size - ahead] += self.powers[ahead] * rewards[ahead:]
        discounts = self.powers[spans[places, envs]] * ~steps.terminated[envs]
        self.starts[ended | ~steps.valid] = self.time
        self.latest_start = self.starts.max()
        begun = [column[places, envs] for column in (observations, actions, totals)]
        return [*begun, steps.next_observations[envs], discounts], envs

    def state(self) -> list[Any]:
        """That of each env's `NStep`."""
        window = list(self.window)
        waiting = np.minimum(self.time - self.starts, self.steps - 1)
        return [
            [(o[env], a[env], float(r[env])) for o, a, r in window[len(window) - count :]]
            for env, count in enumerate(waiting)
        ]

    def load_state(self, state: list[Any]) -> None:
        longest = max(state, key=len)  # it fills the places before the others' episodes
        self.time = len(longest)
        self.starts = np.array([len(longest) - len(own) for own in state])
        self.latest_start = self.starts.max()
        filled = [longest[:start] + own for start, own in zip(self.starts, state, strict=True)]
        self.window.clear()
        for place in zip(*filled, strict=True):
            observations, actions, rewards = map(np.array, zip(*place, strict=True))
            self.window.append((observations, actions, rewards))
