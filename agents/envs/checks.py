"""Warns of an env's habits that would spoil a run silently, and adapts those of the old `gym`.

It only looks at what passes anyway.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..errors import UserError
from ..log import warn
from .layout import Layout

Notice = Callable[[str], None]
OBSERVATIONS_CHECKED = 200


class Notices:
    """Warns of an env's habits, after its name. One instance of a run has them `shown`."""

    def __init__(self, name: str, shown: bool) -> None:
        self.name = name
        self.shown = shown

    def __call__(self, text: str) -> None:
        if self.shown:
            warn(f"{self.name} {text}")


def layers(env: Any) -> Iterator[Any]:
    yield env
    if isinstance(env, gym.Wrapper | gym.vector.VectorWrapper):
        yield from layers(env.env)


def check_wrappers(env: gym.Env[Any, Any], notice: Notice) -> None:
    for layer in layers(env):
        kind = type(layer).__name__
        if "obs_rms" in vars(layer):
            notice(
                f"keeps running statistics in {kind}. They are not stored with the policy, which "
                "will score otherwise when it is loaded. Remove it, and use --normalize."
            )
        if "return_rms" in vars(layer):
            notice(
                f"rescales its rewards in {kind}, so replay mixes scales and the logged returns "
                "are not the task's. Remove it, and use --reward_scale 1."
            )


def check_brightness(
    layout: Layout, raw: Any, brightest: dict[str, float], left: int, notice: Notice
) -> None:
    """`brightest` holds each image's largest value so far, and `left` counts the looks to come."""
    for part in layout.images:
        most = brightest[part.name] = max(
            brightest.get(part.name, 0), float(np.max(part.take(raw)))
        )
        if not left and 0 < most * part.scale < 0.05:
            notice(
                f"uses a sliver of the range of {part.name!r}, up to {most:g}. Images are scaled "
                "by the bounds of their space, so set those to what the env really gives."
            )


def check_observation(layout: Layout, raw: Any, notice: Notice) -> None:
    cast = layout.images if isinstance(layout.space, spaces.Box) else layout.parts
    for part in cast:
        kind, values = part.space.dtype, np.asarray(part.take(raw))
        if (
            kind is not None
            and kind.kind in "iub"
            and values.dtype.kind == "f"
            and (values % 1).any()
        ):
            notice(
                f"gives fractions in {part.name!r}, whose space is of {kind}, so they are cut to "
                "whole numbers. Give that space dtype=np.float32."
            )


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
