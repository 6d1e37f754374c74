"""The version that configs, policies and checkpoints carry. docs/formats.md describes them."""

from pathlib import Path
from typing import Any

from ..errors import UserError
from .values import count

FORMAT_VERSION = 3


def stamp(kind: str) -> dict[str, Any]:
    return {"format": f"sackit-{kind}", "format_version": FORMAT_VERSION}


def check_stamp(data: Any, kind: str, path: Path) -> int:
    """Returns the version."""
    found = data.get("format") if isinstance(data, dict) else None
    if found != f"sackit-{kind}":
        what = found.replace("-", " ") if isinstance(found, str) else "file of another program"
        raise UserError(
            f"{path} is a {what}, not a sackit {kind}. Give a {kind} from a run folder."
        )
    written = data.get("format_version")
    try:
        version = count(1)(str(written))  # a tool may have turned 1 into "1" or 1.0
    except ValueError:
        message = f"{path} is damaged: its format version is {written!r}. Use another copy."
        raise UserError(message) from None
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, which is newer than this sackit's "
            f"({FORMAT_VERSION}). Upgrade sackit."
        )
    return version


def upgraded(flags: dict[str, Any], version: int) -> dict[str, Any]:
    """A stored run goes on with the behaviour that it began with."""
    flags = {"behaviour": min(version, 2)} | flags
    return {"shared_return": True} | flags if version < 3 and flags.get("return_scale") else flags
