"""An actor and a critic with dropout and BatchNorm, under names that sackit has too."""

from dataclasses import replace

import torch
from sackit import networks, run
from sackit.networks.policy import SquashedGaussian
from torch import nn


class MLP(nn.Sequential):
    def __init__(self, inputs, outputs):
        layers = nn.Linear(inputs, 11, bias=False), nn.BatchNorm1d(11), nn.ReLU(), nn.Dropout(0.3)
        super().__init__(*layers, nn.Linear(11, outputs))


class Actor(nn.Module):
    def __init__(self, inputs, actions):
        super().__init__()
        self.net = MLP(inputs, 2 * actions)

    def forward(self, observations):
        return SquashedGaussian(*self.net(observations).chunk(2, dim=-1))


class Critic(nn.Module):
    def __init__(self, inputs, theirs):
        super().__init__()
        self.ours, self.theirs = MLP(inputs, 1), theirs

    def forward(self, observations, actions, taus=None):
        value = self.ours(torch.cat([observations, actions], dim=-1))
        return value + self.theirs(observations, actions, taus=taus)


def build_actor(settings, task):
    return Actor(task.observation_size, task.action_size)


def build_critic(settings, task):
    theirs = run.build_critic(replace(settings, layer_size=[5, 4]), task)
    assert isinstance(theirs.trunk, networks.MLP | networks.D2RL)
    return Critic(task.observation_size + task.action_size, theirs)
