"""Adapts VMAS, which uses lists with an entry for each agent, and never resets by itself.

One policy sees all agents' observations and chooses all their actions, for their mean reward.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from ..spaces import as_gymnasium
from .adapter import Adapter, innermost, is_from


class Vmas(Adapter):
    autoreset_mode = "Disabled"

    def __init__(self, env: Any) -> None:
        super().__init__(innermost(env))  # its Gymnasium wrappers cannot reset one env
        self.single_observation_space = _by_agent(self.env.observation_space)
        self.single_action_space = _by_agent(self.env.action_space)
        self.max_episode_steps = self.env.max_steps

    @staticmethod
    def takes(env: Any) -> bool:
        return is_from("vmas", env)

    @property
    def episode_length_buf(self) -> Any:
        return self.env.steps

    def reset(self, seed: int | None = None, options: Any = None) -> Any:
        if options is not None:
            for index in np.flatnonzero(options["reset_mask"]).tolist():
                self.env.reset_at(index, return_observations=False)
            [observations] = self.env.get_from_scenario(True, False, False, False)
            return _in_order(observations), {}
        return _in_order(self.env.reset(seed=seed)), {}

    def step(self, actions: Any) -> Any:
        observations, rewards, *_ = self.env.step(list(actions))
        terminated = self.env.scenario.done()
        truncated = self.env.steps >= (self.env.max_steps or np.inf)
        reward = sum(_in_order(rewards)) / len(rewards)
        return _in_order(observations), reward, terminated, truncated, {}


def _in_order(values: Any) -> tuple[Any, ...]:
    return tuple(values.values() if isinstance(values, dict) else values)


def _by_agent(space: Any) -> Any:
    return spaces.Tuple(map(as_gymnasium, _in_order(space.spaces)))
