"""Adapts PufferLib, whose `info` is a list of summaries that belong to no env."""

from typing import Any

from .adapter import Adapter, is_from


class PufferLib(Adapter):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.num_envs = getattr(env, "agents_per_batch", env.num_agents)
        if self.num_envs != env.num_agents:
            raise ValueError("it steps only some of its envs at a time. Leave out batch_size")
        # Its own envs reset themselves at once, and the Gymnasium envs that it wraps a step later.
        self.autoreset_mode = "NextStep" if env.emulated else "SameStep"
        wrapped = getattr(getattr(env, "driver_env", None), "env", None)
        self.spec = getattr(wrapped, "spec", None)

    @staticmethod
    def takes(env: Any) -> bool:
        return is_from("pufferlib", env) and hasattr(env, "async_reset")

    def reset(self, seed: int | None = None) -> Any:
        return self.env.reset(seed=seed)[0], {}

    def step(self, actions: Any) -> Any:
        return *self.env.step(actions)[:4], {}
