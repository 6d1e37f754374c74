import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from small import train
from support import replay_rows

from agents.envs.old_api import OldApi, adapted_inside


class Old(gym.Env):
    """It is done after `ends_at` steps, and has the `attributes` that it is given."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, ends_at=5, info=None, **attributes):
        self.ends_at = ends_at
        self.last_info = info or {}
        vars(self).update(attributes)

    def reset(self):
        self.time = 0
        return np.zeros(1, "f")

    def step(self, action):
        self.time += 1
        done = self.time == self.ends_at
        return np.zeros(1, "f"), 1.0, done, self.last_info if done else {}


class Counting(Old):
    @property
    def episode_steps(self):
        return self.time


def ending_of(env):
    env.reset(seed=0)
    while True:
        *_, terminated, truncated, _ = env.step(np.zeros(1, "f"))
        if terminated or truncated:
            return "terminated" if terminated else "truncated"


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ({"max_steps": 5}, "truncated"),
        ({"_max_episode_steps": 5}, "truncated"),
        ({"horizon": np.int64(5)}, "truncated"),
        ({"episode_length": 4}, "truncated"),  # it compares with >
        ({"info": {"TimeLimit.truncated": True}}, "truncated"),
        ({"info": {"TimeLimit.truncated": False}, "max_steps": 5}, "terminated"),
        ({"max_steps": 6}, "terminated"),
        ({"max_speed": 5}, "terminated"),
        ({"max_step_size": 5}, "terminated"),
        ({"ends_at": 2, "has_time_limit": True}, "terminated"),
        ({}, "terminated"),
    ],
    ids=str,
)
def test_done_is_a_truncation_only_at_the_envs_time_limit(options, ending):
    assert ending_of(OldApi(Old(**options), print)) == ending


def test_a_counter_of_steps_is_not_taken_for_a_limit():
    assert ending_of(OldApi(Counting(), print)) == "terminated"


@pytest.mark.parametrize(("limit", "ending"), [(5, "truncated"), (6, "terminated")])
def test_the_limit_of_a_wrapper_counts_too(limit, ending):
    assert ending_of(adapted_inside(gym.wrappers.TimeLimit(Old(), limit), print)) == ending


def test_replay_bootstraps_from_the_step_at_the_time_limit():
    discounts = replay_rows(train(lambda: Old(max_steps=5), gamma=0.5))[:, -1]
    assert discounts.tolist() == [0.5] * 30


def test_episodes_of_one_length_without_a_declared_limit_get_a_warning(capsys):
    discounts = replay_rows(train(Old, gamma=0.5))[:, -1]
    assert discounts.tolist() == [0.5, 0.5, 0.5, 0.5, 0] * 6
    assert "ends every episode after 5 steps" in capsys.readouterr().err
