"""--parts: lets the `build_` functions of a user's module stand in for those of run.py."""

import difflib
import importlib
import importlib.util
import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

from ..errors import UserError
from ..ipc.modules import import_own_module
from .settings import Settings

Builder = TypeVar("Builder", bound=Callable[..., Any])

REPLACEABLE: set[str] = set()
_running: ContextVar[frozenset[str]] = ContextVar("own builders", default=frozenset())


def replaceable(builder: Builder) -> Builder:
    """Inside the replacement, calling the builder gives sackit's own part, to wrap or to change."""
    name = builder.__name__
    REPLACEABLE.add(name)

    @wraps(builder)
    def build(settings: Settings, *args: Any, **options: Any) -> Any:
        own = getattr(import_parts(settings.parts), name, None) if settings.parts else None
        if own is None or name in _running.get():
            return builder(settings, *args, **options)
        token = _running.set(_running.get() | {name})
        try:
            return own(settings, *args, **options)
        finally:
            _running.reset(token)

    build.is_sackits = name  # type: ignore[attr-defined]
    return build  # type: ignore[return-value]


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
