"""A GRU (arXiv 1406.1078) for the actor and the critics to share, which learns with the critics.

It reads each observation's features and the action before, and adds its units to those features.
A state is those units and then that action, and is all zeros when an episode begins. In training it
runs over windows of steps, from the state that was stored with the first (R2D2, Kapturowski et al.,
2019), and gives an ordinary batch: see buffers/windows.py. Copy with dense.py.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn

from .dense import Dense

LONGEST = 1000  # steps for which the slowest unit holds its value at first (arXiv 1804.11188)


class Memory(nn.Module):
    def __init__(
        self,
        encoder: Any,
        units: int,
        action_size: int,
        choices: int | None,
        learned: range,
        n_step: int,
        generator: torch.Generator | None = None,
    ) -> None:
        """`learned` are the steps of a lane that become rows. A lane ends with the last one's."""
        super().__init__()
        self.encoder = encoder
        self.units = units
        self.choices = choices
        self.learned = learned
        self.n_step = n_step
        self.seen = encoder.features - (encoder.mask[1] - encoder.mask[0] if encoder.mask else 0)
        self.features = encoder.features + units
        self.state_size = units + action_size
        self.inputs = Dense(self.seen + (choices or action_size), 3 * units, None, generator)
        self.recurrent = Dense(units, 3 * units, None, generator)
        with torch.no_grad():
            self.inputs.bias[0, :units] = -torch.linspace(0, math.log(LONGEST), units)

    def gates(self, features: Tensor, actions: Tensor) -> Tensor:
        if self.choices:
            actions = (actions == torch.arange(self.choices, device=actions.device)).float()
        return self.inputs(torch.cat([features[:, : self.seen], actions], dim=-1))

    def cell(self, gates: Tensor, units: Tensor) -> Tensor:
        (update, reset, new) = gates.chunk(3, dim=-1)
        own = self.recurrent(units).chunk(3, dim=-1)
        new = (new + (reset + own[1]).sigmoid() * own[2]).tanh()
        return units + (update + own[0]).sigmoid() * (new - units)

    def step(self, features: Tensor, state: Tensor) -> Tensor:
        """The new units, and then the `features`."""
        units = self.cell(self.gates(features, state[:, self.units :]), state[:, : self.units])
        return torch.cat([units, features], dim=-1)

    def forward(self, rows: Tensor, state: Tensor | None = None) -> Tensor:
        if state is None:
            state = torch.zeros(len(rows), self.state_size, device=rows.device)
        return self.step(self.encoder(rows), state)

    def encoded(self, batch: Any) -> Any:
        """`batch` is `[steps x lanes]`. Its `info["memory"]` is each state, and 1 to begin anew."""
        learned = self.learned
        length = self.learned[-1] + self.n_step

        def at(column: Tensor, ahead: int = 0) -> Tensor:
            steps = column.unflatten(0, (length, -1))[ahead:]
            return steps[learned.start : learned.stop : learned.step].flatten(0, 1)

        features = self.encoder(batch.observations)
        memory = batch.info["memory"]
        stored = memory[:, : self.units]
        begins = memory[:, -1:] > 0
        gates = self.gates(features, memory[:, self.units : -1])
        states = [stored.chunk(length)[0]]
        for now, own, anew in zip(*(x.chunk(length) for x in (gates, stored, begins)), strict=True):
            states.append(self.cell(now, own.where(anew, states[-1])))
        units = torch.cat(states[1:])
        with torch.no_grad():  # a row's next observation follows the last step that the row spans
            after = torch.cat([units, batch.actions], dim=-1)
            state = at(after)
            ended = torch.zeros_like(at(begins))
            for ahead in range(1, self.n_step):
                ended = ended | at(begins, ahead)
                state = state.where(ended, at(after, ahead))
            following = self.step(self.encoder(at(batch.next_observations)), state)
        columns = {
            name: at(getattr(batch, name))
            for name in ("actions", "rewards", "discounts", "weights")
        }
        seen = torch.cat([at(units), at(features)], dim=-1)
        info = {key: at(column) for key, column in batch.info.items()}
        return batch._replace(observations=seen, next_observations=following, info=info, **columns)

    def under(self, actor: nn.Module) -> nn.Module:
        return Recurrent(self, actor)


class Recurrent(nn.Module):
    """From observations and states to a policy and the new units."""

    def __init__(self, memory: Memory, actor: nn.Module) -> None:
        super().__init__()
        self.memory = memory
        self.actor = actor

    def forward(self, rows: Tensor, state: Tensor) -> tuple[Any, Tensor]:
        features = self.memory(rows, state)
        return self.actor(features), features[:, : self.memory.units]
