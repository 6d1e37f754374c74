import gymnasium as gym
import numpy as np
import pytest
from support import replay_rows

import run
from agents.envs.origin import find_origin

FAR = 9_200_000.0
FLAGS = {"normalize": True, "layer_size": 8, "batch_size": 8, "learning_starts": 20, "tuned": False}


class Surveyed(gym.Env):
    """Observes a map coordinate, a sentinel, a wide reading and a small one."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (4,), np.float64)
    action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, offset=FAR):
        self.offset, self.steps = offset, 0

    def seen(self):
        return np.array([self.offset + self.x, self.offset and -1e9, self.offset * self.x, self.x])

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.time = 0.0, 0
        return self.seen(), {}

    def step(self, action):
        self.x += 0.01 * float(action[0])
        self.steps, self.time = self.steps + 1, self.time + 1
        return self.seen(), -abs(self.x), False, self.time == 10, {}


def test_only_a_reading_that_moves_little_for_its_size_gets_an_origin():
    origin = find_origin(Surveyed(), {}, 0, smallest=10)[1]
    assert origin["observation"] == pytest.approx([FAR, 0, 0, 0], abs=0.04)


def test_a_dropout_does_not_prevent_one():
    class Failing(Surveyed):
        def seen(self):
            return super().seen() * (self.steps != 3)

    origin = find_origin(Failing(), {}, 0, smallest=10)[1]
    assert origin["observation"][0] == pytest.approx(FAR, abs=0.04)


def test_an_env_with_small_readings_is_not_stepped():
    env = Surveyed(offset=0)
    assert (find_origin(env, {}, 0, smallest=10)[1], env.steps) == ({}, 0)


def test_replay_resuming_and_a_loaded_policy_keep_the_precision(tmp_path):
    folder = run.train(env=Surveyed, frames=40, runs_dir=tmp_path, worker=2, **FLAGS)
    run.train(env=Surveyed, resume=folder, frames=80)
    rows = replay_rows(folder)
    assert len(rows) == 80
    assert np.ptp(rows[:, 0] - rows[:, 3]) < 1e-7
    task = run.load_policy(folder).task
    near, far = (task.observation(np.array([FAR + x, 0, 0, 0]))[0] for x in (0, 0.001))
    assert far - near == pytest.approx(0.001, rel=1e-3)
