"""Warns of an env's habits that would spoil a run silently.

It only looks at what passes anyway.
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
