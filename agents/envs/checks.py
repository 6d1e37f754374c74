"""Warns of an env's habits that would spoil a run silently.

The checks only look at data that the run produces anyway.
"""

from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..log import warn
from .layout import Layout

Notice = Callable[[str], None]
OBSERVATIONS_CHECKED = 200


class Notices:
    """Warns of an env's habits, prefixed with its name. One instance in a run has them `shown`."""

    def __init__(self, name: str, shown: bool) -> None:
        self.name = name
        self.shown = shown

    def __call__(self, text: str) -> None:
        if self.shown:
            warn(f"{self.name} {text}")


def layers(env: Any) -> Iterator[Any]:
    """Yields the wrappers from the outside in, and then the env.

    In a vector of single envs, it continues into the first of them.
    """
    yield env
    own = getattr(env, "__dict__", {})
    inner = own.get("env", own.get("venv"))
    if inner is None and isinstance(own.get("envs"), list) and own["envs"]:
        inner = own["envs"][0]
    if inner is not None and inner is not env and hasattr(inner, "step"):
        yield from layers(inner)


def check_wrappers(env: gym.Env[Any, Any], notice: Notice) -> None:
    for layer in layers(env):
        kind = type(layer).__name__
        own = getattr(layer, "__dict__", {})
        if "obs_rms" in own:
            notice(
                f"keeps running statistics in {kind}. They are not stored with the policy, which "
                "will score otherwise when it is loaded. Remove it, and use --normalize."
            )
        if "return_rms" in own or own.get("norm_reward"):
            notice(
                f"rescales its rewards in {kind}, so replay mixes scales and the logged returns "
                "are not the task's. Remove it, and use --reward_scale 1."
            )


class ObservationChecks:
    """Looks at the first observations of an env, or of a batch of them."""

    def __init__(self, notices: Notices) -> None:
        self.notices = notices
        self.left = OBSERVATIONS_CHECKED if notices.shown else 0
        self.brightest: dict[str, float] = {}  # by image

    def __call__(self, layout: Layout, raw: Any) -> None:
        if not self.left:
            return
        self.left -= 1
        check_fractions(layout, raw, self.notices)
        for part in layout.images:
            most = max(self.brightest.get(part.name, 0), float(np.max(part.take(raw))))
            self.brightest[part.name] = most
            if not self.left and 0 < most * part.scale < 0.05:
                self.notices(
                    f"uses a sliver of the range of {part.name!r}, up to {most:g}. Images are "
                    "scaled by the bounds of their space, so set those to what the env gives."
                )


def check_fractions(layout: Layout, raw: Any, notice: Notice) -> None:
    cast_parts = layout.images if isinstance(layout.space, spaces.Box) else layout.parts
    for part in cast_parts:
        if part.role == "mask":
            continue
        kind = part.space.dtype
        values = np.asarray(part.take(raw))
        expects_whole_numbers = kind is not None and kind.kind in "iub"
        if expects_whole_numbers and values.dtype.kind == "f" and (values % 1).any():
            notice(
                f"gives fractions in {part.name!r}, whose space is of {kind}, so they are cut to "
                "whole numbers. Give that space dtype=np.float32."
            )
