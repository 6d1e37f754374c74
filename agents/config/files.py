"""Reads files of flags, and checks the version that configs, policies and checkpoints carry.

A file of flags is a run's config.json, the original's .json, or a few flags that somebody typed.
docs/formats.md describes them.
"""

from pathlib import Path
from typing import Any

from ..errors import UserError
from ..log import warn
from .flags import SPELLINGS, flag_named, parse_mapping
from .migrations import upgraded_flags
from .text import read_data
from .values import count

FORMAT_VERSION = 6


def stamp(kind: str) -> dict[str, Any]:
    return {"format": f"sackit-{kind}", "format_version": FORMAT_VERSION}


def check_stamp(data: Any, kind: str, path: Path) -> int:
    """Returns the format version, or raises UserError if `data` is not a readable `kind`."""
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


NOT_FLAGS = ("format", "format_version", "versions", "machine", "sources")
# The original writes all its flags, these among them. So do its forks, and they add their own.
ORIGINALS = {"env", "info", "seed", "lr_a", "lr_c", "replay_memory", "batch_size", "saved_model"}


def read_config(path: Path) -> dict[str, Any]:
    """Returns the flags in the file, checked and under their full names."""
    data = read_data(path)
    if not isinstance(data, dict):
        raise UserError(f'{path} must hold one object of flags, such as {{"per": 1}}.')
    if "format" in data or "format_version" in data:
        version = check_stamp(stamp("config") | data, "config", path)
        data = upgraded_flags(data, version, is_of_a_run="versions" in data)
    elif data.keys() >= ORIGINALS:
        added = [key for key in data if key not in SPELLINGS]
        if added:
            warn(f"Skipping what the original does not have, in {path}: {str(added)[1:-1]}.")
            data = {key: data[key] for key in data if key in SPELLINGS}
    flags: dict[str, Any] = {}
    try:
        for key in data:
            if key in NOT_FLAGS:
                continue
            spelling = str(key).lower()
            name = flag_named(spelling)
            value = parse_mapping({spelling: data[key]})[name]
            if name in flags and flags[name] != value:
                raise UserError(f"--{name} is there twice, with different values. Keep one.")
            flags[name] = value
    except UserError as error:
        raise UserError(f"In {path}: {error}") from None
    return flags
