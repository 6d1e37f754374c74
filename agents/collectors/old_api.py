"""Lets an env with the habits of the old `gym` package train, and says which it has."""

import inspect
import sys
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from ..errors import UserError

SHIMMY = (
    "Adapt it with Shimmy (pip install shimmy): shimmy.GymV21CompatibilityV0(env=...), or "
    "GymV26CompatibilityV0 if its step returns five values. Or import gymnasium in place of gym."
)


def refuse_old_gym(name: str, *things: object) -> None:
    """`things` are an env and its spaces."""
    for thing in things:
        is_old = any(base.__module__.partition(".")[0] == "gym" for base in type(thing).__mro__)
        if is_old and not isinstance(thing, gym.Env):
            raise UserError(f"{name} uses the old gym package's {type(thing).__name__}. {SHIMMY}")


def refuse_old_id(env_id: str) -> None:
    registry = getattr(getattr(sys.modules.get("gym"), "envs", None), "registry", {})
    if env_id in getattr(registry, "env_specs", registry):
        raise UserError(f"{env_id} is registered with the old gym package alone. {SHIMMY}")


def adapted_inside(env: gym.Env[Any, Any], notice: Callable[[str], None]) -> gym.Env[Any, Any]:
    """Beneath the wrappers of `gymnasium.make`, which would trip over the old API themselves."""
    if not isinstance(env, gym.Wrapper):
        return OldApi(env, notice)
    env.env = adapted_inside(env.env, notice)
    return env


class OldApi(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], notice: Callable[[str], None]) -> None:
        super().__init__(env)
        self.notice = lambda habit: notice(f"{habit}, as in the old gym API. That is adapted.")
        parameters = inspect.signature(env.reset).parameters
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        self.takes = {name for name in ("seed", "options") if takes_any or name in parameters}

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        if "seed" not in self.takes and (seed := options.get("seed")) is not None:
            self.notice("has a reset that takes no seed")
            self.env.np_random = np.random.default_rng(seed)
            if callable(old_way := getattr(self.env, "seed", None)):
                old_way(seed)
        result = self.env.reset(**{name: options[name] for name in self.takes & options.keys()})
        if (
            isinstance(result, tuple | list)
            and len(result) == 2
            and isinstance(result[1], dict | None)
        ):
            return result[0], result[1] or {}
        self.notice("has a reset that returns no info")
        return result, {}

    def step(self, action: Any) -> Any:
        result: Any = self.env.step(action)
        if len(result) != 4:
            return *result[:4], result[4] or {}
        self.notice("has a step that returns four values")
        observation, reward, done, info = result
        truncated = bool(done and info and info.get("TimeLimit.truncated"))
        return observation, reward, done and not truncated, truncated, info or {}
