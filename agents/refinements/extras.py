"""For parts of your own: numbers in the logs, and keys of the env's `info` in the batch.

Copy with ../protocols.py.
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
    """Returns the latest value of each `Logged` that was called. The targets' do not count."""
    found: dict[str, float] = {}
    for part in (getattr(part, "__self__", part) for part in parts):
        held = [part, *getattr(part, "__dict__", {}).values()]
        for module in (m for own in held if isinstance(own, nn.Module) for m in own.modules()):
            if isinstance(module, Logged) and not module.latest.isnan():
                found.setdefault(f"own/{module.name}", module.latest.item())
    return found


class InfoBatch(NamedTuple):
    """A `Batch`, and one more field."""

    observations: Tensor
    actions: Tensor
    rewards: Tensor
    next_observations: Tensor
    discounts: Tensor
    weights: Tensor
    info: dict[str, Tensor]  # each [batch, 1], from the step that the row begins with


class InfoColumns:
    """The first preparation. Replay keeps these keys after the actions, so any buffer can."""

    def __init__(self, keys: Sequence[str], memory: int = 0) -> None:
        """After them come the columns of a `memory`, which are one more key."""
        self.sizes = dict.fromkeys(keys, 1) | ({"memory": memory} if memory else {})

    def __call__(self, batch: Batch) -> Any:
        sizes = [batch.actions.shape[1] - sum(self.sizes.values()), *self.sizes.values()]
        actions, *columns = batch.actions.split(sizes, dim=1)
        info = dict(zip(self.sizes, columns, strict=True))
        return InfoBatch(*batch._replace(actions=actions), info)
