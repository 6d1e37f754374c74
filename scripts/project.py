"""What the scripts use from agents/, under the name that it has here. None of it loads torch.

In a checkout the folders are top-level packages; installed, they are inside `sackit`.
"""

# ruff: noqa: F401
import importlib
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING or __package__ == "scripts":
    from agents import command
    from agents.config import files as config
    from agents.config import flags, secrets, text, values
    from agents.config.capacity import usable_cores
    from agents.config.inheritance import users_flags
    from agents.config.parts import import_parts
    from agents.config.presets import with_preset
    from agents.config.settings import FROM_PYTHON, Settings
    from agents.envs.make import describe, describe_with_count
    from agents.envs.recipe import SHAPING, recipe_of
    from agents.envs.task import Task
    from agents.errors import RunError, UserError, import_extra, quoted
    from agents.ipc.child import Child
    from agents.ipc.modules import import_own_module
    from agents.ipc.stop import Stop
    from agents.ipc.wire import Channel
    from agents.log import say, warn
    from agents.records import atomic, folder, request, sources
    from agents.records.status import has_finished
    from agents.scale.cluster import connected
    from agents.train.evaluation import FALLBACK_MAX_STEPS
else:
    from ..agents import command
    from ..agents.config import files as config
    from ..agents.config import flags, secrets, text, values
    from ..agents.config.capacity import usable_cores
    from ..agents.config.inheritance import users_flags
    from ..agents.config.parts import import_parts
    from ..agents.config.presets import with_preset
    from ..agents.config.settings import FROM_PYTHON, Settings
    from ..agents.envs.make import describe, describe_with_count
    from ..agents.envs.recipe import SHAPING, recipe_of
    from ..agents.envs.task import Task
    from ..agents.errors import RunError, UserError, import_extra, quoted
    from ..agents.ipc.child import Child
    from ..agents.ipc.modules import import_own_module
    from ..agents.ipc.stop import Stop
    from ..agents.ipc.wire import Channel
    from ..agents.log import say, warn
    from ..agents.records import atomic, folder, request, sources
    from ..agents.records.status import has_finished
    from ..agents.scale.cluster import connected
    from ..agents.train.evaluation import FALLBACK_MAX_STEPS

ROOT = Path(__file__).resolve().parents[1]
RUN_MODULE = __name__.removesuffix("scripts.project") + "run"


def load_run() -> ModuleType:
    """run.py, which does load torch."""
    return importlib.import_module(RUN_MODULE)
