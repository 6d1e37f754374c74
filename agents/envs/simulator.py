"""Puts any batched simulator, which steps many envs in one call, behind one interface.

`families/` brings the simulators that differ most to Gymnasium's interface for vector envs. Within
that interface, a simulator may use torch tensors and overwrite them, and give `info` as a list.
"""

import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..errors import UserError
from ..log import say
from .actions import Actions, bounded
from .autoreset import MODES, find_mode
from .batched_ids import Pool, refuse_too_many
from .checks import layers
from .families import adapted
from .families.adapter import each, innermost
from .guard import Guard
from .layout import with_images
from .masks import check_length, flat_mask, observed_mask, with_mask
from .recipe import Recipe
from .spaces import as_gymnasium
from .task import task_of

ONE_BY_ONE = "Give the id or a factory of one env, and -w N for N of them."
# Simulators and their wrappers keep a time limit here. A spec may be out of date, so it is last.
TIME_LIMITS = (
    "_max_episode_steps", "max_episode_steps", "max_episode_length",
    "env_params.max_steps_in_episode", "spec.config.max_episode_steps", "spec.max_episode_steps",
)  # fmt: skip


def on_host(value: Any) -> Any:
    return value.numpy(force=True) if hasattr(value, "detach") else value


def look_up(owner: Any, path: str) -> Any:
    for name in path.split("."):
        owner = getattr(owner, name, None)
    return owner


class Simulator:
    """Wraps a batched simulator so that it takes and gives numpy arrays, with one env's spaces."""

    def __init__(
        self, env: Any, name: str, recipe: Recipe, guard: Guard, imposed_limit: int | None = None
    ) -> None:
        """`imposed_limit` is a time limit that the simulator does not know of."""
        self.env = adapted(env)
        self.guard = guard
        self.imposed_limit = imposed_limit
        self.device = None
        self.pool = innermost(env) if hasattr(innermost(env), "is_async") else None
        self.count = int(self.attribute("num_envs"))
        observations = as_gymnasium(self.attribute("single_observation_space"))
        actions = as_gymnasium(self.attribute("single_action_space"))
        self.refuse_what_cannot_work(name, recipe, observations, actions)
        shaping = recipe.shaping()
        if recipe.action_bound:
            actions = bounded(actions, recipe.action_bound)
        self.is_dict = isinstance(observations, spaces.Dict)
        self.masks = self.mask_method()
        source = observed_mask(observations, actions) if recipe.masks else None
        if source == "asked" and self._offers_masks(recipe.first_seed):
            observations = with_mask(observations, sum(Actions(name, actions).options))
            shaping["masks"] = "added"
        elif source == "observed":
            shaping["masks"] = source
        if "masks" in shaping and recipe.action_repeat > 1:
            raise UserError(
                f"--action_repeat would repeat actions that {name} has masked since. Leave it out."
            )
        shaping = with_images(shaping, observations, recipe.images)
        self.own_limit = self.time_limit()
        limit = min(filter(None, (self.own_limit, imposed_limit)), default=None)
        decisions = limit and math.ceil(limit / recipe.action_repeat)
        task = task_of(name, observations, actions, recipe, decisions, recipe.kwargs, shaping)
        self.task = replace(task, batched=True)
        # Isaac Lab and mjlab set this flag for a task that really ends at its time limit.
        self.is_finite_horizon = bool(look_up(innermost(self.env), "cfg.is_finite_horizon"))
        self.declared_mode = self.mode_that_it_declares()
        self.mode = MODES.get(recipe.autoreset) or self.declared_mode
        if self.mode is None and recipe.finds_mode:
            self.mode = find_mode(self, recipe.first_seed)
            for word, mode in MODES.items():
                if mode == self.mode and recipe.notices:
                    say(f"{name} does not say how it resets. Its steps show --autoreset {word}.")

    def _offers_masks(self, seed: int) -> bool:
        """Returns whether a method gives masks or, failing that, the `info` of a reset does."""
        if self.masks:
            return True
        _, info = self.reset(seed)
        return "action_mask" in info

    def attribute(self, name: str) -> Any:
        return getattr(self.env, name, getattr(innermost(self.env), name, None))

    def refuse_what_cannot_work(self, name: str, recipe: Recipe, *single_spaces: Any) -> None:
        if any(space is None for space in single_spaces):
            raise UserError(
                f"{name} has num_envs, but no single_observation_space and single_action_space. "
                f"Use Gymnasium's interface for vector envs. Or else: {ONE_BY_ONE}"
            )
        unsupported = recipe.shaping().keys() - {"action_bound", "action_repeat"}
        if unsupported:
            key = min(unsupported)
            flag = "her" if key == "hindsight" else key
            raise UserError(
                f"--{flag} works on one env at a time, and {name} is a batched simulator. Leave it "
                f"out, and set up the simulator to do that. Or else: {ONE_BY_ONE}"
            )
        if self.pool is not None and self.pool.is_async:
            raise UserError(f"{name} steps only some of its envs at a time. Leave out batch_size.")
        refuse_too_many(name, self.count)

    def mode_that_it_declares(self) -> str | None:
        metadata = self.attribute("metadata") or {}
        if metadata is gym.vector.VectorEnv.metadata:  # any subclass may have written to this dict
            metadata = {}
        mode = self.attribute("autoreset_mode") or metadata.get("autoreset_mode")
        if mode is None and self.pool is not None:
            mode = "NextStep"
        return getattr(mode, "value", mode)

    def time_limit(self) -> int | None:
        found = []
        for path in TIME_LIMITS:
            for layer in layers(self.env):
                found.append(look_up(layer, path))
        if isinstance(innermost(self.env), gym.vector.AsyncVectorEnv):
            found.insert(0, look_up(innermost(self.env).get_attr("spec")[0], "max_episode_steps"))
        options = look_up(self.env, "spec.kwargs") or {}
        if hasattr(innermost(self.env), "ale"):
            frames = options.get("max_num_frames_per_episode") or 108_000
            found.append(frames // options.get("frameskip", 4))
        for limit in found:
            if limit and limit < 2**31 - 1:  # a larger value stands for no limit
                return int(limit)
        return None

    def mask_method(self) -> Callable[[], Any] | None:
        inner = innermost(self.env)
        is_of_single_envs = isinstance(inner, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv)
        if is_of_single_envs and all(inner.call("has_wrapper_attr", "action_masks")):
            return lambda: list(inner.call("action_masks"))
        method: Callable[[], Any] | None = self.attribute("action_masks")
        return method

    def reset(self, seed: int | None, **more: Any) -> tuple[Any, dict[str, Any]]:
        """Resets the simulator, and returns its observations and `info`.

        An EnvPool that a script handed over ignores `seed`, and keeps the one it was made with.
        """
        has_fixed_seed = self.pool is not None and not isinstance(self.env, Pool)
        if seed is None or has_fixed_seed:
            raw, info = self.env.reset(**more)
        else:
            raw, info = self.env.reset(seed=seed)
        each(self.note_device, raw)
        return each(on_host, raw), as_columns(info, self.count)

    def reset_only(self, envs: np.ndarray) -> np.ndarray:
        """Resets the envs that the mask `envs` selects, and returns the rows of all envs.

        A simulator that cannot be told which envs to reset resets them all.
        """
        if "options" not in inspect.signature(self.env.reset).parameters and not self.declared_mode:
            return self.seen(*self.reset(None))
        options = {"reset_mask": envs.copy()}
        if not self.declared_mode:  # ManiSkill, and simulators that follow it, take indices
            options["env_idx"] = self.for_the_device(np.flatnonzero(envs))
        return self.seen(*self.reset(None, options=options))

    def stagger(self, rng: np.random.Generator) -> bool:
        """Shortens each env's first episode at random, if the simulator exposes step counts."""
        counts = self.attribute("episode_length_buf")
        if counts is None or not self.own_limit:
            return False
        counts[:] = self.for_the_device(rng.integers(self.own_limit, size=self.count))
        return True

    def note_device(self, value: Any) -> None:
        if hasattr(value, "detach"):
            self.device = value.device

    def for_the_device(self, arrays: Any) -> Any:
        if self.device is None:
            return arrays
        import torch

        return each(lambda array: torch.as_tensor(array, device=self.device), arrays)

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:
        """Steps all envs, and returns Gymnasium's five values.

        The values in `info` are not converted to numpy, since most are never read.
        """
        raw, *numbers, info = self.env.step(self.for_the_device(self.task.actions.to_env(actions)))
        rewards, terminated, truncated = (
            np.array(on_host(values), dtype).reshape(self.count)
            for values, dtype in zip(numbers, (float, bool, bool), strict=True)
        )
        terminated |= truncated & self.is_finite_horizon
        return each(on_host, raw), rewards, terminated, truncated, as_columns(info, self.count)

    def seen(self, raw: Any, info: dict[str, Any]) -> np.ndarray:
        """Returns each env's observation as a row, with its action mask if the task adds one."""
        if self.task.shaping.get("masks") == "added" and self.masks:
            mask = self.masks()
        else:
            mask = info.get("action_mask")
        return self.rows(raw, mask, self.count)

    def rows(self, raw: Any, mask: Any, count: int) -> np.ndarray:
        """Returns `count` observations as rows, with `mask` if the task adds one.

        An env that gives no mask may take any action.
        """
        if self.task.shaping.get("masks") == "added":
            mask = each(on_host, mask)
            legal = np.zeros((count, self.task.actions.offsets[-1]), bool)
            if isinstance(mask, tuple):  # one for each choice
                mask = np.concatenate(mask, axis=1)
            if isinstance(mask, np.ndarray) and mask.dtype != object:
                check_length(mask.size // count, legal.shape[1])
                legal[:] = mask.reshape(legal.shape)
            elif mask is not None:
                for row, own in zip(legal, mask, strict=True):
                    if own is not None:
                        flat = flat_mask(own)
                        check_length(len(flat), len(row))
                        row[:] = flat
            legal |= ~legal.any(axis=1, keepdims=True)
            raw = self.with_keys(raw) | {"action_mask": legal}
        return self.task.layout.row(raw, count)

    def with_keys(self, raw: Any) -> Any:
        """Puts an observation that is not a Dict under `observation`, if the task adds a mask."""
        is_wrapped = self.task.shaping.get("masks") == "added" and not self.is_dict
        return {"observation": raw} if is_wrapped else raw

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def as_columns(info: Any, count: int) -> dict[str, Any]:
    """Turns a dict for each env into Gymnasium's form: a column for each key, and a mask `_key`."""
    if not isinstance(info, list | tuple):
        return info or {}
    if len(info) != count:
        return {}
    columns: dict[str, Any] = {}
    for key in dict.fromkeys(chain.from_iterable(info)):  # each key once, in order of appearance
        values = [own.get(key) for own in info]
        columns[f"_{key}"] = np.array([value is not None for value in values])
        if key == "final_info":
            columns[key] = as_columns([value or {} for value in values], count)
        elif all(value is None or isinstance(value, int | float | np.generic) for value in values):
            columns[key] = np.array([0 if value is None else value for value in values])
        else:
            columns[key] = np.fromiter(values, object, count)
    return columns
