"""Gives modules and functions names that mean the same in every process of a run."""

import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import UserError, own_frames

IMPORTED_FILES: set[Path] = set()  # modules named by a path, which are sent to a Ray cluster
# This variable is set on a cluster's nodes, where those files are found by module name alone.
SENT_VARIABLE = "SACKIT_CODE_WAS_SENT"


def importable_name(name: str) -> str:
    """Returns the name by which another process can import a module, even `__main__`."""
    module = sys.modules[name]
    return module.__spec__.name if module.__spec__ else Path(str(module.__file__)).stem


def reference_to(function: Callable[..., Any]) -> str:
    return f"{importable_name(function.__module__)}:{function.__name__}"


def function_at(reference: str) -> Callable[..., Any]:
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)


def import_own_module(module: str, what: str) -> ModuleType:
    """Imports a user's module, which is installed, in the working directory, or given by path."""
    if "/" in module:
        return _import_file(Path(module), what)
    if sys.modules.get(module):
        return sys.modules[module]
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    importlib.invalidate_caches()
    try:
        return importlib.import_module(module)
    except Exception as error:
        raise UserError(
            f"Cannot import {what} {module!r} ({type(error).__name__}: {error}). It must be a "
            f"file {module.replace('.', '/')}.py in {Path.cwd()}, or an installed package."
            f"{own_frames(error.__traceback__)}"
        ) from None


def _import_file(path: Path, what: str) -> ModuleType:
    """Imports a file, and adds its folder to `sys.path` for the files that it imports in turn."""
    if not path.is_file() and os.environ.get(SENT_VARIABLE):
        return import_own_module(path.stem, what)
    if not path.is_file():
        raise UserError(f"There is no file {path} for {what}. Check the path.")
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    module = import_own_module(path.stem, what)
    if not (module.__file__ and path.samefile(module.__file__)):
        raise UserError(f"{path} has the name of another module, {module!r}. Rename it.")
    IMPORTED_FILES.add(path.resolve())
    return module
