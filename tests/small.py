"""Runs from Python that take a fraction of a second, and a plain env to derive others from."""

import json

import gymnasium as gym
import numpy as np
from gymnasium import spaces

import run

SMALL = {
    "layer_size": 8,
    "batch_size": 8,
    "replay_memory": 500,
    "learning_starts": 20,
    "frames": 30,
    "threads": 1,
    "tuned": False,
}


def train(env=None, **flags):
    return run.train(env=env, **SMALL | flags)


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


class Walk(gym.Env):
    """Each step pays `pay` and costs 1, and the episode terminates after `length` steps."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, length=6, pay=1.0, **options):
        self.length = length
        self.pay = pay
        self.options = options

    def seen(self):
        return np.zeros(1, "f")

    def cost(self):
        return 1.0

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.seen(), {}

    def step(self, action):
        self.time += 1
        return self.seen(), self.pay, self.time == self.length, False, {"cost": self.cost()}


class Locked(Walk):
    """It can be made only with the password, which may be anywhere among its arguments."""

    def __init__(self, **options):
        super().__init__(**options)
        assert "hunter2" in repr(options), "wrong password"


class Unlocking(gym.Wrapper):
    def __init__(self, env, token):
        super().__init__(env)
        assert token == "hunter2", "wrong token"


class BasicAuth(Unlocking):
    """Its name sounds like the key of a secret."""


gym.register("Walk-v0", Walk, max_episode_steps=50)
gym.register("Locked-v0", Locked, max_episode_steps=50)
