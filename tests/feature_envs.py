"""One env with a switch for each kind of action, observation and mask, alone and as a batch."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces

POINT = spaces.Box(-2, 2, (2,))
PICTURE = spaces.Box(0, 255, (8, 8, 1), np.uint8)
ACTIONS = {
    "box": spaces.Box(-2, 3, (2,)),
    "discrete": spaces.Discrete(3),
    "multi": spaces.MultiDiscrete([3, 2]),
    "mixed": spaces.Dict(gear=spaces.Discrete(3), push=spaces.Box(-2, 3, (2,))),
}


class Features(gym.Env):
    """A point moves towards a goal. An action outside the space or the mask is an error.

    `mask` says where the mask is given: in the "info", by a "method", or in the "observation".
    `goals` and `truth` add the keys for --her and for --privileged.
    """

    max_episode_steps = 7

    def __init__(self, actions="box", observations="vector", mask=None, goals=False, truth=False):
        self.action_space = ACTIONS[actions]
        self.kind = actions
        self.mask = mask
        self.options = 5 if actions == "multi" else 3
        parts = {"camera": PICTURE} if observations == "image" else {"position": POINT}
        if observations == "dict":
            parts["phase"] = spaces.Discrete(3)
        if goals:
            parts |= {"achieved_goal": POINT, "desired_goal": POINT}
        if truth:
            parts["gap"] = spaces.Box(-4, 4, (2,))  # sorted before other keys, and stored last
        if mask == "observation":
            parts["action_mask"] = spaces.MultiBinary(self.options)
        if mask == "method":
            self.action_masks = self.legal
        self.keys = list(parts)
        self.observation_space = spaces.Dict(parts) if len(parts) > 1 else parts[self.keys[0]]

    def legal(self):
        """One option of the first choice is ruled out at each step."""
        return np.int8(np.arange(self.options) != self.time % 3)

    def seen(self):
        camera = np.zeros(PICTURE.shape, np.uint8)
        camera[tuple(np.int64((self.position + 2) * 1.9))] = 255
        parts = {
            "camera": camera,
            "position": self.position.copy(),
            "phase": self.time % 3,
            "achieved_goal": self.position.copy(),
            "desired_goal": self.goal.copy(),
            "gap": self.goal - self.position,
            "action_mask": self.legal(),
        }
        if len(self.keys) == 1:
            return parts[self.keys[0]]
        return {key: parts[key] for key in self.keys}

    def info(self):
        return {"action_mask": self.legal()} if self.mask == "info" else {}

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.goal = np.float32(self.np_random.uniform(-1, 1, (2, 2)))
        self.time = 0
        return self.seen(), self.info()

    def choice_and_push(self, action):
        if self.kind == "box":
            return None, action
        if self.kind == "discrete":
            return action, np.array([action - 1, 0.5])
        if self.kind == "multi":
            return action[0], action - np.array([1, 0.5])
        return action["gear"], action["push"] * (action["gear"] + 1) / 3

    def allows(self, action):
        return not self.mask or self.legal()[self.choice_and_push(action)[0]]

    def step(self, action):
        assert self.action_space.contains(action), f"{action} is not in {self.action_space}"
        assert self.allows(action), f"{action} is masked"
        push = self.choice_and_push(action)[1]
        self.position = np.float32(np.clip(self.position + 0.2 * push, -2, 2))
        self.time += 1
        reward = float(self.compute_reward(self.position, self.goal, {}))
        terminated = bool(self.position[0] > 1.2)
        return self.seen(), reward, terminated, False, self.info()


def batch(num_envs=1, **options):
    def single():
        return gym.wrappers.TimeLimit(Features(**options), Features.max_episode_steps)

    envs = gym.vector.SyncVectorEnv([single] * num_envs)
    envs.max_episode_steps = Features.max_episode_steps
    return envs


gym.register("Features-v0", Features, max_episode_steps=Features.max_episode_steps)
gym.register("FeaturesBatch-v0", batch)
