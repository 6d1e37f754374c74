"""Defines what a flag's declaration holds, and the parsers of flags' values.

A parser refuses bad text with a ValueError that says what it expected.
"""

import json
import math
import os
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath
from typing import Any, Literal

from .text import check_size

Parser = Callable[[str], Any]

SWITCH_WORDS = {"1": True, "true": True, "yes": True, "on": True}
SWITCH_WORDS |= {"0": False, "false": False, "no": False, "off": False}


def switch(text: str) -> bool:
    word = text.strip().lower().removesuffix(".0")
    if word not in SWITCH_WORDS:
        raise ValueError("0, 1, true or false")
    return SWITCH_WORDS[word]


def _float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan  # fails every range check


def count(smallest: int, largest: float = 1e15) -> Parser:
    def parse(text: str) -> int:
        value = _float(text)
        if re.fullmatch(r"[1-9]\d{0,2}(\.\d{3})+", text.strip()):
            raise ValueError("a whole number without a point, which may or may not mark thousands")
        if not (smallest <= value <= largest and value.is_integer()):
            raise ValueError(f"a whole number from {smallest} to {largest:g}")
        return int(value)

    return parse


def number(low: float, high: float = math.inf, *, above: bool = False) -> Parser:
    """Returns a parser of finite numbers in a range. With `above`, `low` itself is refused."""

    def parse(text: str) -> float:
        value = _float(text)
        if not (math.isfinite(value) and low <= value <= high) or (above and value == low):
            if low == -math.inf:
                start = ""
            elif above:
                start = f" above {low:g}"
            else:
                start = f" from {low:g}"
            end = "" if high == math.inf else f" up to {high:g}"
            comma = ", written with a decimal point" if "," in text else ""
            raise ValueError(f"a number{start}{end}{comma}")
        return value

    return parse


def choice(*words: str) -> Parser:
    def parse(text: str) -> str:
        if text.strip().lower() not in words:
            raise ValueError(" or ".join(words))
        return text.strip().lower()

    return parse


def or_auto(parse_other: Parser) -> Parser:
    def parse(text: str) -> Any:
        try:
            return "auto" if text.strip().lower() == "auto" else parse_other(text)
        except ValueError as error:
            raise ValueError(f"auto or {error}") from None

    return parse


def widths(text: str) -> int | list[int]:
    """Parses one width for all layers, or a list of widths. `256,` is a single layer."""
    words = [word.strip("\"'") for word in re.split(r"\s*,\s*", text.strip(" []()"))]
    is_list = len(words) > 1 or "[" in text
    marks_thousands = any(re.match(r"0\d", word) for word in words[1:])  # as in 1,024
    try:
        if len(words) > 100 or marks_thousands:
            raise ValueError
        if len(words) > 1 and not words[-1]:  # the list ends in a comma
            words.pop()
        sizes = list(map(count(1, 65536), words))
    except ValueError:
        raise ValueError(
            "a whole number from 1 to 65536, or up to 100 of them, as in 400,300"
        ) from None
    return sizes if is_list else sizes[0]


def name(text: str) -> str:
    """Parses a printable name. In an ASCII locale it keeps its UTF-8 bytes, as file names do."""
    raw = text.strip().encode(errors="surrogateescape")
    if not raw or not raw.decode().isprintable():
        raise ValueError("a name")
    return os.fsdecode(raw) if sys.getfilesystemencoding() == "ascii" else raw.decode()


def modules(text: str) -> str:
    """Parses module names or .py files. A file outside the working directory keeps its path."""
    found = []
    for piece in re.split(r"\s*(?:,|\+(?![^,]*[/\\]))\s*", name(text)):
        words = re.split(r"[./\\]", re.sub(r"^\.[/\\]|\.py$", "", piece))
        if all(re.fullmatch(r"[\w-]+", word) for word in words):
            found.append(".".join(words))
        elif piece.endswith(".py"):
            found.append(Path(piece).expanduser().resolve().as_posix())
        else:
            raise ValueError("modules' names or .py files, with commas between them")
    return ",".join(dict.fromkeys(found))


def run_name(text: str) -> str:
    path = PureWindowsPath(name(text))  # knows both separators, and drives
    if path.anchor or ".." in path.parts or not path.parts:
        raise ValueError("a name inside the runs folder (to write elsewhere, use --runs_dir)")
    return name(text)


def file_ending(*endings: str) -> Parser:
    def parse(text: str) -> str:
        if not name(text).lower().endswith(endings):
            raise ValueError(f"a file name that ends in {' or '.join(endings)}")
        return name(text)

    return parse


TUPLE = "()"  # JSON has no tuples, so an env's (1, 2) is stored as {"()": [1, 2]}


def tuples_marked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: tuples_marked(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return {TUPLE: list(map(tuples_marked, value))}
    return list(map(tuples_marked, value)) if isinstance(value, list) else value


def with_tuples(stored: Any, kind: type = tuple) -> Any:
    """Returns a copy in which each list that is marked with `TUPLE` has become a `kind`."""

    def unmarked(mapping: dict[str, Any]) -> Any:
        if list(mapping) == [TUPLE] and type(mapping[TUPLE]) is list:
            return kind(mapping[TUPLE])
        return mapping

    return json.loads(json.dumps(stored), object_hook=unmarked)


PAIR = re.compile(r"\s*(\w+)=(\[[^]]*\]|[\w./+-]+)\s*(?:,(?=.)|$)")


def json_object(text: str) -> dict[str, Any]:
    """Parses a JSON object, or `key=value,key=value`, which needs no quotes in any shell."""
    has_only_pairs = text != "" and PAIR.sub("", text) == ""
    try:
        if has_only_pairs:
            value: Any = {key: _typed(word) for key, word in PAIR.findall(text)}
        else:
            value = json.loads(text)
        check_size(value)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ValueError(
            "pairs such as g=9.81,wind=true,kind=ram (with true, false and null spelt so), or a "
            "JSON object, with double quotes inside"
        )
    return value


def _typed(word: str) -> Any:
    if not math.isnan(_float(word)) and not word.lstrip("-").isdigit():
        return float(word)
    is_keyword = word.lower() in (*SWITCH_WORDS, "none", "null")
    is_text = re.match(r"[^\W\d]|[./]", word) and not is_keyword
    return word if is_text else json.loads(word)


def wrappers(text: str) -> list[Any]:
    """Parses a JSON list of wrappers. A single wrapper needs no list around it."""
    try:
        value = json.loads(text)
        check_size(value)
    except (ValueError, RecursionError):
        value = text.strip()

    def is_wrapper(entry: object) -> bool:
        mapping = entry if isinstance(entry, dict) else {str(entry): {}}
        if len(mapping) != 1:
            return False
        [(wrapper, arguments)] = mapping.items()
        return isinstance(arguments, dict) and bool(re.fullmatch(r"[\w.-]+:\w+", str(wrapper)))

    entries = value if isinstance(value, list) else [value]
    if not all(map(is_wrapper, entries)):
        raise ValueError(
            """a JSON list such as '["my:Noisy", {"gymnasium.wrappers:ClipReward": """
            """{"max_reward": 1}}]'"""
        )
    return entries


def keys(text: str) -> str:
    words = [word.strip() for word in name(text).split(",")]
    if not all(words):
        raise ValueError("a key, or several with commas between")
    return ",".join(words)


def addresses(text: str) -> str:
    parts = [part.strip() for part in text.split(",")]
    matches = [re.fullmatch(r"(?:[\w.-]+|\[[\w:%.]+\]):(\d{1,5})", part) for part in parts]
    if not all(match and 0 < int(match[1]) < 2**16 for match in matches):
        raise ValueError("HOST:PORT, or several with commas between")
    return ",".join(parts)


def device(text: str) -> str:
    if not re.fullmatch(r"cpu|(cuda|mps)(:\d+)?", text.strip().lower()):
        raise ValueError("cpu, cuda, cuda:N or mps")
    return text.strip().lower()


@dataclass(frozen=True)
class Flag:
    default: Any
    parse: Parser
    help: str
    aliases: Sequence[str] = ()
    unset: str = "none"  # describes a default of None
    heading: str | None = None  # starts a section of the help
    hidden: bool = False  # stored with a run, but not for typing
    may_change: bool = False  # may be given a new value when a run resumes
    # A policy is rebuilt with its "network" flags, and played with its "playback" flags by default.
    policy: Literal["network", "playback"] | None = None
    inherited: bool = False  # --init_from takes it from its run, as it does the "network" flags
    label: str | None = None  # names an add-on in folders and reports; {} is its value
    neutral: bool = False  # changes neither what is learned nor how fast, so it makes no variant
    named: bool = False  # a run's automatic name shows it already
    swept: bool = True
    eject_ignores: bool = False  # ejecting drops it, whereas it follows or refuses other flags
    needs: str | None = None  # a flag without which it has no effect
    conflicts: Sequence[str] = ()

    @property
    def is_of_the_algorithm(self) -> bool:
        """Says whether the flag changes what is learned, and so holds for a whole run."""
        return not self.neutral and not self.may_change


def flag(default: Any, parse: Parser, help: str, *aliases: str, **facts: Any) -> Any:
    """Declares a field of `Settings`. The `facts` are further fields of `Flag`."""
    metadata = {"flag": Flag(default, parse, help, aliases, **facts)}
    if isinstance(default, dict | list):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)
