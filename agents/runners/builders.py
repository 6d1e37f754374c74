"""The functions with which other processes of a run build their parts. Runners are handed them."""

from collections.abc import Callable
from typing import NamedTuple

from torch import nn

from ..collectors.group import Group
from ..collectors.task import Task
from ..config.settings import Settings
from ..ipc.modules import function_at, reference_to
from ..sac import SAC
from .rollout import Rollout
from .sync import SyncLoop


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
