"""Warns of an env's habits that would spoil a run silently. It only looks at what passes anyway."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from .layout import Layout

Notice = Callable[[str], None]
OBSERVATIONS_CHECKED = 200


class Notices:
    """Prints each warning once, after the env's name."""

    def __init__(self, name: str, shown: bool) -> None:
        self.name, self.shown, self.said = name, shown, set[str]()

    def __call__(self, text: str) -> None:
        if self.shown and text not in self.said:
            self.said.add(text)
            print(f"warning: {self.name} {text}", file=sys.stderr, flush=True)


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
