"""What the code that runs things needs from run.py, which it is handed and never imports."""

from typing import Any, Protocol

from torch import nn

from ..collect.group import Group
from ..config.settings import Settings
from ..envs.task import Task
from ..sac import SAC
from .evaluation import Evaluator
from .rollout import Rollout
from .sync import SyncLoop
from .trainer import Trainer


class Builders(Protocol):
    """Describes the module run.py.

    `index` tells apart the processes of one run, and so their randomness.
    """

    __name__: str
    networks: Any  # the package

    def build_learner(self, settings: Settings, task: Task, index: int = 0, /) -> SAC: ...

    def build_trainer(
        self, settings: Settings, task: Task, learner: SAC, index: int = 0, /
    ) -> Trainer: ...

    def build_rollout(
        self, settings: Settings, groups: list[Group], actor: nn.Module, index: int = 0, /
    ) -> Rollout: ...

    def build_sync_loop(
        self, settings: Settings, groups: list[Group], learner: SAC, index: int = 0, /
    ) -> SyncLoop: ...

    def build_evaluator(
        self, settings: Settings, group: Group, actor: nn.Module, /
    ) -> Evaluator: ...
