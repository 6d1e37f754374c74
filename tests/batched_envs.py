"""Batched simulators of every habit, made from single envs."""

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate


class Scripted(gym.Env):
    """Its first action says which row of `endings` it follows: (length, terminates) by episode."""

    observation_space = spaces.Box(-np.inf, np.inf, (3,), np.float64)
    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, endings):
        self.endings, self.episode = endings, -1

    def reset(self, seed=None, options=None):
        self.episode, self.time = self.episode + 1, 0
        return np.array([self.episode, 0, 0], float), {}

    def step(self, action):
        self.time += 1
        own = self.endings[round(action[0] * 8)]
        length, terminates = own[self.episode % len(own)]
        ended, reward = self.time == length, self.time + self.episode / 4 + float(action[0])
        seen = np.array([self.episode, self.time, action[1]], float)
        return seen, reward, ended and terminates, ended and not terminates, {"success": ended}


def tensors(tree, into=None):
    """Overwrites `into`, as a simulator on a GPU does."""
    if isinstance(tree, dict):
        return {key: tensors(value, into and into[key]) for key, value in tree.items()}
    return torch.tensor(tree) if into is None else into.copy_(torch.tensor(tree))


def arrays(tree):
    return {k: arrays(v) for k, v in tree.items()} if isinstance(tree, dict) else tree.numpy()


class Tensors:
    """In the manner of ManiSkill, or with `final=None` of Isaac Lab. It has no base class."""

    autoreset_mode = "SameStep"

    def __init__(self, make, num_envs=3, final="final_observation", unbounded=False):
        self.envs, self.num_envs, self.final = [make() for _ in range(num_envs)], num_envs, final
        self.single_observation_space = self.envs[0].observation_space
        self.single_action_space = self.envs[0].action_space
        self.actions = batch_space(self.single_action_space, num_envs)
        if unbounded:
            self.single_action_space = spaces.Box(-np.inf, np.inf, self.single_action_space.shape)
        self.seen, self.numbers, self.closed = None, [None] * 3, False

    def stacked(self, observations):
        space = self.single_observation_space
        return concatenate(space, observations, create_empty_array(space, self.num_envs))

    def joined(self, infos):
        def flat(value):
            return np.concatenate(value) if isinstance(value, tuple) else value

        keys = [key for key in infos[0] if all(key in info for info in infos)]
        return {key: torch.tensor(np.array([flat(info[key]) for info in infos])) for key in keys}

    def reset(self, seed=None):
        seen, infos = zip(
            *(env.reset(seed=seed + i) for i, env in enumerate(self.envs)), strict=True
        )
        self.seen = tensors(self.stacked(seen), self.seen)
        return self.seen, self.joined(infos)

    def step(self, actions):
        pairs = zip(self.envs, iterate(self.actions, arrays(actions)), strict=True)
        last, *numbers, infos = zip(*(env.step(action) for env, action in pairs), strict=True)
        ended = np.logical_or(*numbers[1:])
        now = [env.reset() if ended[i] else (last[i], infos[i]) for i, env in enumerate(self.envs)]
        info = self.joined([own for _, own in now])
        if self.final and ended.any():
            info |= {self.final: tensors(self.stacked(last)), "final_info": self.joined(infos)}
        self.seen = tensors(self.stacked([seen for seen, _ in now]), self.seen)
        self.numbers = list(map(tensors, map(np.array, numbers), self.numbers))
        return self.seen, *self.numbers, info

    def close(self):
        self.closed = True


class Points:
    """A simulator in torch, with ManiSkill's habits. A point pays for its distance from 0."""

    single_observation_space = single_action_space = gym.spaces.Box(-1, 1, (4,))
    max_episode_steps = 20

    def __init__(self, num_envs=1, device="cpu"):
        self.num_envs, self.device, self.noise = num_envs, device, torch.Generator(device)

    def reset(self, seed=None):
        if seed is not None:
            self.noise.manual_seed(seed)
        self.time = 0
        self.at = 2 * torch.rand(self.num_envs, 4, generator=self.noise, device=self.device) - 1
        return self.at, {}

    def step(self, actions):
        self.at, self.time = (self.at + 0.2 * actions).clamp(-1, 1), self.time + 1
        rewards, is_late = -self.at.abs().mean(dim=1), self.time == self.max_episode_steps
        info, never = {"final_obs": self.at} if is_late else {}, rewards > 0
        return self.reset()[0] if is_late else self.at, rewards, never, never | is_late, info


def vector(mode):
    return lambda make, num_envs: gym.vector.SyncVectorEnv(
        [make] * num_envs, copy=False, autoreset_mode=mode
    )


KINDS = {
    "next step": vector("NextStep"),
    "same step": vector("SameStep"),
    "no autoreset": vector("Disabled"),
    "tensors": Tensors,
    "tensors without the last": lambda make, num_envs: Tensors(make, num_envs, final=None),
}


def robots(num_envs, **options):
    return Tensors(lambda: gym.make("toy_envs:Reach-v0"), num_envs, **options)


gym.register("Robots-v0", robots)
