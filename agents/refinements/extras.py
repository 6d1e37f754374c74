"""For parts of your own: numbers in the logs, and keys of the env's `info` in the batch.

Copy it into a folder with ../protocols.py, keeping their relative places inside that folder.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..protocols import Batch


class Logged(nn.Module):
    """Make it an attribute of a part, and call it with a tensor, whose mean the logs then show."""

    latest: Tensor

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.register_buffer("latest", torch.full((), torch.nan), persistent=False)

    def forward(self, values: Tensor) -> Tensor:
        self.latest.copy_(values.detach().mean(dtype=torch.float32))
        return values


def logged_in(parts: Iterable[Any]) -> dict[str, float]:
    """Returns the latest value of each `Logged` that was called. Target critics do not count."""
    found: dict[str, float] = {}
    for given in parts:
        part = getattr(given, "__self__", given)  # a method stands for its object
        attributes = getattr(part, "__dict__", {})
        for held in [part, *attributes.values()]:
            if not isinstance(held, nn.Module):
                continue
            for module in held.modules():
                if isinstance(module, Logged) and not module.latest.isnan():
                    found.setdefault(f"own/{module.name}", module.latest.item())
    return found


class InfoBatch(NamedTuple):
    """Has the fields of a `Batch`, and then `info`."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    next_observations: Tensor
    discounts: Tensor
    weights: Tensor
    info: dict[str, Tensor]  # each [batch, 1], from the step that the transition begins with


class InfoColumns:
    """Splits the `info` columns off a batch's actions, and so must be the first preparation.

    Replay keeps these keys after the actions, so that any buffer can store them.
    """

    def __init__(self, keys: Sequence[str], memory: int = 0) -> None:
        """Each key has one column. After them come `memory` columns, under the key "memory"."""
        self.sizes = dict.fromkeys(keys, 1)
        if memory:
            self.sizes["memory"] = memory

    def __call__(self, batch: Batch) -> Any:
        action_size = batch.actions.shape[1] - sum(self.sizes.values())
        sizes = [action_size, *self.sizes.values()]
        actions, *columns = batch.actions.split(sizes, dim=1)
        info = dict(zip(self.sizes, columns, strict=True))
        return InfoBatch(*batch._replace(actions=actions), info)
