"""Adapts envs with the `reset` and `step` of the old `gym`, and refuses that package's own."""

import inspect
import re
import sys
from collections import deque
from numbers import Integral
from typing import Any

import gymnasium as gym
import numpy as np

from ..errors import UserError
from ..log import warn
from .checks import Notice

SHIMMY = (
    "Adapt it with Shimmy (pip install shimmy): shimmy.GymV21CompatibilityV0(env=...), or "
    "GymV26CompatibilityV0 if its step returns five values. Or import gymnasium in place of gym."
)


def refuse_old_gym(name: str, *things: object) -> None:
    """Raises if any of `things`, which are an env and its spaces, is from the old gym package."""
    for thing in things:
        is_old = any(base.__module__.partition(".")[0] == "gym" for base in type(thing).__mro__)
        if is_old and not isinstance(thing, gym.Env):
            raise UserError(f"{name} uses the old gym package's {type(thing).__name__}. {SHIMMY}")


def refuse_old_id(env_id: str) -> None:
    old_envs = getattr(sys.modules.get("gym"), "envs", None)
    registry = getattr(old_envs, "registry", {})
    if env_id in getattr(registry, "env_specs", registry):
        raise UserError(f"{env_id} is registered with the old gym package alone. {SHIMMY}")


def adapted_inside(
    env: gym.Env[Any, Any], notice: Notice, limit: int | None = None
) -> gym.Env[Any, Any]:
    """Inserts `OldApi` beneath the wrappers of `gymnasium.make`, which would fail on that API."""
    if not isinstance(env, gym.Wrapper):
        return OldApi(env, notice, limit)
    if isinstance(env, gym.wrappers.TimeLimit):
        limit = env._max_episode_steps
    env.env = adapted_inside(env.env, notice, limit)
    return env


# This matches names like max_steps, _max_episode_steps, episode_length, time_limit and horizon.
TIME_LIMIT = re.compile(
    r"max.*(step|len|time)|(step|time).*limit|episode_?(len|steps)|horizon", re.I
)


def _counts_steps(name: str, value: object) -> bool:
    """Rules out a switch such as has_time_limit, and a distance such as max_step_size."""
    is_whole = isinstance(value, Integral) and not isinstance(value, bool)
    return is_whole and not name.lower().endswith("size")


class OldApi(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], notice: Notice, limit: int | None = None) -> None:
        """`limit` is the time limit of a TimeLimit wrapper around this one."""
        super().__init__(env)
        self.limit = limit
        self.steps = 0
        # These are the lengths of the last episodes whose end no known time limit explains.
        self.lengths: deque[int] = deque(maxlen=5)
        self.notice = lambda habit: notice(f"{habit}, as in the old gym API. That is adapted.")
        parameters = inspect.signature(env.reset).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        self.takes = {name for name in ("seed", "options") if takes_any or name in parameters}

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.steps = 0
        seed = options.get("seed")
        if "seed" not in self.takes and seed is not None:
            self.notice("has a reset that takes no seed")
            self.env.np_random = np.random.default_rng(seed)
            seed_method = getattr(self.env, "seed", None)
            if callable(seed_method):
                seed_method(seed)
        result = self.env.reset(**{name: options[name] for name in self.takes & options.keys()})
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        if is_pair and isinstance(result[1], dict | None):
            return result[0], result[1] or {}
        self.notice("has a reset that returns no info")
        return result, {}

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        self.steps += 1
        if len(result) != 4:
            return *result[:4], result[4] or {}
        self.notice("has a step that returns four values")
        if self.steps == 1:
            self.declared = self.declared_limits()
        observation, reward, done, info = result
        truncated = bool(done) and self.is_out_of_time(info or {})
        return observation, reward, done and not truncated, truncated, info or {}

    def declared_limits(self) -> dict[str, Any]:
        """Returns the env's attributes whose names suit a time limit."""
        env = self.env.unwrapped
        named = {name: getattr(env, name, None) for name in dir(env) if TIME_LIMIT.search(name)}
        return {name: value for name, value in named.items() if _counts_steps(name, value)}

    def is_out_of_time(self, info: dict[str, Any]) -> bool:
        """Returns whether the episode that has just ended ran into a time limit.

        The old API has one flag for termination and for a time limit, so this has to be inferred.
        """
        if "TimeLimit.truncated" in info:
            return bool(info["TimeLimit.truncated"])
        # An attribute that has changed since the episode's first step is a counter.
        limits = [value for _, value in self.declared_limits().items() & self.declared.items()]
        if self.steps == 1:
            limits = []
        for limit in (self.limit, *limits):
            if limit and 0 <= self.steps - limit <= 1:
                return True
        self.lengths.append(self.steps)
        if self.steps > 1 and self.lengths.count(self.steps) == self.lengths.maxlen:
            # Warn directly: only the evaluation env shows notices, and it plays few episodes.
            warn(
                f"{type(self.unwrapped).__name__} ends every episode after {self.steps} steps, "
                "which counts as termination. If that is a time limit, give the env an attribute "
                "max_episode_steps that says so."
            )
        return False
