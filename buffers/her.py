"""Hindsight experience replay (arXiv 1707.01495), with goals from the episode's future.

It wraps one env's n-step window. When an episode ends, each of its steps gives more transitions, as
if the goal had been one that was achieved later. They are stored like any other, so they work with
every buffer. The env supplies the new rewards: see agents/envs/hindsight.py.
Copy it into a folder with n_step.py.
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
        # The lowest goal reward that has ended a real episode, and the highest that has not.
        self.lowest_win = math.inf
        self.highest_going_on = -math.inf

    def push(self, *step: Any) -> list[Row]:
        observation, action, _, next_observation = step[:4]
        self.episode.append((observation, action, next_observation))
        return self.window.push(*step)

    def relabel(self, info: dict[str, Any]) -> list[Row]:
        """Returns the relabelled transitions if `info` has hindsight rewards, and otherwise none.

        Call it after `push`, with that step's info.
        """
        if "hindsight" not in info:
            return []
        episode = self.episode
        self.episode = []
        lowest_win, highest_going_on = info["hindsight_ends"]
        self.lowest_win = min(self.lowest_win, float(lowest_win))
        self.highest_going_on = max(self.highest_going_on, float(highest_going_on))
        # A goal reward counts as ending the episode only if no real episode has outlasted it.
        winning_reward = math.inf
        if self.lowest_win > self.highest_going_on:
            winning_reward = self.lowest_win

        transitions = []
        for now, new_goals in enumerate(info["hindsight"].tolist()):
            observation, action, _ = episode[now]
            # `outcomes` has three numbers for each of the next n steps.
            for goal_step, *outcomes in new_goals:
                _, _, goal_observation = episode[int(goal_step)]
                goal = goal_observation.view(np.float32)[self.achieved]
                total = 0.0
                discount = 1.0
                for last in range(now, min(now + self.window.steps, len(episode))):
                    start = 3 * (last - now)
                    reward, goal_reward, terminated = outcomes[start : start + 3]
                    total += discount * reward
                    if terminated or goal_reward >= winning_reward:
                        discount = 0.0
                    else:
                        discount *= self.window.gamma
                    if discount == 0:
                        break
                _, _, next_observation = episode[last]
                before = self.aimed(observation, goal)
                after = self.aimed(next_observation, goal)
                transitions.append((before, action, total, after, discount))
        return transitions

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
