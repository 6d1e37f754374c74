"""Wraps both of sackit's networks, in modules that pass on none of their attributes."""

from sackit import run
from torch import nn


class Halving(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.inner = network

    def forward(self, observations, *actions, **options):
        return self.inner(observations / 2, *actions, **options)


def build_actor(settings, task):
    return Halving(run.build_actor(settings, task))


def build_critic(settings, task):
    return Halving(run.build_critic(settings, task))
