"""Files of flags: a run's config.json, the original's .json, or a few flags typed by hand."""

import sys
from functools import cache
from pathlib import Path
from typing import Any

from ..errors import UserError
from .flags import SPELLINGS, flag_named, parse_mapping
from .formats import check_stamp, stamp, upgraded
from .text import read_data

NOT_FLAGS = ("format", "format_version", "versions", "machine")
# The original writes all its flags, these among them. So do its forks, and they add their own.
ORIGINALS = {"env", "info", "seed", "lr_a", "lr_c", "replay_memory", "batch_size", "saved_model"}


def read_config(path: Path) -> dict[str, Any]:
    """The flags in the file, checked, under their full names."""
    data = read_data(path)
    if not isinstance(data, dict):
        raise UserError(f'{path} must hold one object of flags, such as {{"per": 1}}.')
    if "format" in data or "format_version" in data:
        data = upgraded(data, check_stamp(stamp("config") | data, "config", path))
    elif data.keys() >= ORIGINALS and (added := [key for key in data if key not in SPELLINGS]):
        _mention(f"Skipping what the original does not have, in {path}: {str(added)[1:-1]}.")
        data = {key: data[key] for key in data if key in SPELLINGS}
    flags: dict[str, Any] = {}
    try:
        for key in (key for key in data if key not in NOT_FLAGS):
            name = flag_named(str(key).lower())
            value = parse_mapping({str(key).lower(): data[key]})[name]
            if name in flags and flags[name] != value:
                raise UserError(f"--{name} is there twice, with different values. Keep one.")
            flags[name] = value
    except UserError as error:
        raise UserError(f"In {path}: {error}") from None
    return flags


@cache
def _mention(message: str) -> None:
    print(message, file=sys.stderr)
