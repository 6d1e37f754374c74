"""Runs a trained policy outside sackit, from raw observations to the env's own actions."""

import threading
import warnings
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from torch import nn

from ..envs.actions import SLACK
from ..envs.masks import flat_mask
from ..envs.recipe import Recipe
from ..envs.task import Task, task_of
from ..envs.wrappers import shaped
from ..errors import UserError
from ..refinements.remembering import Remembering
from ..train.modes import acting
from ..tuned.tape import Tape


class Forgetting(gym.Wrapper[Any, Any, Any, Any]):
    """Clears a policy's memory whenever the env is reset."""

    def __init__(self, env: gym.Env[Any, Any], policy: "TrainedPolicy") -> None:
        super().__init__(env)
        self.policy = policy

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        self.policy.reset()
        return self.env.reset(**options)


class TrainedPolicy:
    def __init__(self, actor: nn.Module, task: Task, compiles: bool = False) -> None:
        self.actor = actor.eval()
        self.task = task.public()
        size = getattr(getattr(actor, "memory", None), "state_size", None)
        self.memory = Remembering(self.choose, size) if size else None
        # One observation at a time is the usual case, and the one that must be quick.
        self.compiled = Tape(partial(_mean_action, self.actor, bool(size)), self.actor)
        self.compiles = compiles
        self.lock = threading.Lock()
        # If these wrappers were missing, no observation's shape would show it, so `check` warns.
        self.unapplied = [key for key in ("wrappers", "action_repeat") if key in task.shaping]

    def __reduce__(self) -> Any:
        """A copy, also one for another process, compiles anew and has an empty memory."""
        return TrainedPolicy, (self.actor, self.task, self.compiles)

    def reset(self, where: Any = None) -> None:
        """Clears the memory, if there is one. In a batch, `where` is true for the envs to clear."""
        if self.memory is not None:
            self.memory.reset(None if where is None else np.asarray(where, bool))

    def wrap(self, env: gym.Env[Any, Any]) -> gym.Env[Any, Any]:
        """Returns the env as it was in training, with its wrappers, mask, frame stack and so on."""
        task = self.task
        env = shaped(env, {k: v for k, v in task.shaping.items() if k != "hindsight"})
        order = Recipe("", key_order=task.key_order())
        own = task_of(
            "The env", env.observation_space, env.action_space, order, 0, {}, task.shaping
        )
        for difference in own.differences(task):
            warnings.warn(f"The env is not as the policy knows it: {difference}.", stacklevel=2)
        self.unapplied = []
        return Forgetting(env, self) if self.memory else env

    def act(
        self, observation: Any, generator: torch.Generator | None = None, mask: Any = None
    ) -> Any:
        """Returns the mean action, or with a `generator` a sampled one.

        A batch, as a Gymnasium vector env gives it or as a list, gets a batch of actions. `mask`
        is the action mask, for an observation that does not come from `wrap` and so lacks it.
        """
        try:
            if self.task.shaping.get("masks") == "added" and not isinstance(observation, list):
                observation = self.with_mask(observation, mask)
            batch = self.unbatched(observation)
            row = self.task.layout.row
            rows = np.array(list(map(row, batch))) if batch else row(observation)[None]
        except (ValueError, LookupError, TypeError) as error:
            wrapping = {k: v for k, v in self.task.shaping.items() if k != "privileged"}
            if isinstance(error, KeyError) and not wrapping:
                known = self.task.observation_space
                raise KeyError(f"The observation lacks {error}. The policy knows {known}") from None
            if not wrapping:
                raise
            message = f"The policy was trained with {wrapping}. Step policy.wrap(env)."
            if "action_history" in wrapping:
                message += f" Without an env, give a dict that fits {self.task.observation_space}."
            raise UserError(message) from error
        self.check(rows)
        if "action_history" in self.task.shaping:
            _check_history(batch or [observation])
        if self.memory and len(self.memory.states) not in (0, len(rows)):
            raise UserError(
                f"The policy remembers {len(self.memory.states)} envs, and got {len(rows)}. Call "
                "policy.reset() first."
            )
        chosen = (self.memory or self.choose)(rows, generator=generator)
        if batch is None:
            return self.task.actions.to_env(chosen[0])
        actions = list(map(self.task.actions.to_env, chosen))
        space = self.task.action_space
        empty: Any = create_empty_array(space, len(actions))
        return concatenate(space, actions, empty)

    def check(self, rows: np.ndarray) -> None:
        readings = self.task.layout.floats(rows)
        if np.count_nonzero(np.isfinite(readings)) < readings.size:
            row, place = np.argwhere(~np.isfinite(readings))[0]
            raise ValueError(f"The observation has {readings[row, place]} at position {place}.")
        if self.unapplied:
            flags = " and --".join(self.unapplied)
            self.unapplied = []
            message = (
                f"The policy was trained with --{flags}. Step policy.wrap(env), or do the same."
            )
            warnings.warn(message, stacklevel=3)

    def choose(self, *inputs: np.ndarray, generator: torch.Generator | None) -> Any:
        if generator is None and len(inputs[0]) == 1 and self.compiles:
            with self.lock:  # the next call overwrites the outputs
                outputs = self.compiled(*inputs)
                return tuple(map(np.copy, outputs)) if self.memory else outputs.copy()
        device = next(self.actor.parameters()).device
        with acting(self.actor):
            policy = self.actor(*(torch.as_tensor(array, device=device) for array in inputs))
            units = None
            if self.memory:
                policy, units = policy
            chosen = policy.mode() if generator is None else policy.sample(generator)[0]
        chosen = chosen.numpy(force=True)
        return chosen if units is None else (chosen, units.numpy(force=True))

    def with_mask(self, observation: Any, mask: Any) -> dict[str, Any]:
        parts = observation if isinstance(observation, dict) else {"observation": observation}
        if "action_mask" in parts:
            return parts
        part = self.task.layout.parts[0]
        shape = np.shape(part.take(parts))
        batch_shape = shape[: len(shape) - len(part.space.shape or ())]
        if mask is None:
            message = "Without its mask, the policy may act illegally. Pass mask=, or use wrap."
            warnings.warn(message, stacklevel=3)
            mask = np.ones((*batch_shape, sum(self.task.options)))
        return parts | {"action_mask": flat_mask(mask).reshape(*batch_shape, -1)}

    def unbatched(self, observation: Any) -> list[Any] | None:
        """Returns a batch as a list of observations, or None for a single observation."""
        space = self.task.observation_space
        part = self.task.layout.parts[0]
        if type(observation) is np.ndarray and observation.shape == space.shape:
            return None
        if isinstance(space, spaces.Dict) and isinstance(observation, list):
            return observation
        shape = np.shape(part.take(observation))
        if len(shape) > 0 and shape[1:] == part.space.shape:
            return list(iterate(batch_space(space, shape[0]), observation))
        return None


def _check_history(observations: list[Any]) -> None:
    """Actions in the env's own units would give a plausible but wrong answer."""
    for observation in observations:
        if isinstance(observation, dict) and np.abs(observation["last_actions"]).max() > 1 + SLACK:
            raise UserError("last_actions is outside [-1, 1]. Scale each action's bounds to that.")


def _mean_action(actor: nn.Module, remembers: bool, *inputs: torch.Tensor) -> Any:
    with acting(actor):
        if not remembers:
            return actor(*inputs).mode()
        policy, units = actor(*inputs)
        return policy.mode(), units
