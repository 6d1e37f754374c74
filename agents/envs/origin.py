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

# In float32, a reading that moves by less than this share of its size has at most 170 values.
FINE = 1e-5
# The env is stepped this much with random actions, to show how far the readings move.
EPISODES = 2
STEPS = 4


def find_origin(
    env: Env, shaping: dict[str, Any], seed: int, smallest: float
) -> tuple[Env, Origin]:
    """Returns the env to use from now on, and the origin of each part that needs one.

    The env is stepped only if a float64 reading exceeds `smallest`.
    """
    env = Peeked(env, seed)
    assert env.first is not None
    first = env.first[0]
    vectors = Layout(env.observation_space, shaping).vectors
    parts = [part for part in vectors if _largest_double(part, first) > smallest]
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
    if "hindsight" in shaping:
        # Relabelling copies one goal over the other, so both need the same origin.
        goal_origins = [origin[key] for key in GOALS if key in origin]
        if goal_origins:
            origin |= dict.fromkeys(GOALS, goal_origins[0])
    return env, origin


def _largest_double(part: Part, observation: Any) -> float:
    """Returns the largest magnitude in a float64 part of the observation, and 0 for other parts.

    An observation that does not fit its space gives 0, and is reported when the run meets it.
    """
    try:
        values = np.asarray(part.take(observation))
    except (LookupError, TypeError, ValueError):
        return 0.0
    fits = isinstance(part.space, spaces.Box) and values.size == part.shape[0]
    if not fits or values.dtype != np.float64:
        return 0.0
    return float(np.abs(values).max(initial=0))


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
