"""Small envs with known answers, or with one fault each. Used as `toy_envs:Id`."""

import os
import time
from copy import deepcopy

import gymnasium as gym
import numpy as np
from gymnasium import spaces


def box(low, high, shape=None, dtype=np.float32):
    if shape is None:
        low, high = np.array(low, dtype), np.array(high, dtype)
    return spaces.Box(low, high, shape, dtype)


class Reach(gym.Env):
    """Shows a point; the reward is minus the squared distance of the action from it."""

    def __init__(self, scale=1.0, centre=0.0, length=None):
        self.observation_space = box(-1, 1, (5,))
        self.reach, self.centre = scale * np.array([1.0, 2.0, 4.0]), centre
        self.action_space = box(centre - self.reach, centre + self.reach)
        self.fixed_length = length

    def observe(self):
        self.point = self.np_random.uniform(-0.8, 0.8, 5).astype(np.float32)
        return self.point

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.length = 0, self.fixed_length or int(self.np_random.integers(6, 14))
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = -float(np.square((action - self.centre) / self.reach - self.point[:3]).sum())
        self.t += 1
        over, odd = self.t == self.length, self.length % 2 == 1
        return self.observe(), reward, over and odd, over and not odd, {}


class Pick(Reach):
    """Reward 1 for choosing the largest of the first three numbers. Actions start at 5."""

    def __init__(self, length=None):
        super().__init__(length=length)
        self.action_space = spaces.Discrete(3, start=5)

    def step(self, action):
        assert self.action_space.contains(action), action
        reward = float(action - 5 == self.point[:3].argmax())
        self.t += 1
        return self.observe(), reward, self.t == self.length, False, {}


class Nested(Reach):
    """Like Reach, but the point's sign comes apart from its size, deep in the observation."""

    def __init__(self, **options):
        super().__init__(**options)
        inner = spaces.Tuple((spaces.Discrete(2, start=1), box(0, 9, (2, 2), np.int64)))
        self.observation_space = spaces.Dict(size=box(0, 1, (3,), np.float64), extra=inner)

    def observe(self):
        sign, size = int(self.np_random.integers(1, 3)), self.np_random.uniform(0.3, 0.8, 3)
        self.point = size * (2 * sign - 3)
        return {"size": size, "extra": (sign, np.ones((2, 2), np.int64))}


class Clock(gym.Env):
    """Observes (episode's seed, t), always in one and the same array. The seed sets the length."""

    observation_space = box(0, 1e6, (2,))
    action_space = box(-1, 1, (3,))

    def __init__(self, noisy=False):
        self.shared, self.noisy = np.zeros(2, np.float32), noisy

    def reset(self, *, seed=None, options=None):
        self.shared[:], self.length = (seed % 1_000_000, 0), 4 + seed % 4
        return self.shared, {}

    def step(self, action):
        if self.noisy:
            print("an env that prints")
        self.shared[1] += 1
        over = self.shared[1] == self.length
        return (
            self.shared,
            float(action.sum()),
            over and self.length < 6,
            over and self.length >= 6,
            {"t": self.shared[1], "pair": (1, 2), "other": object()},
        )


class Faulty(Reach):
    """Goes wrong at its `at`-th step."""

    def __init__(self, fault, at=90):
        super().__init__(length=10)
        self.fault, self.left = fault, at

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.left -= 1
        if self.left == 0:
            match self.fault:
                case "observation":
                    observation = np.array([0, 0, np.nan, 0, 0], np.float32)
                case "reward":
                    reward = np.inf
                case "loss":
                    reward = 1e30
                case "raise":
                    raise ValueError("the robot fell over")
                case "die":
                    os._exit(7)
                case "hang":
                    print("hanging", flush=True)
                    time.sleep(120)
        return observation, reward, *rest


class Gamble(gym.Env):
    """One step. Action 0 pays 1; action 1 pays uniformly from -2 to 6, which is 2 on average."""

    observation_space = box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.ones(1, np.float32), {}

    def step(self, action):
        reward = self.np_random.uniform(-2, 6) if action else 1.0
        return np.ones(1, np.float32), reward, True, False, {}


class Unseeded(Reach):
    def observe(self):
        self.point = np.random.default_rng().uniform(-0.8, 0.8, 5).astype(np.float32)
        return self.point


SPACES = {
    "plain": box(-1, 1, (3,)),
    "float64": box([0.1, -7.0], [0.7, 3.0], dtype=np.float64),
    "integer": box(-2, 5, (2, 2), np.int32),
    "bytes": box(0, 255, (4,), np.uint8),
    "scalar": box(-1, 1, ()),
    "joints": box(-1, 1, (6,)),
    "discrete": spaces.Discrete(4, start=-1),
    "multi": spaces.MultiDiscrete([2, 3]),
    "binary": spaces.MultiBinary(3),
    "nested": spaces.Dict(
        [
            ("z", box(2, 3, (2,))),
            ("a", spaces.Tuple([box(0, 4, (1,), np.int64), box(-1, 0, (1, 2))])),
        ]
    ),
    "unbounded": box(-np.inf, np.inf, (2,)),
    "absurd": box(-1e30, 1e30, (2,)),
    "image": box(0, 255, (48, 48, 3), np.uint8),
    "image inside": spaces.Dict(camera=box(0, 1, (3, 64, 64))),
    "vast": spaces.Discrete(10**12),
    "text": spaces.Text(5),
}


class Spaces(gym.Env):
    """Any two spaces. Its episodes never end."""

    def __init__(self, observations="plain", actions="plain"):
        # A space holds a generator, which the envs of one process must not share.
        self.observation_space, self.action_space = deepcopy(SPACES[observations]), SPACES[actions]

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), np.array([1.0]), np.False_, False, {}


for env_class in (Reach, Pick, Nested, Clock, Faulty, Gamble, Unseeded, Spaces):
    gym.register(f"{env_class.__name__}-v0", env_class)


def stuck(channel):
    channel.send({"pid": os.getpid()})
    time.sleep(600)
