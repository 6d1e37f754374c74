"""Reads a text file that somebody else may have written: JSON, YAML or TOML, within limits."""

import json
import re
import tomllib
from pathlib import Path
from typing import Any

from ..errors import UserError

LARGEST_JSON = 16 * 2**20  # bytes
LARGEST_TYPED = 64 * 2**10  # bytes of YAML or TOML
DEEPEST = 100
MOST_VALUES = 2_000_000
# People type comments and trailing commas, although JSON has none. Both patterns match strings
# first, so that whatever is inside a string is left alone.
STRING = r'("(?:\\.|[^"\\])*+"?)'
COMMENT = re.compile(STRING + r"|(?://|#)[^\r\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
TRAILING_COMMA = re.compile(STRING + r"|,(?=\s*+[}\]])", re.DOTALL)


class Typed(float):
    """A number that remembers how it was written, since `10.000` may not mean ten."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __str__(self) -> str:
        return self.text


class Switch(str):
    """Marks a bare `no` or `on`, which is a boolean in one YAML version and text in another."""


def read_text(path: Path, limit: int = LARGEST_JSON) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(limit + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(raw) > limit:
        raise UserError(f"{path} is over the limit of {limit // 1024:,} KB. Is it the right file?")
    try:
        return raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        message = f"{path} is not Unicode text, at byte {error.start}. Save it as UTF-8."
        raise UserError(message) from None


def read_data(path: Path) -> Any:
    """Parses a file as YAML or TOML if its suffix says so, and otherwise as JSON."""
    kind = {".yaml": "YAML", ".yml": "YAML", ".toml": "TOML"}.get(path.suffix.lower(), "JSON")
    text = read_text(path, LARGEST_JSON if kind == "JSON" else LARGEST_TYPED)
    try:
        data = {"JSON": _json, "YAML": _yaml, "TOML": _toml}[kind](text)
        check_size(data)
    except json.JSONDecodeError as error:
        raise UserError(
            f"{path} is not JSON: {error.msg} at line {error.lineno}, column {error.colno}. "
            'It should look like {"env": "Pendulum-v1", "per": 1}, with straight double quotes.'
        ) from None
    except Exception as error:
        problem = f"it is nested over {DEEPEST} deep" if type(error) is RecursionError else error
        problem = " ".join(str(problem).split())[:300]
        raise UserError(f"{path} is not a {kind} file of flags: {problem}. Correct it.") from None
    return data


def _json(text: str) -> Any:
    for extra in (COMMENT, TRAILING_COMMA):
        text = extra.sub(lambda match: match[1] or re.sub(r"[^\n]", " ", match[0]), text)
    return json.loads(text, parse_float=Typed, object_pairs_hook=_without_conflicts)


def _yaml(text: str) -> Any:
    from ruamel.yaml import YAML, SafeConstructor

    class Constructor(SafeConstructor):
        pass

    def number(constructor: Any, node: Any) -> float:
        plain = re.fullmatch(r"[-+]?\d+\.\d+", node.value)
        return Typed(node.value) if plain else constructor.construct_yaml_float(node)

    def word(constructor: Any, node: Any) -> str:
        is_switch = node.style is None and node.value.lower() in ("yes", "no", "on", "off")
        return Switch(node.value) if is_switch else constructor.construct_yaml_str(node)

    Constructor.add_constructor("tag:yaml.org,2002:float", number)
    Constructor.add_constructor("tag:yaml.org,2002:str", word)
    reader = YAML(typ="safe", pure=True)
    reader.Constructor = Constructor
    return reader.load(text)


def _toml(text: str) -> Any:
    if re.search(rf"(?:\.[^.,=\n]*+){{{DEEPEST}}}", text):  # tomllib is quadratic in a key's dots
        raise RecursionError
    return tomllib.loads(text, parse_float=Typed)


def _without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    for key, value in pairs:
        if merged[key] is not value and merged[key] != value:
            raise ValueError(f"{key!r} is there twice, with different values")
    return merged


def check_size(data: Any) -> None:
    """Refuses too large or deep data. With YAML's aliases, a few lines can be billions of items."""
    level = [data]
    count = 0
    for _ in range(DEEPEST):
        containers: list[Any] = []
        for value in level:
            if isinstance(value, dict):
                containers.append(value.values())
            elif isinstance(value, list | tuple):
                containers.append(value)
            elif isinstance(value, str):
                count += len(value) // 8
        count += sum(map(len, containers))
        if count > MOST_VALUES:
            raise ValueError(f"it holds over {MOST_VALUES:,} values")
        level = []
        for container in containers:
            level.extend(container)
        if not level:
            return
    raise RecursionError
