"""Finds float64 readings that float32 would round away, such as map coordinates.

Rows are float32 from the env to the networks, so such a reading is stored as its distance from an
origin. The origin is found once, and is then part of the task.
"""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from .hindsight import GOALS
from .layout import Layout, Part
from .masks import Peeked

Env = gym.Env[Any, Any]
Origin = dict[str, list[float]]  # for the parts that need one, by name

FINE = 1e-5  # of its size. In float32, a reading that moves less has at most 170 values.
EPISODES, STEPS = 2, 4  # with random actions, which show how far the readings move


def find_origin(
    env: Env, shaping: dict[str, Any], seed: int, smallest: float
) -> tuple[Env, Origin]:
    """Returns the env to go on with. It is stepped only if a float64 reading exceeds `smallest`."""
    env = Peeked(env, seed)
    assert env.first is not None
    first = env.first[0]
    parts = [
        part
        for part in Layout(env.observation_space, shaping).vectors
        if _largest_double(part, first) > smallest
    ]
    if not parts:
        return env, {}

    seen = _sample(env, seed, STEPS if "masks" not in shaping else 0)
    origin = {}
    for part in parts:
        values = np.array([np.ravel(part.take(observation)) for observation in seen])
        usual = np.quantile(values, 0.5, axis=0, method="lower")
        distances = np.abs(values - usual)
        is_near = distances < FINE * np.abs(usual)
        # A sentinel value stands still, and so neither becomes an origin nor prevents one.
        is_fine = (is_near.mean(axis=0) > 0.6) & (is_near & (distances > 0)).any(axis=0)
        if is_fine.any():
            origin[part.name] = np.where(is_fine, usual, 0.0).tolist()
    if "hindsight" in shaping:  # which copies one goal over the other
        shared = next((origin[key] for key in GOALS if key in origin), None)
        origin |= dict.fromkeys(GOALS, shared) if shared else {}
    return env, origin


def _largest_double(part: Part, observation: Any) -> float:
    """An observation that does not fit its space gives 0, and is reported when the run meets it."""
    try:
        values = np.asarray(part.take(observation))
    except (LookupError, TypeError, ValueError):
        return 0.0
    fits = isinstance(part.space, spaces.Box) and values.size == part.shape[0]
    return float(np.abs(values).max(initial=0)) if fits and values.dtype == np.float64 else 0.0


def _sample(env: Env, seed: int, steps: int) -> list[Any]:
    actions = copy.deepcopy(env.action_space)
    actions.seed(seed)
    seen = []
    for episode in range(EPISODES):
        seen.append(copy.deepcopy(env.reset(seed=seed + episode)[0]))
        for _ in range(steps):
            observation, _, terminated, truncated, _ = env.step(actions.sample())
            seen.append(copy.deepcopy(observation))
            if terminated or truncated:
                break
    return seen
