"""The acting half of training: policy -> envs -> n-step windows -> rows for replay."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch

from ..collectors.vector import Collector


class Window(Protocol):
    """Turns one env's steps into rows: observation, action, reward, next observation, discount."""

    @property
    def push(self) -> Callable[..., Sequence[Any]]: ...

    def flush(self, last_observation: np.ndarray, terminated: bool) -> Sequence[Any]: ...

    def state(self) -> Any: ...

    def load_state(self, state: Any) -> None: ...


class Rollout:
    def __init__(
        self,
        collector: Collector,
        windows: Sequence[Window],
        act: Callable[[np.ndarray], np.ndarray],
        generator: torch.Generator,
        rng: np.random.Generator,
    ) -> None:
        """`act` draws from `generator`; `rng` gives the uniformly random actions."""
        self.collector, self.windows, self.act = collector, windows, act
        self.generator, self.rng = generator, rng

    def choose(self, random_share: float = 0.0) -> np.ndarray:
        """The policy's actions, each replaced by a random one with probability `random_share`."""
        collector = self.collector
        if random_share == 0:
            return self.act(collector.observations)
        actions = collector.task.random_actions(collector.count, self.rng)
        if random_share == 1:
            return actions
        random = self.rng.random((collector.count, 1)) < random_share
        return np.where(random, actions, self.act(collector.observations))

    def receive(self) -> list[Any]:
        steps = zip(self.windows, self.collector.receive(), strict=True)
        return [row for window, transition in steps for row in window.push(*transition)]

    def state(self) -> dict[str, Any]:
        return {
            "collector": self.collector.state(),
            "windows": [window.state() for window in self.windows],
            "generator": self.generator.get_state().numpy(),
            "rng": self.rng.bit_generator.state,
        }

    def load_state(self, state: dict[str, Any]) -> list[Any] | None:
        """None if the envs came back exactly, or else the last rows of the abandoned episodes."""
        self.generator.set_state(torch.tensor(state["generator"]))
        self.rng.bit_generator.state = state["rng"]
        for window, stored in zip(self.windows, state["windows"], strict=True):
            window.load_state(stored)
        if self.collector.load_state(state["collector"]):
            return None
        ends = zip(self.windows, state["collector"]["observations"], strict=True)
        return [row for window, last in ends for row in window.flush(last, False)]
