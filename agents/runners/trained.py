"""A trained policy for use outside sackit: raw observations in, the env's own actions out."""

from typing import Any

import torch
from torch import nn

from ..collectors.task import Task


class TrainedPolicy:
    def __init__(self, actor: nn.Module, task: Task) -> None:
        self.actor, self.task = actor, task

    @torch.no_grad()
    def act(self, observation: Any, generator: torch.Generator | None = None) -> Any:
        """The mean action, or with a `generator` a sampled one."""
        policy = self.actor(torch.from_numpy(self.task.observation(observation))[None])
        actions = policy.mode() if generator is None else policy.sample(generator)[0]
        return self.task.action(actions[0].numpy())
