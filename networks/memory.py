"""A GRU (arXiv 1406.1078) for the actor and the critics to share, which learns with the critics.

It reads each observation's features and the action before, and adds its units to those features.
A state is those units and then that action, and is all zeros when an episode begins. In training it
runs over windows of steps, from the state that was stored with the first (R2D2, Kapturowski et al.,
2019), and gives an ordinary batch: see buffers/windows.py.
Copy it into a folder with dense.py.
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
        """`learned` are the steps of a lane that become transitions of the batch.

        A lane ends with the `n_step` steps that the last of those transitions spans.
        """
        super().__init__()
        self.encoder = encoder
        self.units = units
        self.choices = choices
        self.learned = learned
        self.n_step = n_step
        self.seen = encoder.features  # the features that the GRU reads
        if encoder.mask:
            mask_start, mask_end = encoder.mask
            self.seen -= mask_end - mask_start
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
        input_update, input_reset, input_candidate = gates.chunk(3, dim=-1)
        own_update, own_reset, own_candidate = self.recurrent(units).chunk(3, dim=-1)
        reset = (input_reset + own_reset).sigmoid()
        candidate = (input_candidate + reset * own_candidate).tanh()
        update = (input_update + own_update).sigmoid()
        return units + update * (candidate - units)

    def step(self, features: Tensor, state: Tensor) -> Tensor:
        """Returns the new units, followed by the `features`."""
        previous_actions = state[:, self.units :]
        gates = self.gates(features, previous_actions)
        units = self.cell(gates, state[:, : self.units])
        return torch.cat([units, features], dim=-1)

    def forward(self, rows: Tensor, state: Tensor | None = None) -> Tensor:
        if state is None:
            state = torch.zeros(len(rows), self.state_size, device=rows.device)
        return self.step(self.encoder(rows), state)

    def encoded(self, batch: Any) -> Any:
        """Returns the batch of learned steps, with units and features in place of observations.

        `batch` is `[steps x lanes]`. Its `info["memory"]` holds the state stored with each step,
        and then a column that is 1 where a window begins.
        """
        learned = self.learned
        length = self.learned[-1] + self.n_step

        def at(column: Tensor, ahead: int = 0) -> Tensor:
            """Returns the entries of the learned steps, or of the steps `ahead` of them."""
            steps = column.unflatten(0, (length, -1))[ahead:]
            return steps[learned.start : learned.stop : learned.step].flatten(0, 1)

        features = self.encoder(batch.observations)
        memory = batch.info["memory"]
        stored_units = memory[:, : self.units]
        begins = memory[:, -1:] > 0
        previous_actions = memory[:, self.units : -1]
        gates = self.gates(features, previous_actions)

        # Unroll the GRU over all lanes at once. Each window starts from its stored units.
        current = stored_units.chunk(length)[0]
        unrolled = []
        steps = zip(
            gates.chunk(length), stored_units.chunk(length), begins.chunk(length), strict=True
        )
        for step_gates, step_stored, step_begins in steps:
            current = step_stored.where(step_begins, current)
            current = self.cell(step_gates, current)
            unrolled.append(current)
        units = torch.cat(unrolled)

        # A transition's next observation follows the last step that the transition spans.
        with torch.no_grad():
            states_after = torch.cat([units, batch.actions], dim=-1)
            state = at(states_after)
            ended = torch.zeros_like(at(begins))
            for ahead in range(1, self.n_step):
                ended = ended | at(begins, ahead)
                state = state.where(ended, at(states_after, ahead))
            next_features = self.encoder(at(batch.next_observations))
            next_observations = self.step(next_features, state)

        return batch._replace(
            actions=at(batch.actions),
            rewards=at(batch.rewards),
            discounts=at(batch.discounts),
            weights=at(batch.weights),
            observations=torch.cat([at(units), at(features)], dim=-1),
            next_observations=next_observations,
            info={key: at(column) for key, column in batch.info.items()},
        )

    def under(self, actor: nn.Module) -> nn.Module:
        return Recurrent(self, actor)


class Recurrent(nn.Module):
    """Maps observations and states to a policy and the new units."""

    def __init__(self, memory: Memory, actor: nn.Module) -> None:
        super().__init__()
        self.memory = memory
        self.actor = actor

    def forward(self, rows: Tensor, state: Tensor) -> tuple[Any, Tensor]:
        features = self.memory(rows, state)
        return self.actor(features), features[:, : self.memory.units]
