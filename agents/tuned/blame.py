"""Finds the line of a user's code that keeps a function from being compiled."""

import linecache
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

import numpy as np
import torch

ROOT = Path(__file__).parents[2]
OWN_CODE = tuple(str(ROOT / part) for part in ("agents", "networks", "run.py"))
LIBRARY_FOLDERS = [Path(module.__file__ or "").parent for module in (torch, np)]
NOT_THE_USERS = (*OWN_CODE, str(ROOT / "buffers"), *map(str, LIBRARY_FOLDERS), "<frozen")


def is_the_users(frame: FrameType) -> bool:
    name = frame.f_code.co_filename
    is_standard = name.startswith(sysconfig.get_path("stdlib")) and "site-packages" not in name
    return not (is_standard or name.startswith(NOT_THE_USERS))


def described(frame: FrameType) -> str:
    name = frame.f_code.co_filename
    line = frame.f_lineno
    code = linecache.getline(name, line).strip()
    return f"line {line} of {name}" + (f" (`{code}`)" if code else "")


def users_line() -> str | None:
    """Returns the innermost line of the user's that is running inside a recording."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_code.co_name == "record" and not is_the_users(frame):
            break
        if is_the_users(frame):
            return described(frame)
    return None


@contextmanager
def lines_that_change(has_changed: Callable[[], bool]) -> Iterator[list[str]]:
    """Gives a list, which ends up with the user's line after which `has_changed` stayed true."""
    found: list[str] = []
    latest: list[str] = []

    def trace(frame: FrameType, event: str, _: Any) -> Any:
        if not is_the_users(frame):
            return None
        if event != "call":
            if not has_changed():
                found.clear()
            elif not found:
                found.extend(latest)
            latest[:] = [described(frame)]
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        yield found
    finally:
        sys.settrace(before)
