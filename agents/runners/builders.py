"""How another process of a run builds its parts: with the same functions of run.py."""

import importlib
from typing import Protocol, cast

from torch import nn

from ..collectors.group import Group
from ..collectors.task import Task
from ..config.settings import Settings
from ..sac import SAC
from .rollout import Rollout
from .sync import SyncLoop


class Parts(Protocol):
    """A module. `index` tells apart the processes of one run, and so their random streams."""

    def build_actor(self, settings: Settings, task: Task) -> nn.Module: ...

    def build_learner(self, settings: Settings, task: Task, index: int) -> SAC: ...

    def build_rollout(
        self, settings: Settings, groups: list[Group], actor: nn.Module, index: int
    ) -> Rollout: ...

    def build_sync_loop(
        self, settings: Settings, groups: list[Group], learner: SAC, index: int
    ) -> SyncLoop: ...


def load_parts(module: str) -> Parts:
    return cast(Parts, importlib.import_module(module))
