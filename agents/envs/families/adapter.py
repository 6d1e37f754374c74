"""Holds the base class and the helpers that all adapters share."""

from collections.abc import Callable, Mapping
from typing import Any


class Adapter:
    """Wraps a simulator, and forwards to it every attribute that a subclass does not define."""

    autoreset_mode: str | None = None  # "NextStep", "SameStep" or "Disabled", if it is known

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)


def innermost(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def is_from(package: str, env: Any) -> bool:
    """Returns whether the env's class, or a base class, is from that package."""
    kinds = type(innermost(env)).__mro__
    return any(kind.__module__.partition(".")[0] == package for kind in kinds)


def each(function: Callable[[Any], Any], tree: Any) -> Any:
    """Applies `function` to the arrays in nested dicts, TensorDicts and tuples."""
    # A TensorDict is recognised by its attributes.
    if isinstance(tree, Mapping) or (hasattr(tree, "items") and hasattr(tree, "batch_size")):
        return {key: each(function, value) for key, value in tree.items()}
    if type(tree) is tuple:
        return tuple(each(function, part) for part in tree)
    return function(tree)


def restarted(step: tuple[Any, ...], reset: Callable[[Any], Any]) -> tuple[Any, ...]:
    """Completes a step of tensors by calling `reset` with the indices of the envs that ended."""
    terminated, truncated = step[2:4]
    ended = (terminated | truncated).nonzero().flatten()
    if not len(ended):
        return step
    # Clone the step's tensors, since the reset may overwrite any of them.
    last, *numbers, info = each(lambda x: x.clone() if hasattr(x, "clone") else x, tuple(step))
    observations, _ = reset(ended)
    return observations, *numbers, info | {"final_obs": last}
