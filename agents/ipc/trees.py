"""Nested dicts and lists that hold arrays, as JSON plus raw arrays: what replaces pickle here."""

from collections.abc import Callable
from typing import Any

import numpy as np


def split_arrays(tree: Any, arrays: list[np.ndarray]) -> Any:
    """Moves the arrays to `arrays`, and returns the rest with their positions in their place."""
    if isinstance(tree, np.ndarray):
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
