"""Replay and n-step returns in torch, for a GPU. Nothing here waits for the device.

They do what uniform.py, per.py, lap.py and n_step.py do, and store the same state, so a run may
resume on another device. ERE wraps them as it does those. The host draws the random numbers, and a
`Table` does the rest with tensors of fixed shapes.
Copy it into a folder with per.py and the files that it names.
"""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .per import EPSILON
from .uniform import Sample, UniformReplay


def taking_arrays(method: Callable[..., Any], table: "Table") -> Callable[..., Any]:
    """Returns the table's method as one that first moves its arguments to the device."""
    return lambda *arrays: method(*(torch.as_tensor(x, device=table.rows.device) for x in arrays))


class Table:
    def __init__(self, rows: Tensor, columns: list[slice]) -> None:
        self.rows = rows
        self.columns = columns

    def gather(self, indices: Tensor, weights: Tensor | None = None) -> Sample:
        if weights is None:
            weights = torch.ones(len(indices), device=indices.device)
        fields = [self.rows[:, place][indices] for place in self.columns]
        return Sample._make([*fields, weights[:, None], indices])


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
        self.capacity = capacity
        self.rows = torch.zeros(capacity, self.columns[-1].stop, device=device)
        table = Table(self.rows, self.columns)
        self.take = taking_arrays(table.gather, table)

    def add(self, *transition: Any) -> None:
        self.extend(*(np.asarray(value)[None] for value in transition))

    def extend(self, *columns: Any) -> None:
        if isinstance(columns[0], Tensor):
            rows = torch.column_stack(columns)
        else:
            rows = self.storable(np.column_stack(columns))
        self.added += len(rows)
        self.write_newest(self.rows, rows)

    def write_newest(self, ring: Tensor, values: Tensor) -> None:
        """The last of `values` goes to the place of the newest transition."""
        values = values[-self.capacity :]
        start = (self.added - len(values)) % self.capacity
        fitting = min(len(values), self.capacity - start)
        ring[start : start + fitting].copy_(values[:fitting], non_blocking=True)
        if fitting < len(values):
            ring[: len(values) - fitting].copy_(values[fitting:], non_blocking=True)

    def sample(self, batch_size: int, progress: float = 0.0, window: int | None = None) -> Sample:
        window = window or len(self)
        indices = self.rng.integers(self.added - window, self.added, batch_size)
        return self.take(indices % self.capacity)

    def gather(self, indices: np.ndarray, weights: np.ndarray) -> Sample:
        return self.take(indices, weights)

    def state(self) -> dict[str, Any]:
        pieces = self.rows[: len(self)].split(1 + 2**22 // self.rows.shape[1])
        rows = [piece.numpy(force=True) for piece in pieces]
        return {"added": self.added, "rows": rows, "rng": self.rng.bit_generator.state}

    def storable(self, rows: np.ndarray) -> Any:
        return torch.as_tensor(rows, dtype=torch.float32)


class PriorityTable(Table):
    """A GPU sums a million priorities at once, so there is no tree."""

    def __init__(self, rows: Tensor, columns: list[slice], alpha: float, floor: float) -> None:
        super().__init__(rows, columns)
        self.alpha = alpha
        self.floor = floor
        self.priorities = torch.zeros(len(rows), device=rows.device)

    def draw(self, randoms: Tensor, window: Tensor, beta: Tensor) -> Sample:
        """`randoms` are large whole numbers. `window` holds its oldest place, and its length."""
        places = torch.arange(len(self.rows), dtype=torch.int32, device=randoms.device)
        masses = self.priorities * ((places - window[0]) % len(places) < window[1])
        # As whole numbers they sum exactly, in whatever order the device takes them.
        ends = (masses * (2**30 / masses.max())).ceil().long().cumsum(0)
        stratum = ends[-1] // len(randoms)
        starts = torch.arange(len(randoms), device=randoms.device) * stratum
        indices = torch.searchsorted(ends, starts + randoms % stratum, right=True)
        drawn = masses[indices]
        return self.gather(indices, (drawn.min() / drawn) ** beta)

    def prioritize(self, indices: Tensor, td_errors: Tensor) -> None:
        priorities = (td_errors.abs().clamp(min=self.floor) + EPSILON) ** self.alpha
        priorities = priorities.nan_to_num(1.0, 1.0)  # the loss is not read until the next log
        self.priorities.scatter_reduce_(0, indices, priorities, "amax", include_self=False)


class PrioritizedDeviceReplay(DeviceReplay):
    def __init__(self, *arguments: Any, alpha: float, beta: float | None, floor: float = 0) -> None:
        """Without `beta` there are no importance weights. LAP has a `floor` of 1."""
        super().__init__(*arguments)
        self.beta = beta
        table = PriorityTable(self.rows, self.columns, alpha, floor)
        self.priorities = table.priorities
        self.draw = taking_arrays(table.draw, table)
        self.prioritize = taking_arrays(table.prioritize, table)

    def extend(self, *columns: Any) -> None:
        largest = self.priorities.max() if len(self) else self.priorities.new_ones(())
        super().extend(*columns)
        self.write_newest(self.priorities, largest.expand(len(columns[0])))

    def sample(self, batch_size: int, progress: float = 0.0, window: int | None = None) -> Sample:
        window = window or len(self)
        oldest = (self.added - window) % self.capacity
        beta = 0 if self.beta is None else self.beta + (1 - self.beta) * progress
        randoms = self.rng.integers(2**62, size=batch_size)
        return self.draw(randoms, np.array([oldest, window]), np.array(beta, np.float32))

    def update_priorities(self, indices: Any, td_errors: Any) -> None:
        self.prioritize(indices, td_errors)

    def state(self) -> dict[str, Any]:
        return super().state() | {"priorities": self.priorities[: len(self)].numpy(force=True)}

    def load_state(self, state: dict[str, Any]) -> None:
        super().load_state(state)
        self.priorities[: len(self)] = self.storable(state["priorities"])


class DeviceNStep:
    """Each step gives one row for each env: the one that began `steps` pushes ago.

    Only the device knows which steps are not valid. In place of such a row, its env repeats the
    row before. The rows that still wait when a run stops are dropped.
    """

    flushes = False

    def __init__(self, steps: int, gamma: float, count: int) -> None:
        self.gamma = gamma
        self.envs = np.arange(count)
        self.window: deque[Any] = deque(maxlen=steps)
        self.last: list[Tensor] = []

    def push(self, steps: Any) -> tuple[list[Tensor], np.ndarray]:
        self.window.append(steps)
        if len(self.window) != self.window.maxlen:
            return [], self.envs[:0]
        first = self.window[0]
        going = first.valid
        following = first.observations
        total = torch.zeros_like(first.rewards)
        discount = going.float()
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
