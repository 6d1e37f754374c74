"""Implements --parts, with which a user's `build_` functions replace those of run.py."""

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
# This maps each running builder to the users' functions that it has yet to call, innermost first.
_waiting: ContextVar[dict[str, list[Any]] | None] = ContextVar("builders", default=None)
_ran: ContextVar[set[str] | None] = ContextVar("sackit's own builders", default=None)


def replaceable(builder: Builder) -> Builder:
    """Makes a builder an extension point, which the modules in --parts may replace.

    With `--parts a,b`, calling the builder inside `b` calls the version that `a` defines, or
    sackit's if `a` defines none.
    """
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
            ran = _ran.get()
            if ran is not None:
                ran.add(name)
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
    """Applies the preset of settings that a program made. Flags not at their defaults win."""
    for task in arguments:
        if isinstance(task, Traits):
            return with_preset(settings, task)
    raise UserError(
        "A preset depends on the task. Apply it first: run.with_preset(settings, task)."
    )


def replaced_whole(settings: Settings, build: Callable[[], object]) -> set[str]:
    """Returns the builders that the user has replaced without calling sackit's version.

    It finds out by calling `build`. If that fails, only the calls made until then count.
    """
    ran: set[str] = set()
    token = _ran.set(ran)
    with suppress(Exception):  # the real build will report it
        build()
    _ran.reset(token)
    theirs = set((settings.patched or "").split(","))
    for module in settings.modules:
        theirs.update(vars(import_parts(module)))
    return (REPLACEABLE & theirs) - ran


def patched(namespace: Mapping[str, Any]) -> str | None:
    """Returns the builders in run.py's `namespace` that a program has reassigned, or None."""
    others = []
    for name in sorted(REPLACEABLE):
        if getattr(namespace[name], "is_sackits", None) != name:
            others.append(name)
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
        nearest = difflib.get_close_matches(key, REPLACEABLE - set(found), 1, 0.9)
        if nearest:
            raise UserError(
                f"{name} has a function {key}. Rename it, to {nearest[0]} if that is meant."
            )
    if REPLACEABLE and not REPLACEABLE & set(found):
        raise UserError(
            f"--parts {name} ({module.__file__}) replaces nothing. Give it one of these functions: "
            f"{', '.join(sorted(REPLACEABLE))}."
        )
    return module


class _ThisCheckout:
    """Imports `sackit.x` as this checkout's `x`, so parts work with checkout and package alike."""

    def find_spec(self, name: str, *search: object) -> ModuleSpec | None:
        package, _, inner = name.partition(".")
        if package == "sackit" and inner and importlib.util.find_spec(inner):
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(module.__name__.partition(".")[2])
