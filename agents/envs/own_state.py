"""Saves and restores an env's own state, such as a curriculum's level, which outlasts episodes.

An env offers one through `state_dict()` and `load_state_dict(state)`, as torch's modules do.
"""

import copy
import json
from typing import Any

from ..ipc.wire import split_arrays
from .checks import layers


def keeper_of_state(env: Any) -> Any:
    """Returns the outermost wrapper or env that offers a state, or None."""
    for layer in layers(env):
        if hasattr(type(layer), "state_dict") and hasattr(type(layer), "load_state_dict"):
            return layer
    return None


def read_state(env: Any) -> dict[str, Any] | None:
    """Returns a copy of the env's state that a checkpoint can hold, or None if it offers none."""
    keeper = keeper_of_state(env)
    if keeper is None:
        return None
    state = {
        key: value.numpy(force=True) if hasattr(value, "detach") else value
        for key, value in keeper.state_dict().items()
    }
    try:
        json.dumps(split_arrays(state, []))
    except TypeError as error:
        raise TypeError(f"state_dict() may hold only arrays and JSON's values ({error})") from None
    return copy.deepcopy(state)


def write_state(env: Any, state: dict[str, Any] | None) -> None:
    keeper = keeper_of_state(env)
    if keeper is None or state is None:
        return
    state = copy.deepcopy(state)
    for key, live in keeper.state_dict().items():
        if hasattr(live, "detach") and key in state:
            state[key] = live.new_tensor(state[key])
    keeper.load_state_dict(state)
