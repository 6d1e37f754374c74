"""The learning half of training: replay -> learner -> priorities, at a set rate per env step."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import torch

from ..errors import Diverged
from ..sac import SAC

TAGS = {
    "critic_loss": "loss/critic",
    "actor_loss": "loss/actor",
    "temperature": "policy/temperature",
    "entropy": "policy/entropy",
    "q": "policy/Q",
}


class Replay(Protocol):
    def __len__(self) -> int: ...

    def add(self, *transition: Any) -> None: ...

    def sample(self, batch_size: int, progress: float) -> Any:
        """The fields of a `Batch`, then the rows' indices."""

    def update_priorities(self, indices: np.ndarray, td_errors: np.ndarray) -> None: ...

    def state(self) -> dict[str, Any]: ...

    def load_state(self, state: dict[str, Any]) -> None: ...


class Trainer:
    def __init__(
        self, learner: SAC, update: Callable[..., Any], replay: Replay, batch_size: int, rate: float
    ) -> None:
        """`update` is `learner.update` on arrays. `rate` is the updates per step of all envs."""
        self.learner, self.update, self.replay = learner, update, replay
        self.batch_size, self.rate = batch_size, rate
        self.steps = 0.0  # env steps that have earned updates
        self.updates = 0
        self.latest: Any = None

    def store(self, rows: list[Any]) -> None:
        for row in rows:
            self.replay.add(*row)

    def owed(self) -> int:
        return int(self.steps * self.rate + 1e-9) - self.updates

    def learn(self, progress: float) -> None:
        *batch, indices = self.replay.sample(self.batch_size, progress)
        self.latest = self.update(*batch)
        if not math.isfinite(float(self.latest.critic_loss) + float(self.latest.actor_loss)):
            raise Diverged("a loss became non-finite")
        self.replay.update_priorities(indices, self.latest.td_errors)
        self.updates += 1

    def scalars(self) -> dict[str, float]:
        if self.latest is None:
            return {}
        return {tag: float(getattr(self.latest, name)) for name, tag in TAGS.items()}

    def state(self) -> dict[str, Any]:
        assert self.learner.generator is not None
        return {
            "replay": self.replay.state(),
            "generator": self.learner.generator.get_state().numpy(),
            "steps": self.steps,
            "updates": self.updates,
        }

    def load_state(self, state: dict[str, Any]) -> None:
        assert self.learner.generator is not None
        self.replay.load_state(state["replay"])
        self.learner.generator.set_state(torch.tensor(state["generator"]))
        self.steps, self.updates = state["steps"], state["updates"]
