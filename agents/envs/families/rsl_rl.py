"""Adapts rsl_rl's `VecEnv`, which Isaac Lab, mjlab, MuJoCo Playground and Genesis offer.

It has no spaces and takes no seed. A step gives one `done`, and `time_outs` among its extras.
"""

import inspect
import math
from typing import Any

from gymnasium import spaces

from .adapter import Adapter, innermost


class RslRl(Adapter):
    autoreset_mode = "SameStep"

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.single_observation_space = _space_of(self.reset()[0])
        if hasattr(env, "num_actions"):
            bound = getattr(env, "clip_actions", None) or math.inf
            self.single_action_space = spaces.Box(-bound, bound, (env.num_actions,))

    @staticmethod
    def takes(env: Any) -> bool:
        if hasattr(env, "get_observations") and hasattr(env, "num_actions"):
            return True
        is_a_wrapper = innermost(env) is not env
        return is_a_wrapper and not inspect.signature(env.reset).parameters

    def reset(self, seed: int | None = None) -> Any:
        """The interface has no reset, so an env without one goes on from where it is."""
        if seed is not None and hasattr(self.env, "seed"):
            self.env.seed(seed)
        given = self.env.reset() if hasattr(self.env, "reset") else None
        if hasattr(self.env, "get_observations"):
            given = self.env.get_observations()
        observations, extras = given if isinstance(given, tuple) else (given, {})
        return _groups(observations, extras), {}

    def step(self, actions: Any) -> Any:
        observations, rewards, dones, extras = self.env.step(actions)
        ended = dones != 0
        truncated = ended & (extras.get("time_outs", False) != 0)
        return _groups(observations, extras), rewards, ended & ~truncated, truncated, extras


def _groups(observations: Any, extras: Any) -> Any:
    """Returns the observations, grouped with the critic's if those come among the extras.

    That is where rsl_rl put the critic's observations before version 3.
    """
    critic = (extras or {}).get("observations", {}).get("critic")
    if hasattr(observations, "items") or critic is None:
        return observations
    return {"policy": observations, "critic": critic}


def _space_of(observations: Any) -> spaces.Space[Any]:
    if hasattr(observations, "items"):
        return spaces.Dict([(key, _space_of(group)) for key, group in observations.items()])
    return spaces.Box(-math.inf, math.inf, tuple(observations.shape[1:]))
