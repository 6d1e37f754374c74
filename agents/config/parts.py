"""--parts: lets the `build_` functions of a user's module stand in for those of run.py."""

import difflib
import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

from ..errors import UserError
from ..ipc.modules import import_own_module
from .presets import Traits, with_preset
from .settings import Settings

Builder = TypeVar("Builder", bound=Callable[..., Any])

REPLACEABLE: set[str] = set()
# For each builder that is running: the users' functions that it has yet to call, innermost first.
_waiting: ContextVar[dict[str, list[Any]] | None] = ContextVar("builders", default=None)
_ran: ContextVar[set[str] | None] = ContextVar("sackit's own builders", default=None)


def replaceable(builder: Builder) -> Builder:
    """Inside a replacement, the builder gives the part of the modules before it, or sackit's."""
    name = builder.__name__
    REPLACEABLE.add(name)

    @wraps(builder)
    def build(settings: Settings, *args: Any, **options: Any) -> Any:
        if settings.preset and not settings.settled:
            settings = _with_own_preset(settings, [*args, *options.values()])
        waiting = _waiting.get() or {}
        chain = waiting.get(name)
        if chain is None:
            modules = map(import_parts, settings.modules)
            chain = [getattr(module, name) for module in modules if hasattr(module, name)]
        if not chain:
            (_ran.get() or set()).add(name)
            return builder(settings, *args, **options)
        inner = _Inner(chain[:-1])
        if isinstance(chain, _Inner):
            chain.used = True
        token = _waiting.set(waiting | {name: inner})
        try:
            part = chain[-1](settings, *args, **options)
        finally:
            _waiting.reset(token)
        if inner and not inner.used:
            raise UserError(
                f"{chain[-1].__module__}.{name} leaves {inner[-1].__module__}.{name} unused. Build "
                f"on run.{name}(...) in it, or name only one of the two in --parts."
            )
        return part

    build.is_sackits = name  # type: ignore[attr-defined]
    return build  # type: ignore[return-value]


class _Inner(list[Any]):
    used = False


def _with_own_preset(settings: Settings, arguments: list[Any]) -> Settings:
    """For settings that a program made itself. Flags that are not at their defaults win."""
    for task in arguments:
        if isinstance(task, Traits):
            return with_preset(settings, task)
    raise UserError(
        "A preset depends on the task. Apply it first: run.with_preset(settings, task)."
    )


def replaced_whole(settings: Settings, build: Callable[[], object]) -> set[str]:
    """The builders that the user has replaced without calling sackit's, as far as `build` gets."""
    token = _ran.set(ran := {""})
    with suppress(Exception):  # the real build will report it
        build()
    _ran.reset(token)
    theirs = {name for module in settings.modules for name in vars(import_parts(module))}
    return REPLACEABLE & {*theirs, *(settings.patched or "").split(",")} - ran


def patched(namespace: Mapping[str, Any]) -> str | None:
    """The builders in run.py's `namespace` that a program has assigned other functions to."""
    others = [n for n in sorted(REPLACEABLE) if getattr(namespace[n], "is_sackits", None) != n]
    return ",".join(others) or None


def import_parts(name: str) -> ModuleType:
    if not __name__.startswith("sackit.") and "sackit" not in sys.modules:
        sys.meta_path.insert(0, _ThisCheckout())
        sys.modules["sackit"] = importlib.util.module_from_spec(
            ModuleSpec("sackit", None, is_package=True)
        )
    module = import_own_module(name, "the parts module")
    found = [key for key in vars(module) if key.startswith("build_")]
    for key in set(found) - REPLACEABLE:
        for nearest in difflib.get_close_matches(key, REPLACEABLE - set(found), 1, 0.9):
            raise UserError(
                f"{name} has a function {key}. Rename it, to {nearest} if that is meant."
            )
    if REPLACEABLE and not REPLACEABLE & set(found):
        raise UserError(
            f"--parts {name} ({module.__file__}) replaces nothing. Give it one of these functions: "
            f"{', '.join(sorted(REPLACEABLE))}."
        )
    return module


class _ThisCheckout:
    """Makes `sackit.x` the `x` that is running, so one file of parts suits checkout and package."""

    def find_spec(self, name: str, *search: object) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package == "sackit" and inner and importlib.util.find_spec(inner):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(module.__name__.partition(".")[2])
