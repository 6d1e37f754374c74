"""Keeps an agent that began by watching a controller near the actions that have been tried.

A controller always answers a state with the same action, so its steps do not tell the critics what
any other action would do. An actor that followed their guesses would be thousands of times worse
than the controller. Here it pays for each action that lies more than a radius from the stored one.
The radius starts at half the spread of the controller's actions. It widens while the agent earns
as much as the controller did, and narrows again while it earns less.

A loss says nothing about states that are not in replay. So the agent's actions are also clipped
to the range of the controller's, widened by that radius.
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
STRETCH = 200  # steps of the agent's, whose mean reward is compared with the controller's
WIDENING = 1.5  # of the radius after a good stretch
NARROWING = 0.7  # and after a bad one
WIDEST = 1000.0  # times the first radius, which leaves every action free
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
        self.sums = np.zeros((2, continuous))  # of the watched actions, and of their squares
        self.extremes = np.tile([[1.0], [-1.0]], continuous)  # the lowest, and the highest
        self.watched_rewards = 0.0  # their sum
        self.own = 0
        self.own_rewards = 0.0  # their sum in this stretch
        self.widening = 1.0

    def see(self, rows: Experience) -> None:
        if not self.trainer.is_watching:
            self.judge(rows)
        elif not self.own:  # a person who steps in later does not set the agent back
            self.watch(rows)

    def watch(self, rows: Experience) -> None:
        actions = rows.actions[:, : self.sums.shape[1]].astype(float)
        self.watched += len(rows)
        self.sums += [actions.sum(axis=0), np.square(actions).sum(axis=0)]
        self.extremes[0] = np.minimum(self.extremes[0], actions.min(axis=0))
        self.extremes[1] = np.maximum(self.extremes[1], actions.max(axis=0))
        self.watched_rewards += float(rows.rewards.sum())
        self.set_radius()

    def judge(self, rows: Experience) -> None:
        if self.watched < FEWEST_WATCHED:
            self.own += len(rows)
            return
        for reward in rows.rewards.tolist():
            self.own += 1
            self.own_rewards += reward
            if self.own % STRETCH == 0:
                usual = self.watched_rewards / self.watched
                is_good = self.own_rewards / STRETCH >= usual - 1e-6 * abs(usual)
                widening = self.widening * (WIDENING if is_good else NARROWING)
                self.widening = min(max(widening, 1.0), WIDEST)
                self.own_rewards = 0.0
                self.set_radius()

    def set_radius(self) -> None:
        if self.watched < FEWEST_WATCHED:
            return
        means, squares = self.sums / self.watched
        deviations = np.sqrt(np.maximum(squares - means**2, SMALLEST_DEVIATION**2))
        radius = FIRST_RADIUS * deviations * self.widening
        self.loss.radius.copy_(torch.tensor(radius, dtype=torch.float32))
        self.trainer.allowed = self.extremes + np.array([-radius, radius])
        if self.loss not in self.trainer.learner.actor_losses:
            self.trainer.learner.actor_losses.append(self.loss)

    def state(self) -> dict[str, Any]:
        return {name: kept for name, kept in vars(self).items() if name not in ("trainer", "loss")}

    def load_state(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in self.state()})
        self.set_radius()
