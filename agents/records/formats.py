"""The version that configs, policies and checkpoints carry. docs/formats.md describes them."""

from pathlib import Path
from typing import Any

from ..errors import UserError

FORMAT_VERSION = 1


def stamp(kind: str) -> dict[str, Any]:
    return {"format": f"sackit-{kind}", "format_version": FORMAT_VERSION}


def check_stamp(data: Any, kind: str, path: Path) -> None:
    found = data.get("format") if isinstance(data, dict) else None
    if found != f"sackit-{kind}":
        what = found.replace("-", " ") if isinstance(found, str) else "file of another program"
        raise UserError(
            f"{path} is a {what}, not a sackit {kind}. Give a {kind} from a run folder."
        )
    version = data.get("format_version")
    if not isinstance(version, int) or version < 1:
        raise UserError(f"{path} is damaged: its format version is {version!r}. Use another copy.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path} has format version {version}, which is newer than this sackit's "
            f"({FORMAT_VERSION}). Upgrade sackit."
        )
