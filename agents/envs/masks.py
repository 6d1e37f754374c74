"""Finds an env's action mask, and brings it into the observation, so that replay keeps it.

A mask has a number for each option of each choice, which is not 0 where the option is legal.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..errors import UserError
from .actions import COUNTABLE, Actions
from .layout import leaves

Env = gym.Env[Any, Any]
IGNORING = "To train without the mask, and so take illegal actions, add --masks 0"
ONLY_IN_STEP = f"it gives info['action_mask'] in step but not in reset. Give it in both. {IGNORING}"


def method_of(env: Env, name: str) -> Any:
    """Returns the attribute `name` of the env or of any of its wrappers, or None if none has it."""
    try:
        return env.get_wrapper_attr(name)
    except AttributeError:
        return None


def observed_mask(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> str | None:
    """Returns "observed" if the observation holds the mask, or "asked" if the env must be asked.

    Returns None if the actions have no discrete choices.
    """
    if not any(isinstance(leaf, COUNTABLE) for _, leaf in leaves(actions)):
        return None
    if not (isinstance(observations, spaces.Dict) and "action_mask" in observations.spaces):
        return "asked"
    size = spaces.flatdim(observations["action_mask"])
    options = sum(Actions("", actions).options)
    if size != options:
        raise UserError(
            f"The env's action_mask has {size} numbers, and needs {options}: one for each option "
            f"of each choice. {IGNORING}."
        )
    return "observed"


def find_mask(env: Env, seed: int) -> tuple[Env, str | None]:
    """Returns the env to use from now on, and the source of its mask.

    The source is "observed" if the observation holds the mask, "added" if `WithMask` must add it,
    and None if there is no mask.
    """
    source = observed_mask(env.observation_space, env.action_space)
    if source != "asked":
        return env, source
    if method_of(env, "action_masks") is not None:
        return env, "added"
    peeked = Peeked(env, seed)
    if peeked.first and "action_mask" in peeked.first[1]:  # the info of the first reset
        return peeked, "added"
    return peeked, None


class Peeked(gym.Wrapper[Any, Any, Any, Any]):
    """Resets at once, and hands that episode to the first reset if it asks for the same seed."""

    def __init__(self, env: Env, seed: int) -> None:
        super().__init__(env)
        self.first_seed = seed
        self.first: tuple[Any, dict[str, Any]] | None = env.reset(seed=seed)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        first = self.first
        self.first = None
        if first and options.get("seed") == self.first_seed:
            return first
        return self.env.reset(**options)


class WithMask(gym.Wrapper[Any, Any, Any, Any]):
    """Adds the key `action_mask`. An observation that is not a Dict goes under `observation`."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        self.has_own = method_of(env, "action_masks") is not None  # a method, or an array
        self.size = sum(Actions("", env.action_space).options)
        self.is_dict = isinstance(env.observation_space, spaces.Dict)
        self.observation_space = with_mask(env.observation_space, self.size)

    def joined(self, observation: Any, info: dict[str, Any], last: bool = False) -> dict[str, Any]:
        given = method_of(self.env, "action_masks") if self.has_own else info.get("action_mask")
        if callable(given):
            method = given
            given = None
            try:
                given = method()
            except Exception:
                if not last:  # no action follows the last observation, so it needs no mask
                    raise
        mask = np.ones(self.size, np.int8) if given is None else flat_mask(given)
        check_length(len(mask), self.size)
        parts = observation if self.is_dict else {"observation": observation}
        return {**parts, "action_mask": mask}

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        return self.joined(observation, info), info

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self.joined(observation, info, bool(terminated)), reward, terminated, truncated, info


def check_length(length: int, options: int) -> None:
    if length != options:
        raise ValueError(
            f"the action mask has {length} numbers, and needs {options}: one for each option of "
            "each choice"
        )


def with_mask(space: spaces.Space[Any], size: int) -> spaces.Dict:
    parts = list(space.items()) if isinstance(space, spaces.Dict) else [("observation", space)]
    return spaces.Dict([*parts, ("action_mask", spaces.MultiBinary(size))])


def flat_mask(mask: Any) -> np.ndarray:
    """Returns a flat mask of zeros and ones, from one array or from an array for each choice."""
    pieces = [mask] if isinstance(mask, np.ndarray) else mask
    return (np.concatenate([np.ravel(piece) for piece in pieces]) != 0).astype(np.int8)
