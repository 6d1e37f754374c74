"""Adapts mjlab, which has its own registry, and keeps the last observation only if we reset."""

import difflib
from typing import Any

from ...errors import UserError, import_extra
from .adapter import Adapter, innermost, is_from, restarted

PREFIX = "mjlab:"


class Mjlab(Adapter):
    autoreset_mode = "SameStep"

    def __init__(self, env: Any) -> None:
        super().__init__(innermost(env))

    @staticmethod
    def takes(env: Any) -> bool:
        return is_from("mjlab", env)

    def step(self, actions: Any) -> Any:
        own_choice = self.env.cfg.auto_reset
        self.env.cfg.auto_reset = False
        try:
            step = self.env.step(actions)
        finally:
            self.env.cfg.auto_reset = own_choice
        return restarted(step, lambda envs: self.env.reset(env_ids=envs))


def make(name: str, num_envs: int, device: str | None = None, **options: Any) -> Any:
    """Makes the mjlab task `name`.

    An option such as `episode_length_s` sets that field of the task's configuration.
    """
    import torch

    import_extra("mjlab.tasks", PREFIX + name, "mjlab")
    registry = import_extra("mjlab.tasks.registry", PREFIX + name, "mjlab")
    known = registry.list_tasks()
    if name not in known:
        nearest = ", ".join(difflib.get_close_matches(name, known, 3, 0))
        raise UserError(f"mjlab has no task {name!r}. Nearest: {nearest}.")
    render_mode = options.pop("render_mode", None)
    configuration = registry.load_env_cfg(name)
    configuration.scene.num_envs = num_envs
    for field, value in options.items():
        if not hasattr(configuration, field):
            raise UserError(f"The configuration of {name} has no {field!r}. Check --env_kwargs.")
        setattr(configuration, field, value)
    if not device:
        device = "cuda:0" if torch.cuda.is_available() else "cpu"
    envs = import_extra("mjlab.envs", PREFIX + name, "mjlab")
    return envs.ManagerBasedRlEnv(configuration, device, render_mode=render_mode)
