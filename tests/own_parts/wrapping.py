"""Wraps sackit's actor, and adds an observer that has a state of its own."""

from sackit import run
from torch import nn


class Halving(nn.Module):
    def __init__(self, actor):
        super().__init__()
        self.inner = actor

    def forward(self, observations):
        return self.inner(observations / 2)


class Counter:
    count = 0

    def see(self, rows):
        self.count += len(rows)

    def state(self):
        return self.count

    def load_state(self, state):
        self.count = state


def build_actor(settings, task):
    return Halving(run.build_actor(settings, task))


def build_observers(settings, learner):
    return [*run.build_observers(settings, learner), Counter()]
