"""Adapts Stable-Baselines3's `VecEnv`, which gives one `done`, and an `info` dict for each env."""

from typing import Any

import numpy as np

from .adapter import Adapter


class StableBaselines(Adapter):
    autoreset_mode = "SameStep"

    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.single_observation_space = env.observation_space
        self.single_action_space = env.action_space
        self.spec = env.get_attr("spec", 0)[0] if env.has_attr("spec") else None
        if env.has_attr("action_masks"):
            self.action_masks = lambda: env.env_method("action_masks")

    @staticmethod
    def takes(env: Any) -> bool:
        return hasattr(env, "env_method") and hasattr(env, "step_wait")

    def reset(self, seed: int | None = None) -> Any:
        self.env.seed(seed)
        return self.env.reset(), self.env.reset_infos

    def step(self, actions: Any) -> Any:
        if isinstance(actions, dict | tuple):
            raise TypeError("a VecEnv takes no Dict or Tuple of actions")
        observations, rewards, dones, infos = self.env.step(actions)
        truncated = np.array([info.get("TimeLimit.truncated", False) for info in infos])
        adapted_infos = []
        for info, done, reset_info in zip(infos, dones, self.env.reset_infos, strict=True):
            if done:
                final = {"final_obs": info["terminal_observation"], "final_info": info}
                adapted_infos.append({**reset_info, **final})
            else:
                adapted_infos.append(info)
        return observations, rewards, dones & ~truncated, truncated, adapted_infos
