"""Adapts ManiSkill, which resets the envs that it is told to, and treats a success as terminal.

Its rewards are positive, so a policy would do best to stop just short of success. As in ManiSkill's
own SAC, an episode therefore goes on after a success.
"""

from typing import Any

from .adapter import Adapter, innermost, is_from, restarted


class ManiSkill(Adapter):
    autoreset_mode = "SameStep"

    def __init__(self, env: Any) -> None:
        # ManiSkillVectorEnv would reset at a success, so we step the env inside it.
        super().__init__(env._env if hasattr(env, "ignore_terminations") else env)

    @staticmethod
    def takes(env: Any) -> bool:
        return is_from("mani_skill", env)

    @property
    def episode_length_buf(self) -> Any:
        return innermost(self.env).elapsed_steps

    def step(self, actions: Any) -> Any:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if "success" in info:
            terminated = terminated & ~info["success"]
        step = observations, rewards, terminated, truncated, info
        return restarted(step, lambda envs: self.env.reset(options={"env_idx": envs}))
