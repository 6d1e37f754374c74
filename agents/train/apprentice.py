"""Keeps an agent that began by watching a controller near the actions that have been tried.

A controller always answers a state with the same action, so its steps do not tell the critics what
any other action would do. An actor that followed their guesses would be thousands of times worse
than the controller. Here it pays for each action that lies more than a radius from the stored one.
The radius starts at half the spread of the controller's actions, and widens as the agent gathers
steps of its own.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..protocols import Batch, Experience
from .trainer import Trainer

FEWEST_WATCHED = 100  # steps at the start of a run, from which it counts as an apprenticeship
FIRST_RADIUS = 0.5  # standard deviations of the controller's actions
SMALLEST_DEVIATION = 0.01  # of an action in [-1, 1]
WIDENING_STEPS = 2000  # the radius grows with (1 + own steps / these) squared
WEIGHT = 3.0  # of a distance of one more radius


class StayNear:
    """A loss of the actor."""

    def __init__(self, continuous: int, device: torch.device) -> None:
        self.radius = torch.ones(continuous, device=device)

    def actor_loss(self, learner: Any, batch: Batch, policy: Any) -> Tensor:
        actions, _ = policy.sample(learner.generator)
        distances = (actions - batch.actions)[:, : len(self.radius)].abs()
        return WEIGHT * (distances / self.radius - 1).relu().sum(dim=1)


class Apprenticeship:
    """An observer. It gives the learner that loss once enough steps have been watched."""

    def __init__(self, trainer: Trainer, continuous: int) -> None:
        """The first `continuous` numbers of an action count."""
        self.trainer = trainer
        self.loss = StayNear(continuous, trainer.learner.temperature.log_value.device)
        self.watched = 0
        self.own = 0
        self.sums = np.zeros((2, continuous))  # of the watched actions, and of their squares

    def see(self, rows: Experience) -> None:
        if not self.trainer.is_watching:
            self.own += len(rows)
        elif not self.own:  # a person who steps in later does not set the agent back
            actions = rows.actions[:, : self.sums.shape[1]].astype(float)
            self.watched += len(rows)
            self.sums += [actions.sum(axis=0), np.square(actions).sum(axis=0)]
        self.set_radius()

    def set_radius(self) -> None:
        if self.watched < FEWEST_WATCHED:
            return
        means, squares = self.sums / self.watched
        deviations = np.sqrt(np.maximum(squares - means**2, SMALLEST_DEVIATION**2))
        radius = FIRST_RADIUS * deviations * (1 + self.own / WIDENING_STEPS) ** 2
        self.loss.radius.copy_(torch.tensor(radius, dtype=torch.float32))
        if self.loss not in self.trainer.learner.actor_losses:
            self.trainer.learner.actor_losses.append(self.loss)

    def state(self) -> list[Any]:
        return [self.watched, self.own, self.sums]

    def load_state(self, state: list[Any]) -> None:
        self.watched, self.own, self.sums = state
        self.set_radius()
