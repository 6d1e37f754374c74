"""Replay and n-step returns in torch, for a GPU. Nothing here waits for the device.

They do what uniform.py, per.py, lap.py and n_step.py do, and store the same state, so a run may
resume on another device. ERE wraps them as it does those. Copy with per.py and the files it names.
"""

from collections import deque
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .per import EPSILON
from .uniform import Sample, UniformReplay


class DeviceReplay(UniformReplay):
    rows: Any

    def __init__(
        self,
        capacity: int,
        observation_size: int,
        action_size: int,
        rng: np.random.Generator,
        device: torch.device | str,
    ) -> None:
        super().__init__(0, observation_size, action_size, rng)
        self.capacity, self.device, self.generator = capacity, device, torch.Generator(device)
        self.rows = torch.zeros(capacity, self.columns[-1].stop, device=device)

    def add(self, *transition: Any) -> None:
        self.extend(*(np.asarray(value)[None] for value in transition))

    def extend(self, *columns: Any) -> None:
        super().extend(*(self.tensor(column) for column in columns))

    def tensor(self, values: Any) -> Any:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)

    def draws(self, count: int) -> Tensor:
        """Large whole numbers. `rng` seeds them, so its state is all that there is to store."""
        self.generator.manual_seed(int(self.rng.integers(2**62)))
        size, device = (2, count), self.device
        halves = torch.randint(2**31 - 1, size, generator=self.generator, device=device)
        return halves[0] * (2**31 - 1) + halves[1]  # Apple's GPUs draw 32 bits at most

    def sample(self, batch_size: int, progress: float = 0.0, window: int | None = None) -> Sample:
        window = window or len(self)
        indices = (self.added - window + self.draws(batch_size) % window) % self.capacity
        return self.gather(indices, torch.ones(batch_size, device=self.device))

    def gather(self, indices: Any, weights: Any) -> Sample:
        rows = self.rows[indices]
        return Sample._make(
            [*(rows[:, place] for place in self.columns), weights[:, None], indices]
        )

    def state(self) -> dict[str, Any]:
        pieces = self.rows[: len(self)].split(1 + 2**22 // self.rows.shape[1])
        rows = [piece.numpy(force=True) for piece in pieces]
        return {"added": self.added, "rows": rows, "rng": self.rng.bit_generator.state}

    def storable(self, rows: np.ndarray) -> Any:
        return self.tensor(rows)


class PrioritizedDeviceReplay(DeviceReplay):
    """A GPU sums a million priorities at once, so there is no tree. LAP has a `floor` of 1."""

    def __init__(self, *arguments: Any, alpha: float, beta: float | None, floor: float = 0) -> None:
        """Without `beta` there are no importance weights."""
        super().__init__(*arguments)
        self.alpha, self.beta, self.floor = alpha, beta, floor
        self.priorities = torch.zeros(self.capacity, device=self.device)

    def newest(self, count: int) -> Tensor:
        return torch.arange(self.added - count, self.added, device=self.device) % self.capacity

    def extend(self, *columns: Any) -> None:
        largest = self.priorities[: len(self)].max() if len(self) else 1.0
        super().extend(*columns)
        self.priorities[self.newest(min(len(columns[0]), self.capacity))] = largest

    def sample(self, batch_size: int, progress: float = 0.0, window: int | None = None) -> Sample:
        places = self.newest(window or len(self))
        masses = self.priorities[places]
        # As whole numbers they sum exactly, in whatever order the device takes them.
        ends = (masses * (2**30 / masses.max())).ceil().long().cumsum(0)
        stratum = ends[-1] // batch_size
        starts = torch.arange(batch_size, device=self.device) * stratum
        found = torch.searchsorted(ends, starts + self.draws(batch_size) % stratum, right=True)
        beta = 0 if self.beta is None else self.beta + (1 - self.beta) * progress
        return self.gather(places[found], (masses[found].min() / masses[found]) ** beta)

    def update_priorities(self, indices: Any, td_errors: Any) -> None:
        priorities = (td_errors.abs().clamp(min=self.floor) + EPSILON) ** self.alpha
        priorities = priorities.nan_to_num(1.0, 1.0)  # the loss is not read until the next log
        self.priorities.scatter_reduce_(0, indices, priorities, "amax", include_self=False)

    def state(self) -> dict[str, Any]:
        return super().state() | {"priorities": self.priorities[: len(self)].numpy(force=True)}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.priorities[: len(self)] = self.tensor(state["priorities"])


class DeviceNStep:
    """Each step gives one row for each env: the one that began `steps` pushes ago.

    Only the device knows which steps are not valid. In place of such a row, its env repeats the
    row before. The rows that still wait when a run stops are dropped.
    """

    flushes = False

    def __init__(self, steps: int, gamma: float, count: int) -> None:
        self.gamma, self.envs = gamma, np.arange(count)
        self.window: deque[Any] = deque(maxlen=steps)
        self.last: list[Tensor] = []

    def push(self, steps: Any) -> tuple[list[Tensor], np.ndarray]:
        self.window.append(steps)
        if len(self.window) != self.window.maxlen:
            return [], self.envs[:0]
        first = self.window[0]
        going, following = first.valid, first.observations
        total, discount = torch.zeros_like(first.rewards), going.float()
        for step in self.window:
            going = going & step.valid
            total = total + going * discount * step.rewards
            following = step.next_observations.where(going[:, None], following)
            discount = (discount * self.gamma * ~step.terminated).where(going, discount)
            going = going & ~step.terminated & ~step.truncated
        row = [first.observations, first.actions, total, following, discount]
        self.last = [
            new.where(first.valid[:, None] if new.dim() > 1 else first.valid, old)
            for new, old in zip(row, self.last or row, strict=True)
        ]
        return self.last, self.envs

    def state(self) -> list[Any]:
        return [[] for _ in self.envs]

    def load_state(self, state: list[Any]) -> None:
        self.window.clear()
