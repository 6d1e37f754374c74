"""An add-on with weights and an optimiser of its own: random network distillation."""

import torch
from sackit import run
from sackit.agents.api import FusedAdam
from torch import nn


class Novelty(nn.Module):
    def __init__(self, size, scale, optimizer):
        super().__init__()
        self.fixed = nn.Sequential(nn.Linear(size, 6), nn.Tanh()).requires_grad_(False)
        self.guess = nn.Sequential(nn.Linear(size, 9), nn.ReLU(), nn.Linear(9, 6))
        self.optimizer, self.scale = optimizer(self.guess.parameters(), lr=1e-2), scale

    def forward(self, batch):
        seen = batch.next_observations
        errors = (self.guess(seen) - self.fixed(seen)).square().mean(dim=1, keepdim=True)
        self.optimizer.zero_grad()
        errors.mean().backward()
        self.optimizer.step()
        return batch._replace(rewards=batch.rewards + self.scale * errors.detach())


class Habit(nn.Module):
    """A bonus for actions that differ from the running mean of those seen."""

    def __init__(self, size):
        super().__init__()
        self.register_buffer("usual", torch.zeros(size))

    def forward(self, policy, actions, temperature):
        self.usual.lerp_(actions.mean(dim=0), 0.1)
        return (actions - self.usual).abs().mean(dim=1, keepdim=True)


def build_preparations(settings, task):
    optimizer = FusedAdam if settings.taped else torch.optim.Adam
    novelty = Novelty(task.observation_size, settings.parts_kwargs.get("scale", 1), optimizer)
    return [novelty, *run.build_preparations(settings, task)]


def build_bonus(settings, task):
    return Habit(task.action_size)
