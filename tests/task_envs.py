"""Small envs with images or goals. Used as `task_envs:Id`."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Blob(gym.Env):
    """One step. A bright square is on the left or the right, and the action must say which."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, shape=(24, 28, 3), beside=False, discrete=False, render_mode=None):
        self.shape, self.beside, self.render_mode = tuple(shape), beside, render_mode
        self.observation_space = spaces.Box(0, 1 if min(shape[:2]) == 7 else 255, shape, np.uint8)
        self.bright = self.observation_space.high.max()
        if beside:  # the answer is then the side times this sign
            self.observation_space = spaces.Dict(
                eye=self.observation_space, sign=spaces.Box(-1, 1, (1,))
            )
        self.action_space = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,))

    def look(self):
        self.side, self.sign = self.np_random.choice([-1, 1], 2)
        image = np.zeros(self.shape, np.uint8)
        plane = np.moveaxis(image, 0, -1) if self.shape[0] < 5 else image
        height, width = plane.shape[:2]
        top, left = self.np_random.integers(height * 2 // 3), (self.side + 1) * width // 3
        plane[top : top + height // 3, left : left + width // 3] = self.bright
        self.image = image
        return {"eye": image, "sign": np.float32([self.sign])} if self.beside else image

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def step(self, action):
        said = 2 * action - 1 if self.action_space.shape == () else action[0]
        reward = float(said * self.side * (self.sign if self.beside else 1))
        return self.look(), reward, True, False, {}

    def render(self):
        return self.image.repeat(3, axis=0).repeat(2, axis=1)


class Target(gym.Env):
    """Reach a point in 12 steps, for -1 a step. The wall costs 2, and ends the episode."""

    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, radius=0.15, wall=9.0, says_when=True):
        self.radius, self.wall = radius, wall
        place = spaces.Box(-9, 9, (2,))
        self.observation_space = spaces.Dict(
            observation=spaces.Box(-9, 12, (3,)), achieved_goal=place, desired_goal=place
        )
        if says_when:
            self.compute_terminated = lambda *pair: self.compute_reward(*pair) == 0

    def compute_reward(self, achieved, desired, info):
        assert achieved.shape == (2,)  # it takes no batch
        return -float(np.linalg.norm(achieved - desired) > info["radius"])

    def look(self):
        return {
            "observation": np.float32([*self.place, self.age / 12]),
            "achieved_goal": self.place,  # always the same array
            "desired_goal": self.goal,
        }

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32)
        self.age = 0
        return self.look(), {}

    def step(self, action):
        self.place += np.float32(0.3 * action)
        self.age, info = self.age + 1, {"radius": self.radius}
        reward, crashed = (
            self.compute_reward(self.place, self.goal, info),
            self.place[0] > self.wall,
        )
        info["is_success"] = reward == 0
        return self.look(), reward - 2 * crashed, reward == 0 or crashed, self.age == 12, info


class Mark(gym.Env):
    """Point at a faint mark. Any constant action earns at most -1/3."""

    observation_space = spaces.Box(0, 255, (32, 40, 3), np.uint8)
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform(-1, 1)
        self.image, left = np.full((32, 40, 3), 90, np.uint8), round(18 + 16 * self.place)
        self.image[12:18, left : left + 4, 1] = 200
        return self.image, {}

    def step(self, action):
        return self.image, -float((action[0] - self.place) ** 2), True, False, {}


for kind in (Blob, Target, Mark):
    gym.register(f"{kind.__name__}-v0", kind)
