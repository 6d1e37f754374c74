"""What Hogwild and Ape-X share: how their processes build parts, and those processes' returns."""

import statistics
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from torch import nn

from ..collect.group import Group
from ..config.settings import Settings
from ..envs.task import Task
from ..ipc.modules import function_at, reference_to
from ..sac import SAC
from ..train.rollout import Rollout
from ..train.sync import SyncLoop


class Builders(NamedTuple):
    """The last argument of each tells apart the processes of one run, and so their randomness."""

    build_learner: Callable[[Settings, Task, int], SAC]
    build_rollout: Callable[[Settings, list[Group], nn.Module, int], Rollout]
    build_sync_loop: Callable[[Settings, list[Group], SAC, int], SyncLoop]


def references(builders: Builders | str) -> list[str]:
    """To send to another process. A string names a module that holds the three functions."""
    if isinstance(builders, str):
        return [f"{builders}:{name}" for name in Builders._fields]
    return [reference_to(getattr(builders, name)) for name in Builders._fields]


def builders_at(references: list[str]) -> Builders:
    return Builders(*map(function_at, references))


class ProcessReturns:
    def __init__(self, role: str, count: int) -> None:
        self.role = role
        self.recent: list[deque[float]] = [deque(maxlen=10) for _ in range(count)]

    def scalars(self) -> dict[str, float]:
        """Each one's mean over its last ten episodes, and the average of those."""
        means = {
            f"{self.role}_return/{index}": statistics.fmean(returns)
            for index, returns in enumerate(self.recent)
            if returns
        }
        if means:
            means[f"{self.role}_return/average"] = statistics.fmean(means.values())
        return means
