"""Failures that reach the user as a few lines naming cause and remedy, without a traceback."""

import importlib
from types import ModuleType


class UserError(Exception):
    """Bad flags or files, found before the first step. Exit status 2."""


class RunError(Exception):
    """A failure while running. Exit status 1."""


class EnvError(RunError):
    """An env raised, died, or returned something unusable. The runner adds name and frame."""


class Diverged(RunError):
    """The learner's numbers became non-finite. The runner adds the env's name and the frame."""


class ContactLost(RunError):
    """Another machine went away. The run itself is sound, so it is worth a checkpoint."""


def import_extra(module: str, purpose: str, packages: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise UserError(
            f"{purpose} needs an extra ({error}). Run: pip install {packages}"
        ) from None
