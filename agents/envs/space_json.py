"""Converts spaces to and from plain data, for policy files and for envs in other processes."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

MOST_NUMBERS = 2**26  # in one observation or action


def space_to_json(space: spaces.Space[Any], compact: bool = False) -> dict[str, Any]:
    """Returns the space as plain data. `compact` stores uniform bounds once, which suits images."""
    match space:
        case spaces.Box() if compact and _has_uniform_bounds(space):
            bounds = {"low": space.low.min().item(), "high": space.high.max().item()}
            return {"kind": "Box", "dtype": str(space.dtype), "shape": list(space.shape), **bounds}
        case spaces.Box():
            bounds = {"low": space.low.tolist(), "high": space.high.tolist()}
            return {"kind": "Box", "dtype": str(space.dtype), **bounds}
        case spaces.Discrete():
            return {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
        case spaces.MultiDiscrete():
            return {
                "kind": "MultiDiscrete",
                "n": space.nvec.tolist(),
                "start": space.start.tolist(),
            }
        case spaces.MultiBinary():
            return {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
        case spaces.Tuple():
            return {"kind": "Tuple", "parts": [space_to_json(part, compact) for part in space]}
        case spaces.Dict():
            return {
                "kind": "Dict",
                "parts": [[k, space_to_json(v, compact)] for k, v in space.items()],
            }
    raise TypeError(f"cannot describe {space}")


def _has_uniform_bounds(box: spaces.Box) -> bool:
    return len(np.unique(box.low)) == 1 and len(np.unique(box.high)) == 1


def space_from_json(data: dict[str, Any]) -> spaces.Space[Any]:
    match data["kind"]:
        case "Box":
            shape = data.get("shape", np.shape(data["low"]))
            if math.prod(shape) > MOST_NUMBERS:
                raise ValueError(f"a space has over {MOST_NUMBERS} numbers")
            low = np.full(shape, data["low"], data["dtype"])
            high = np.full(shape, data["high"], data["dtype"])
            return spaces.Box(low, high, low.shape, data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["n"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Tuple":
            return spaces.Tuple([space_from_json(part) for part in data["parts"]])
        case "Dict":  # from a list of pairs, which keeps its order
            return spaces.Dict([(key, space_from_json(part)) for key, part in data["parts"]])
    raise ValueError(f"unknown kind of space {data['kind']!r}")
