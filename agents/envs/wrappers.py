"""Wraps an env as a run's flags ask. A task's `shaping` lists what was done, to do it again."""

import copy
from collections import deque
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..config.secrets import require_secrets
from ..config.values import with_tuples
from ..errors import UserError
from ..ipc.modules import import_own_module
from .actions import Actions, bounded
from .hindsight import Hindsight
from .layout import ROLES
from .masks import WithMask
from .screens import Pixels, preprocessed

Env = gym.Env[Any, Any]


def shaped(env: Env, shaping: dict[str, Any], summed: Sequence[str] = ()) -> Env:
    """Returns the env inside the wrappers that `shaping` lists.

    `summed` are the keys of `info` that add up over the repeats of an action.
    """
    if shaping.get("fresh_world"):
        env = FreshWorld(env)
    if shaping.get("atari"):
        env = preprocessed(env)
    for wrapper, options in map(wrapper_of, shaping.get("wrappers", [])):
        require_secrets(options, "wrappers")
        env = wrapper(env, **with_tuples(options))
    if "action_bound" in shaping:
        env = gym.Wrapper(env)
        env.action_space = bounded(env.action_space, shaping["action_bound"])
    if shaping.get("masks") == "added":
        env = WithMask(env)
    if "hindsight" in shaping:
        env = Hindsight(env, *shaping["hindsight"])
    if "action_repeat" in shaping:
        env = ActionRepeat(env, shaping["action_repeat"], "masks" in shaping, summed)
    if "pixels" in shaping:
        env = Pixels(env, shaping["pixels"])
    if "frame_stack" in shaping:
        env = FrameStack(env, shaping["frame_stack"])
    if "action_history" in shaping:
        env = ActionHistory(env, shaping["action_history"])
    return env


def wrapper_of(entry: str | dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Returns the wrapper class that an entry of --wrappers names, and its options.

    Nothing but a wrapper is ever called, since the name may come from a stranger's file.
    """
    if not isinstance(entry, dict):
        entry = {entry: {}}
    [(name, options)] = entry.items()
    module, _, attribute = name.partition(":")
    found = getattr(import_own_module(module, "the wrapper's module"), attribute, None)
    if not (isinstance(found, type) and issubclass(found, gym.Wrapper)):
        what = f"{module} has no {attribute}" if found is None else f"{name} is something else"
        raise UserError(f"--wrappers takes subclasses of gymnasium.Wrapper, and {what}.")
    return found, options


class FreshWorld(gym.Wrapper[Any, Any, Any, Any]):
    """Gives BipedalWalker a new Box2D world at each reset.

    It would otherwise keep its world between episodes, so one seed would not repeat an episode.
    """

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        walker: Any = self.unwrapped
        walker._destroy()
        walker.world = type(walker.world)()
        return self.env.reset(**options)


class ActionRepeat(gym.Wrapper[Any, Any, Any, Any]):
    """Repeats an action and sums the rewards, stopping if the episode ends or the mask changes."""

    def __init__(
        self, env: Env, times: int, masked: bool = False, summed: Sequence[str] = ()
    ) -> None:
        super().__init__(env)
        self.times = times
        self.masked = masked
        self.summed = summed

    def mask_in(self, observation: Any) -> Any:
        if not self.masked:
            return False
        space: Any = self.observation_space
        return spaces.flatten(space["action_mask"], observation["action_mask"])

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self.mask = self.mask_in(observation)
        return observation, info

    def step(self, action: Any) -> Any:
        total = 0.0
        before = self.mask
        sums: dict[str, Any] = {}
        for _ in range(self.times):
            observation, reward, terminated, truncated, info = self.env.step(copy.deepcopy(action))
            total += float(np.squeeze(reward))  # type: ignore[call-overload]
            self.mask = self.mask_in(observation)
            for key in self.summed:
                if key in info:
                    sums[key] = sums.get(key, 0.0) + np.asarray(info[key], float)
            if terminated or truncated or not np.array_equal(self.mask, before):
                break
        return observation, total, terminated, truncated, info | sums


class ActionHistory(gym.Wrapper[Any, Any, Any, Any]):
    """Adds the key `last_actions`: oldest first, each in [-1, 1] or one-hot, and 0 at a reset.

    An observation that is not a Dict goes under `observation`.
    """

    def __init__(self, env: Env, count: int) -> None:
        super().__init__(env)
        self.actions = Actions("The env", env.action_space)
        self.history = np.zeros((count, self.actions.choices or self.actions.action_size), "f")
        space: Any = env.observation_space
        self.is_dict = isinstance(space, spaces.Dict)
        parts = list(space.items()) if self.is_dict else [("observation", space)]
        last_actions = spaces.Box(-1, 1, (self.history.size,))
        self.observation_space = spaces.Dict([*parts, ("last_actions", last_actions)])

    def joined(self, observation: Any) -> dict[str, Any]:
        parts = observation if self.is_dict else {"observation": observation}
        return {**parts, "last_actions": self.history.flatten()}

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self.history[:] = 0
        return self.joined(observation), info

    def step(self, action: Any) -> Any:
        numbers = self.actions.from_env(action)  # first, since an env may change its action
        if self.actions.choices:
            numbers = np.arange(self.actions.choices) == numbers
        self.history = np.vstack([self.history[1:], numbers], dtype="f")
        observation, *rest = self.env.step(action)
        return self.joined(observation), *rest


class FrameStack(gym.Wrapper[Any, Any, Any, Any]):
    """Stacks the last observations, oldest first. An episode starts with copies of its first one.

    A Box or MultiBinary gets a leading axis, others become a Tuple. Goals and masks stay single.
    """

    def __init__(self, env: Env, count: int) -> None:
        super().__init__(env)
        self.frames: deque[Any] = deque(maxlen=count)
        self.count = count
        self.observation_space = _stacked_space(env.observation_space, count)

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(**options)
        self.frames += [copy.deepcopy(observation)] * self.count  # an env may reuse its arrays
        return _stacked(self.env.observation_space, self.frames), info

    def step(self, action: Any) -> Any:
        observation, *rest = self.env.step(action)
        self.frames.append(copy.deepcopy(observation))
        return _stacked(self.env.observation_space, self.frames), *rest


def _stacked_space(space: Any, count: int) -> Any:
    if isinstance(space, spaces.Dict):
        parts = []
        for key, part in space.items():
            stays_single = (key,) in ROLES
            parts.append((key, part if stays_single else _stacked_space(part, count)))
        return spaces.Dict(parts)
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(_stacked_space(part, count) for part in space)
    if isinstance(space, spaces.MultiBinary):
        return spaces.MultiBinary((count, *space.shape))
    if isinstance(space, spaces.Box):
        low = np.stack([space.low] * count)
        high = np.stack([space.high] * count)
        return spaces.Box(low, high, dtype=space.dtype)
    return spaces.Tuple([space] * count)


def _stacked(space: Any, frames: Sequence[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        stacked = {}
        for key, part in space.items():
            if (key,) in ROLES:
                stacked[key] = frames[-1][key]
            else:
                stacked[key] = _stacked(part, [frame[key] for frame in frames])
        return stacked
    if isinstance(space, spaces.Tuple):
        return tuple(_stacked(part, [f[index] for f in frames]) for index, part in enumerate(space))
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return np.stack(frames)
    return tuple(frames)
