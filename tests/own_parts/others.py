"""A buffer, an encoder and schedulers."""

import torch
from sackit import buffers, run
from torch import nn
from torch.optim.lr_scheduler import MultiStepLR


class Alternating(buffers.UniformReplay):
    """Every other batch comes from the newest ten rows."""

    turn = 0

    def sample(self, batch_size, progress=0.0):
        self.turn += 1
        return super().sample(batch_size, progress, min(10, len(self)) * (self.turn % 2))

    def state(self):
        return super().state() | {"turn": self.turn}

    def load_state(self, state):
        super().load_state(state)
        self.turn = state["turn"]


class Squint(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.layer = nn.Linear(inputs, 6)

    def forward(self, vector, *images):
        means = [image.float().flatten(1).mean(dim=1, keepdim=True) / 255 for image in images]
        return self.layer(torch.cat([vector, *means], dim=1)).tanh()


def build_replay(settings, task, index=0):
    rng = run.rng(settings, "sampling", index)
    return Alternating(settings.replay_memory, task.observation_size, task.action_size, rng)


def build_encoder(settings, task):
    return Squint(task.vector_size + len(task.images))


def build_schedulers(settings, learner):
    return [MultiStepLR(learner.critic_optimizer, [10, 30], 0.5)]
