"""Files of flags: a run's config.json, the original's .json, or a few flags typed by hand."""

import json
import re
from pathlib import Path
from typing import Any

from ..errors import UserError
from .flags import parse_mapping
from .formats import check_stamp, stamp, upgraded

NOT_FLAGS = ("format", "format_version", "versions", "machine")
# A string, which stays; or a comment or a trailing comma, which people type although JSON has none.
COMMENT = re.compile(r'("(?:\\.|[^"\\])*")|(?://|#)[^\r\n]*|/\*.*?\*/', re.DOTALL)
TRAILING_COMMA = re.compile(r'("(?:\\.|[^"\\])*")|,(?=\s*[}\]])')


def read_config(path: Path) -> dict[str, Any]:
    """The flags in the file, checked, under their full names."""
    data = read_json(path)
    if not isinstance(data, dict):
        raise UserError(f'{path} must hold one JSON object of flags, such as {{"per": 1}}.')
    if "format" in data or "format_version" in data:
        data = upgraded(data, check_stamp(stamp("config") | data, "config", path))
    try:
        return parse_mapping({key: data[key] for key in data if key not in NOT_FLAGS})
    except UserError as error:
        raise UserError(f"In {path}: {error}") from None


def read_text(path: Path) -> str:
    """In whatever encoding and with whatever line ends an editor saved it."""
    try:
        raw = path.read_bytes()
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError:
        text = raw.decode("cp1252", errors="replace")  # what Windows editors call ANSI
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_json(path: Path) -> Any:
    text = read_text(path)
    for extra in (COMMENT, TRAILING_COMMA):
        text = extra.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path} is not JSON: {error.msg} at line {error.lineno}, column {error.colno}. "
            'It should look like {"env": "Pendulum-v1", "per": 1}, with straight double quotes.'
        ) from None
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not a file of flags ({error}).") from None
