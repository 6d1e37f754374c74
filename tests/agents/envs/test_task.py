import json

import numpy as np
import pytest
from gymnasium.spaces import flatten
from toy_envs import SPACES, box

from agents.envs.task import Task


def test_minus_one_zero_and_one_are_low_middle_and_high_in_each_dimension():
    task = Task.of("toy", SPACES["plain"], box([-2, 10, 0], [6, 11, 0.5]))
    actions = [task.actions.to_env(np.full(3, x, np.float32)).tolist() for x in (-1, 0, 1)]
    assert actions == [[-2, 10, 0], [2, 10.5, 0.25], [6, 11, 0.5]]


def test_whole_number_actions_are_rounded_not_cut():
    task = Task.of("toy", SPACES["plain"], box([0, -10], [10, 0], dtype=np.int32))
    assert task.actions.to_env(np.array([0.98, -0.98])).tolist() == [10, -10]


def test_observations_are_flattened_in_the_spaces_order():
    flat = Task.of("toy", SPACES["nested"], SPACES["plain"]).observation(
        {"a": (np.array([3]), np.array([[-0.5, 0]])), "z": np.array([2, 2.5])}
    )
    assert (flat.tolist(), flat.dtype) == ([2, 2.5, 3, -0.5, 0], np.float32)


@pytest.mark.parametrize(
    ("space", "raw", "flat"),
    [
        ("discrete", 0, [0, 1, 0, 0]),
        ("bytes", [0, 51, 255, 0], [0, 0.2, 1, 0]),
        ("scalar", 0.5, [0.5]),
    ],
)
def test_categories_become_one_hot_and_bytes_fractions(space, raw, flat):
    assert Task.of("toy", SPACES[space], SPACES["plain"]).observation(raw) == pytest.approx(flat)


@pytest.mark.parametrize(
    "space", ["unbounded", "integer", "scalar", "discrete", "multi", "binary", "nested"]
)
def test_a_task_survives_json(space):
    task = Task.of("toy", SPACES[space], SPACES["nested"], 200, {"g": 1})
    back = Task.from_json(json.loads(json.dumps(task.to_json())))
    assert (back.observation_space, back.action_space) == (SPACES[space], SPACES["nested"])
    assert back.to_json() == task.to_json()


@pytest.mark.parametrize("space", ["float64", "integer", "scalar", "discrete", "nested"])
def test_actions_map_both_ways(space):
    task = Task.of("toy", SPACES["plain"], SPACES[space])
    for action in task.actions.random(9, np.random.default_rng(0)):
        back = task.actions.from_env(task.actions.to_env(action))
        assert back.shape == action.shape
        again, first = (flatten(SPACES[space], task.actions.to_env(x)) for x in (back, action))
        assert again == pytest.approx(first, abs=1e-5)
