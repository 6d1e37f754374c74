"""A trained policy for use outside sackit: raw observations in, the env's own actions out."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array, iterate
from torch import nn

from ..collectors.task import Task
from ..modes import acting


class TrainedPolicy:
    def __init__(self, actor: nn.Module, task: Task) -> None:
        self.actor, self.task = actor.eval(), task

    def act(self, observation: Any, generator: torch.Generator | None = None) -> Any:
        """The mean action, or with a `generator` a sampled one.

        A batch, as a Gymnasium vector env gives it or as a list, gets a batch of actions.
        """
        batch = self.unbatched(observation)
        rows = np.array([self.task.observation(raw) for raw in batch or [observation]])
        device = next(self.actor.parameters()).device
        with acting(self.actor):
            policy = self.actor(torch.as_tensor(rows, device=device))
            chosen = policy.mode() if generator is None else policy.sample(generator)[0]
        actions, space = list(map(self.task.action, chosen.cpu().numpy())), self.task.action_space
        if batch is None:
            return actions[0]
        empty: Any = create_empty_array(space, len(actions))
        return concatenate(space, actions, empty)

    def unbatched(self, observation: Any) -> list[Any] | None:
        """None for a single observation."""
        space, layout = self.task.observation_space, self.task.layout
        if isinstance(space, spaces.Dict) and isinstance(observation, list):
            return observation
        part = [*layout.vectors, *layout.images][0]
        shape = np.shape(part.take(observation))
        if len(shape) > 0 and shape[1:] == part.space.shape:
            return list(iterate(batch_space(space, shape[0]), observation))
        return None
