"""Envs that need no package: a simulator in torch, and tasks for a memory and for an encoder."""

import math
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor


class Pendulums:
    """Many of Gymnasium's Pendulum-v1 in tensors, with the habits of Isaac Lab."""

    single_observation_space = Box(-8, 8, (3,))
    single_action_space = Box(-2, 2, (1,))
    autoreset_mode = "SameStep"
    max_episode_length = 200

    def __init__(self, num_envs: int = 1, device: str = "cpu") -> None:
        self.num_envs = num_envs
        self.device = device
        self.generator = torch.Generator(device)
        self.widest_start = torch.tensor([[math.pi], [1.0]], device=device)

    def starts(self) -> Tensor:
        """Returns a row of angles and a row of speeds."""
        uniform = torch.rand(2, self.num_envs, generator=self.generator, device=self.device)
        return (2 * uniform - 1) * self.widest_start

    def observations(self) -> Tensor:
        angles, speeds = self.states
        return torch.stack([angles.cos(), angles.sin(), speeds], dim=1)

    def reset(self, seed: int | None = None) -> tuple[Tensor, dict[str, Any]]:
        if seed is not None:
            self.generator.manual_seed(seed)
        self.states = self.starts()
        self.episode_length_buf = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        return self.observations(), {}

    def step(self, actions: Tensor) -> tuple[Any, ...]:
        angles, speeds = self.states
        torques = actions[:, 0]
        errors = (angles + math.pi) % (2 * math.pi) - math.pi
        costs = errors.square() + 0.1 * speeds.square() + 0.001 * torques.square()
        speeds = (speeds + 0.75 * angles.sin() + 0.15 * torques).clamp(-8, 8)
        self.states = torch.stack([angles + 0.05 * speeds, speeds])
        info = {"final_obs": self.observations()}

        self.episode_length_buf += 1
        is_late = self.episode_length_buf >= self.max_episode_length
        self.episode_length_buf.masked_fill_(is_late, 0)
        self.states = self.starts().where(is_late, self.states)
        return self.observations(), -costs, torch.zeros_like(is_late), is_late, info


class Cue(gym.Env[Any, Any]):
    """The first observation shows a side, and the fourth action is paid for naming it."""

    observation_space: Any = Box(-1, 1, (2,))
    action_space = Box(-1, 1, (1,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.side = int(self.np_random.choice([-1, 1]))
        self.time = 0
        return self.shown(), {}

    def shown(self) -> np.ndarray:
        return np.array([self.side if self.time == 0 else 0, self.time / 4], np.float32)

    def step(self, action: Any) -> Any:
        self.time += 1
        is_over = self.time == 4
        reward = float(action[0]) * self.side if is_over else 0.0
        return self.shown(), reward, is_over, False, {}


class CueInPixels(Cue):
    """The side is a bright half of an image, and stays in view."""

    observation_space = Box(0, 255, (32, 32, 3), np.uint8)

    def shown(self) -> np.ndarray:
        image = self.np_random.integers(64, size=(32, 32, 3), dtype=np.uint8)
        image[:, slice(16) if self.side < 0 else slice(16, None)] += 128
        image[: 2 * self.time] = 0
        return image
