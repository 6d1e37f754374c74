"""Hindsight experience replay (arXiv 1707.01495), with goals from the episode's future.

It wraps one env's n-step window. When an episode ends, each of its steps gives more rows, as if
the goal had been one that was achieved later. They are stored like any other, so they work with
every buffer. The env supplies the new rewards: see agents/envs/hindsight.py.
Copy with n_step.py.
"""

import math
from typing import Any

import numpy as np

from .n_step import NStep, Row


class HindsightWindow:
    def __init__(self, window: NStep, achieved: tuple[int, int], desired: tuple[int, int]) -> None:
        """`achieved` and `desired` are where the goals start and end in an observation."""
        self.window = window
        self.achieved = slice(*achieved)
        self.desired = slice(*desired)
        self.episode: list[Any] = []  # observation, action and next observation of each step
        # Goal rewards at which real episodes have ended in success, and have gone on.
        self.lowest_win = math.inf
        self.highest_going_on = -math.inf

    def push(self, *step: Any) -> list[Row]:
        self.episode.append((step[0], step[1], step[3]))
        return self.window.push(*step)

    def relabel(self, info: dict[str, Any]) -> list[Row]:
        """Call it after `push`, with that step's info."""
        if "hindsight" not in info:
            return []
        episode = self.episode
        self.episode = []
        self.lowest_win = min(self.lowest_win, float(info["hindsight_ends"][0]))
        self.highest_going_on = max(self.highest_going_on, float(info["hindsight_ends"][1]))
        winning = self.lowest_win if self.lowest_win > self.highest_going_on else math.inf
        rows = []
        for now, lines in enumerate(info["hindsight"].tolist()):
            observation, action, _ = episode[now]
            for future, *ahead in lines:
                goal = episode[int(future)][2].view(np.float32)[self.achieved]
                total = 0.0
                discount = 1.0
                for last in range(now, min(now + self.window.steps, len(episode))):
                    reward, paid, terminated = ahead[3 * (last - now) :][:3]
                    total += discount * reward
                    discount *= 0 if terminated or paid >= winning else self.window.gamma
                    if not discount:
                        break
                before, after = (self.aimed(seen, goal) for seen in (observation, episode[last][2]))
                rows.append((before, action, total, after, discount))
        return rows

    def aimed(self, observation: np.ndarray, goal: np.ndarray) -> np.ndarray:
        changed = observation.copy()
        changed.view(np.float32)[self.desired] = goal
        return changed

    def flush(self, last_observation: np.ndarray, terminated: bool) -> list[Row]:
        self.episode = []
        return self.window.flush(last_observation, terminated)

    def state(self) -> list[Any]:
        return [self.window.state(), list(self.episode), self.lowest_win, self.highest_going_on]

    def load_state(self, state: list[Any]) -> None:
        self.window.load_state(state[0])
        self.episode, self.lowest_win, self.highest_going_on = state[1:]
