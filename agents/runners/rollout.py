"""The acting half of training: policy -> envs -> n-step windows -> rows for replay."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch

from ..collectors.vector import Collector
from ..held_noise import HeldNoise
from .randomness import restore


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
        held: HeldNoise | None = None,
    ) -> None:
        """`act` draws from `generator`; `rng` gives the uniformly random actions."""
        self.collector, self.windows, self.act = collector, windows, act
        self.generator, self.rng, self.held = generator, rng, held

    def choose(self, random_share: float = 0.0) -> np.ndarray:
        """The policy's actions, each replaced by a random one with probability `random_share`."""
        collector, rng = self.collector, self.rng
        collector.ready()
        if self.held is not None:
            seed = self.held.next_seed(rng)
            self.generator.manual_seed(seed)
            rng = np.random.default_rng(seed) if random_share else rng
        if random_share == 0:
            return self.act(collector.observations)
        masks = collector.task.masks(collector.observations)
        actions = collector.task.random_actions(collector.count, rng, masks)
        if random_share == 1:
            return actions
        random = rng.random((collector.count, 1)) < random_share
        return np.where(random, actions, self.act(collector.observations))

    def receive(self) -> list[Any]:
        rows: list[Any] = []
        for window, step in zip(self.windows, self.collector.receive(), strict=True):
            rows += window.push(*step[:6])
            if step.info and "hindsight" in step.info:
                rows += window.relabel(step.info)  # type: ignore[attr-defined]
        return rows

    def state(self) -> dict[str, Any]:
        return {
            "collector": self.collector.state(),
            "windows": [window.state() for window in self.windows],
            "generator": self.generator.get_state().numpy(),
            "rng": self.rng.bit_generator.state,
            "held": self.held and [self.held.seed, self.held.left],
        }

    def load_state(self, state: dict[str, Any]) -> list[Any] | None:
        """None if the envs came back exactly, or else the last rows of the abandoned episodes."""
        restore(self.generator, state["generator"])
        self.rng.bit_generator.state = state["rng"]
        if self.held is not None:
            self.held.seed, self.held.left = state["held"]
        for window, stored in zip(self.windows, state["windows"], strict=True):
            window.load_state(stored)
        if self.collector.load_state(state["collector"]):
            return None
        ends = zip(self.windows, state["collector"]["observations"], strict=True)
        return [row for window, last in ends for row in window.flush(last, False)]
