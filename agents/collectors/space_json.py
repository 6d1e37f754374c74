"""Gymnasium spaces as plain data, for policy files and for envs in other processes."""

from typing import Any

import numpy as np
from gymnasium import spaces


def space_to_json(space: spaces.Space[Any]) -> dict[str, Any]:
    match space:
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
            return {"kind": "Tuple", "parts": [space_to_json(part) for part in space]}
        case spaces.Dict():
            return {"kind": "Dict", "parts": [[k, space_to_json(v)] for k, v in space.items()]}
    raise TypeError(f"cannot describe {space}")


def space_from_json(data: dict[str, Any]) -> spaces.Space[Any]:
    match data["kind"]:
        case "Box":
            low, high = (np.array(data[bound], data["dtype"]) for bound in ("low", "high"))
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
