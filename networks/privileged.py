"""Asymmetric actor-critic (arXiv 1710.06542): only the critics see an observation's last columns.

Those columns are always normalised. Critics that are told the state have little use for an encoder
or a memory, and would teach it nothing. So it also learns to estimate what they are told.
Copy it into a folder with dense.py and normalizer.py.
"""

from typing import Any

import torch
from torch import Tensor, nn

from .dense import Dense
from .normalizer import Normalizer


class Public(nn.Module):
    def __init__(self, actor: nn.Module, size: int) -> None:
        super().__init__()
        self.public = actor
        self.size = size

    def forward(self, observations: Tensor) -> Any:
        return self.public(observations[:, : self.size])


class Privileged(nn.Module):
    def __init__(self, critic: nn.Module, stored: slice) -> None:
        """`stored` is where the privileged columns are in the vector that replay holds."""
        super().__init__()
        self.critic = critic
        self.size = stored.stop - stored.start
        self.normalizer = Normalizer(self.size, stored.start)

    def apart(self, observations: Tensor) -> tuple[Tensor, Tensor]:
        return observations[:, : -self.size], self.normalizer(observations[:, -self.size :])

    def forward(self, observations: Tensor, *actions: Tensor, **options: Any) -> Any:
        return self.critic(torch.cat(self.apart(observations), dim=-1), *actions, **options)

    def see(self, rows: Any) -> None:
        self.normalizer.see(rows)

    def state(self) -> dict[str, Any]:
        return self.normalizer.state()

    def load_state(self, state: dict[str, Any]) -> None:
        self.normalizer.load_state(state)


class Estimating(Privileged):
    """Wraps critics that sit on top of an encoder. It is also one of the learner's `losses`."""

    def __init__(
        self, critic: nn.Module, stored: slice, features: int, generator: torch.Generator | None
    ) -> None:
        super().__init__(critic, stored)
        self.estimate = Dense(features, self.size, None, generator)

    def critic_loss(self, learner: object, batch: Any, values: Tensor) -> Tensor:
        features, truth = self.apart(batch.observations)
        return batch.weights * (self.estimate(features) - truth.detach()).square()
