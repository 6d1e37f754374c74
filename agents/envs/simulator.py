"""A batched simulator, which steps many envs in one call, behind one set of habits.

Gymnasium's `VectorEnv` and EnvPool name their way of resetting in `metadata`. Anything else with
`num_envs` is taken to be like Isaac Lab and ManiSkill: it resets in the step that ends an episode,
and may use torch tensors, which it overwrites.
"""

import difflib
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import load_env_creator

from ..config.secrets import require_secrets
from ..config.values import with_tuples
from ..errors import UserError, import_extra
from .actions import Actions, bounded
from .layout import with_images
from .masks import check_length, flat_mask, observed_mask, with_mask
from .recipe import Recipe
from .task import task_of

ENVPOOL, VECTOR = "envpool:", "vector:"  # the prefixes of ids
MOST_ENVS = 4096
ONE_BY_ONE = "Give the id or a factory of one env, and -w N for N of them."


def is_batched(env: object) -> bool:
    return hasattr(env, "num_envs") or hasattr(getattr(env, "unwrapped", None), "num_envs")


def creator_of(recipe: Recipe) -> Callable[..., Any] | None:
    """The factory, or the entry point of an id, if it takes `num_envs`."""
    creator: Any = recipe.factory
    if creator is None and not recipe.name.startswith(ENVPOOL):
        spec = gym.spec(recipe.name.rpartition(":")[2])
        creator = spec.entry_point or spec.vector_entry_point
        creator = load_env_creator(creator) if isinstance(creator, str) else creator
        creator = partial(creator, **spec.kwargs)
    return creator if creator and "num_envs" in inspect.signature(creator).parameters else None


def default_count(recipe: Recipe) -> int | None:
    """Its envs unless it is told otherwise, or None if it cannot be told."""
    if "num_envs" in recipe.kwargs:
        return int(recipe.kwargs["num_envs"])
    if creator := creator_of(recipe):
        default = inspect.signature(creator).parameters["num_envs"].default
        return default if isinstance(default, int) else 1
    return 1 if recipe.name.startswith((ENVPOOL, VECTOR)) else None


def sized(recipe: Recipe) -> dict[str, Any]:
    """The arguments for the env, with `num_envs` if it takes that."""
    require_secrets(recipe.kwargs, "env_kwargs")
    default, kwargs = default_count(recipe), dict(with_tuples(recipe.kwargs))
    return kwargs | ({} if default is None else {"num_envs": recipe.num_envs or default})


class Pool:
    """An EnvPool that takes a seed at `reset`, by being made again."""

    def __init__(self, task: str, seed: int, options: dict[str, Any]) -> None:
        self.envpool = import_extra("envpool", ENVPOOL + task, "envpool")
        if task not in (known := self.envpool.list_all_envs()):
            nearest = ", ".join(difflib.get_close_matches(task, known, 3, 0))
            raise UserError(f"EnvPool has no task {task!r}. Nearest: {nearest}.")
        if "seed" in options:
            raise UserError("EnvPool's seed comes from -seed. Leave it out of --env_kwargs.")
        self.task, self.options = task, options
        self.make(seed)

    def make(self, seed: int) -> None:
        self.pool: Any = None  # first, so that two are never in memory
        self.pool = self.envpool.make_gymnasium(self.task, seed=seed // 2, **self.options)
        self.unused_seed: int | None = seed

    def reset(self, seed: int) -> Any:
        if seed != self.unused_seed:
            self.make(seed)
        self.unused_seed = None
        return self.pool.reset()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.pool, name)


def each(function: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, Mapping) or (hasattr(tree, "items") and hasattr(tree, "batch_size")):
        return {key: each(function, value) for key, value in tree.items()}
    return tuple(each(function, part) for part in tree) if type(tree) is tuple else function(tree)


def on_host(value: Any) -> Any:
    return value.numpy(force=True) if hasattr(value, "detach") else value


class Simulator:
    """Its spaces are those of one env, and whatever goes in or comes out is numpy's."""

    def __init__(self, env: Any, name: str, recipe: Recipe) -> None:
        self.env, self.device = env, None
        self.pool = env.unwrapped if hasattr(getattr(env, "unwrapped", 0), "is_async") else None
        self.count = int(self.attribute("num_envs"))
        observations = self.attribute("single_observation_space")
        actions = self.attribute("single_action_space")
        self.refuse_what_cannot_work(name, recipe, observations, actions)
        is_vector = isinstance(getattr(env, "unwrapped", env), gym.vector.VectorEnv)
        usual = "NextStep" if is_vector else "SameStep"
        mode = (self.attribute("metadata") or {}).get("autoreset_mode", usual)
        self.mode: str = getattr(mode, "value", mode)  # NextStep, SameStep or Disabled
        shaping = recipe.shaping()
        if recipe.action_bound:
            actions = bounded(actions, recipe.action_bound)
        self.is_dict, self.masks = isinstance(observations, spaces.Dict), self.mask_method()
        source = observed_mask(observations, actions) if recipe.masks else None
        if source == "asked" and (self.masks or "action_mask" in self.reset(recipe.first_seed)[1]):
            observations = with_mask(observations, sum(Actions(name, actions).options))
            shaping["masks"] = "added"
        elif source == "observed":
            shaping["masks"] = source
        if "masks" in shaping and recipe.action_repeat > 1:
            raise UserError(
                f"--action_repeat would repeat actions that {name} has masked since. Leave it out."
            )
        shaping = with_images(shaping, observations, recipe.images)
        limit = self.max_steps(recipe.action_repeat)
        task = task_of(name, observations, actions, recipe, limit, recipe.kwargs, shaping)
        self.task = replace(task, batched=True)

    def attribute(self, name: str) -> Any:
        return getattr(self.env, name, getattr(getattr(self.env, "unwrapped", None), name, None))

    def refuse_what_cannot_work(self, name: str, recipe: Recipe, *single_spaces: Any) -> None:
        if any(space is None for space in single_spaces):
            raise UserError(
                f"{name} has num_envs, but no single_observation_space and single_action_space. "
                f"Use Gymnasium's interface for vector envs. Or else: {ONE_BY_ONE}"
            )
        for key in sorted(recipe.shaping().keys() - {"action_bound", "action_repeat"}):
            flag = "her" if key == "hindsight" else key
            raise UserError(
                f"--{flag} works on one env at a time, and {name} is a batched simulator. Leave it "
                f"out, and set up the simulator to do that. Or else: {ONE_BY_ONE}"
            )
        if self.pool is not None and self.pool.is_async:
            raise UserError(f"{name} steps only some of its envs at a time. Leave out batch_size.")
        if self.count > MOST_ENVS:
            raise UserError(f"{name} has {self.count} envs. Make it with at most {MOST_ENVS}.")

    def max_steps(self, repeat: int) -> int | None:
        spec = self.attribute("spec")
        limit = getattr(getattr(spec, "config", spec), "max_episode_steps", None)
        limit = limit or self.attribute("max_episode_steps") or self.attribute("max_episode_length")
        return math.ceil(int(limit) / repeat) if limit and limit < 2**31 - 1 else None

    def mask_method(self) -> Callable[[], Any] | None:
        call = self.attribute("call")  # of those that Gymnasium makes from single envs
        if call and all(call("has_wrapper_attr", "action_masks")):
            return lambda: list(call("action_masks"))
        method: Callable[[], Any] | None = self.attribute("action_masks")
        return method

    def reset(self, seed: int | None, **more: Any) -> tuple[Any, dict[str, Any]]:
        """An EnvPool that was handed over has the seed that it was made with."""
        unseeded = seed is None or (self.pool is not None and not isinstance(self.env, Pool))
        raw, info = self.env.reset(**more) if unseeded else self.env.reset(seed=seed)
        each(self.note_device, raw)
        return each(on_host, raw), info

    def note_device(self, value: Any) -> None:
        self.device = value.device if hasattr(value, "detach") else self.device

    def step(self, actions: np.ndarray) -> tuple[Any, ...]:
        """`info` is left as it is, since most of it is never read."""
        commands = self.task.actions.to_env(actions)
        if self.device is not None:
            import torch

            commands = each(lambda array: torch.as_tensor(array, device=self.device), commands)
        raw, *numbers, info = self.env.step(commands)
        rewards, terminated, truncated = (
            np.array(on_host(values), dtype).reshape(self.count)
            for values, dtype in zip(numbers, (float, bool, bool), strict=True)
        )
        return each(on_host, raw), rewards, terminated, truncated, info

    def rows(self, raw: Any, mask: Any, count: int) -> np.ndarray:
        """`mask` is for a task that adds one. An env that gives none may do anything."""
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
            raw = {**(raw if self.is_dict else {"observation": raw}), "action_mask": legal}
        return self.task.layout.row(raw, count)

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()
