"""Turns steps into n-step transitions before they reach replay, for one env or for many at once.

A transition holds the discounted sum of up to n rewards, and the whole factor for bootstrapping:
gamma^k after k steps, or 0 after termination. No transition crosses the end of an episode, and
every step starts exactly one transition.
Needs no sibling file.
"""

from collections import deque
from collections.abc import Iterable
from typing import Any

import numpy as np

# observation, action, reward, next observation, discount
Row = tuple[np.ndarray, np.ndarray, float, np.ndarray, float]


class NStep:
    """Serves a loop of your own over one env. It also defines what `VectorNStep` must give."""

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
        """Returns the transitions that this step completes.

        The arrays are kept without a copy, so do not reuse them.
        """
        self.window.append((observation, action, reward))
        if terminated or truncated:
            return self.flush(next_observation, terminated)
        if len(self.window) == self.steps:
            return [self.pop(next_observation, terminated=False)]
        return []

    def flush(self, last_observation: np.ndarray, terminated: bool) -> list[Row]:
        """Ends the episode, and returns the shorter transitions that start at its last steps."""
        return [self.pop(last_observation, terminated) for _ in range(len(self.window))]

    def pop(self, next_observation: np.ndarray, terminated: bool) -> Row:
        total = 0.0
        discount = 1.0
        for _, _, reward in self.window:
            total += discount * reward
            discount *= self.gamma
        observation, action, _ = self.window.popleft()
        if terminated:
            discount = 0.0
        return observation, action, total, next_observation, discount

    def state(self) -> list[Any]:
        return list(self.window)

    def load_state(self, state: list[Any]) -> None:
        self.window = deque(state)


class VectorNStep:
    """Gives the same transitions as one `NStep` for each env, as columns in the envs' order."""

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
        """Returns the columns of the transitions that these steps complete, and the env of each.

        `steps` has an `[envs, ...]` array for each argument of `NStep.push`, and `valid`. A step
        that is not valid starts no transition, and must either end an episode or come between two.
        """
        self.window.append((steps.observations, steps.actions, steps.rewards))
        self.time += 1
        any_ended = np.count_nonzero(steps.terminated) or np.count_nonzero(steps.truncated)
        is_interrupted = any_ended or np.count_nonzero(steps.valid) < len(self.envs)
        is_filling = self.time - self.latest_start < self.steps  # an episode is under n steps old
        if is_interrupted or is_filling:
            return self.uneven(steps)
        observations, actions, totals = self.window[0]
        for ahead in range(1, self.steps):
            _, _, rewards = self.window[ahead]
            totals = totals + self.powers[ahead] * rewards
        columns = [observations, actions, totals, steps.next_observations, self.full_discounts]
        return columns, self.envs

    def uneven(self, steps: Any) -> tuple[list[np.ndarray], np.ndarray]:
        """Returns the result of `push` when some envs complete no transition, or several."""
        ended = steps.terminated | steps.truncated
        size = len(self.window)
        ages = np.arange(size, 0, -1)[:, None]  # pushes since each place of the window
        # [window, envs]: the number of steps that a transition from each place would sum
        spans = ages - ~steps.valid
        starts_transition = (ages <= self.time - self.starts) & (spans > 0)  # in this episode
        is_complete = ended | (spans == self.steps)
        due = starts_transition & is_complete
        envs, places = due.T.nonzero()
        observations, actions, rewards = _stacked(self.window)
        rewards[-1] *= steps.valid
        totals = np.zeros(rewards.shape)
        for ahead in range(size):
            totals[: size - ahead] += self.powers[ahead] * rewards[ahead:]
        discounts = self.powers[spans[places, envs]] * ~steps.terminated[envs]
        self.starts[ended | ~steps.valid] = self.time
        self.latest_start = self.starts.max()
        columns = [
            observations[places, envs],
            actions[places, envs],
            totals[places, envs],
            steps.next_observations[envs],
            discounts,
        ]
        return columns, envs

    def state(self) -> list[Any]:
        """Returns a list with the state that each env's own `NStep` would have."""
        window = list(self.window)
        waiting = np.minimum(self.time - self.starts, self.steps - 1)
        states = []
        for env, count in enumerate(waiting):
            env_steps = []
            for observations, actions, rewards in window[len(window) - count :]:
                env_steps.append((observations[env], actions[env], float(rewards[env])))
            states.append(env_steps)
        return states

    def load_state(self, state: list[Any]) -> None:
        longest = max(state, key=len)  # it fills the places before the others' episodes
        self.time = len(longest)
        self.starts = np.array([len(longest) - len(own) for own in state])
        self.latest_start = self.starts.max()
        filled = [longest[:start] + own for start, own in zip(self.starts, state, strict=True)]
        self.window.clear()
        for place in zip(*filled, strict=True):
            self.window.append(_stacked(place))


def _stacked(steps: Iterable[tuple[Any, Any, Any]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns the steps' observations, actions and rewards, each stacked along a new first axis."""
    observations, actions, rewards = zip(*steps, strict=True)
    return np.array(observations), np.array(actions), np.array(rewards)
