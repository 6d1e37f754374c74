"""Nested dicts and lists that hold arrays, as JSON plus raw arrays: what replaces pickle here."""

from collections.abc import Callable
from typing import Any

import numpy as np


def split_arrays(tree: Any, arrays: list[Any]) -> Any:
    """Moves what is or gives an array to `arrays`, and returns the rest, with their positions."""
    if isinstance(tree, np.generic):
        return tree.item()
    if hasattr(tree, "__array__"):
        arrays.append(tree)
        return {"$array": len(arrays) - 1}
    if isinstance(tree, dict):
        return {key: split_arrays(value, arrays) for key, value in tree.items()}
    if isinstance(tree, list | tuple):
        return [split_arrays(value, arrays) for value in tree]
    return tree


def array_hook(array_at: Callable[[int], np.ndarray]) -> Callable[[dict[str, Any]], Any]:
    """An `object_hook` for `json.loads` that puts the arrays back."""
    return lambda node: array_at(node["$array"]) if "$array" in node else node
