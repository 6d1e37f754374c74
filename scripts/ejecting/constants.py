"""The flags and the task's sizes, as two small classes at the top of the script."""

import inspect
import json
import math
import re
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
from gymnasium import spaces

from ..project import UserError


def literal(value: Any) -> str:
    """Python for a plain value. Whatever a string contains, it stays a string."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{literal(k)}: {literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        items = "".join(f"{literal(item)}, " for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, np.ndarray):
        return f"np.array({literal(value.tolist())}, np.{value.dtype})"
    if isinstance(value, spaces.Box):
        return f"spaces.Box({literal(value.low)}, {literal(value.high)}, dtype=np.{value.dtype})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, str) and value.isprintable():
        return json.dumps(value, ensure_ascii=False)
    if value is None or isinstance(value, int | float | str):
        return repr(value)
    raise UserError(f"An ejected script cannot hold a {type(value).__name__}. Use plain sizes.")


def with_dependencies(owner: object, names: Iterable[str]) -> set[str]:
    """These attributes, and those that the properties and methods among them read."""
    found = {name for name in names if hasattr(owner, name) and not name.startswith("_")}
    for name in list(found):
        if (code := source_of(owner, name)) is not None:
            found |= with_dependencies(owner, set(re.findall(r"self\.(\w+)", code)) - found)
    return found


def source_of(owner: object, name: str) -> str | None:
    member = getattr(type(owner), name, None)
    function = member.fget if isinstance(member, property) else member
    return inspect.getsource(function) if inspect.isfunction(function) else None


def stand_in(owner: object, wanted: set[str], changing: set[str]) -> str:
    """A class with the `wanted` attributes of `owner`. A property becomes its value, if it can."""
    names = [name for name in dir(owner) if name in wanted and not name.startswith("_")]
    code = {
        name: source
        for name in names
        if (source := source_of(owner, name))
        and (callable(getattr(owner, name)) or with_dependencies(owner, [name]) & changing)
    }
    every = with_dependencies(owner, code) | set(names)
    code |= {n: s for n in every - set(names) if (s := source_of(owner, n))}
    order = [*vars(owner), *sorted(every - vars(owner).keys())]
    lines = ["@dataclass", f"class {type(owner).__name__}:"]
    for name in (name for name in order if name in every and name not in code):
        value = getattr(owner, name)
        text = literal(value)
        if isinstance(value, dict | list):
            text = (
                f"field(default_factory=lambda: {text})"
                if value
                else f"field(default_factory={type(value).__name__})"
            )
        lines.append(f"    {name}: {'Any' if value is None else type(value).__name__} = {text}")
    known = vars(sys.modules[type(owner).__module__])
    named = sorted(set(re.findall(r"\b[A-Z][A-Z_]+\b", "".join(code.values()))) & known.keys())
    return "\n".join([*(f"{n} = {literal(known[n])}" for n in named), *lines, *code.values()])
