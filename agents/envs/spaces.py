"""Reads spaces that only look like Gymnasium's, such as mjlab's and those of the gym package."""

from typing import Any

import numpy as np
from gymnasium import spaces


def as_gymnasium(space: Any) -> Any:
    """Returns the equivalent Gymnasium space, or `space` itself if it is not recognised."""
    if isinstance(space, spaces.Space):
        return space
    parts = getattr(space, "spaces", None)
    if isinstance(parts, dict):
        return spaces.Dict([(key, as_gymnasium(part)) for key, part in parts.items()])
    if isinstance(parts, list | tuple):
        return spaces.Tuple(map(as_gymnasium, parts))
    if hasattr(space, "nvec"):
        return spaces.MultiDiscrete(space.nvec)
    if hasattr(space, "low") and hasattr(space, "high"):
        dtype = np.dtype(getattr(space, "dtype", np.float32))
        low = np.broadcast_to(space.low, space.shape)
        high = np.broadcast_to(space.high, space.shape)
        return spaces.Box(low.astype(dtype), high.astype(dtype), dtype=dtype.type)
    if hasattr(space, "n"):
        is_binary = type(space).__name__ == "MultiBinary"
        return spaces.MultiBinary(space.n) if is_binary else spaces.Discrete(space.n)
    return space
