"""A part with an optimiser that makes its state at its first step."""

import torch
from torch import nn


class Predictor(nn.Linear):
    def __init__(self, size):
        super().__init__(size, 1)
        self.optimizer = torch.optim.RMSprop(self.parameters())

    def forward(self, batch):
        self.optimizer.zero_grad()
        (super().forward(batch.observations) - batch.rewards).square().mean().backward()
        self.optimizer.step()
        return batch


def build_preparations(settings, task):
    return [Predictor(task.observation_size)]
