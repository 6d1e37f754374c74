"""A user's part with dropout, an optimiser of its own and a constant made in each call."""

from typing import Any

import torch
from torch import nn

from agents.api import Batch, FusedAdam, Logged


class RewardModel(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, 32), nn.Dropout(0.1), nn.Linear(32, 1))
        self.optimizer = FusedAdam(self.layers.parameters(), lr=1e-3)
        self.log = Logged("reward error")

    def forward(self, batch: Batch) -> Batch:
        guesses = self.layers(batch.observations)
        self.optimizer.zero_grad()
        self.log((guesses - batch.rewards).square()).mean().backward()
        self.optimizer.step()
        share = torch.tensor([0.01], device=guesses.device)
        return batch._replace(rewards=batch.rewards.lerp(guesses.detach(), share))


def build_preparations(settings: Any, task: Any) -> list[Any]:
    import run

    return [RewardModel(task.observation_size), *run.build_preparations(settings, task)]
