"""What all adapters share."""

from collections.abc import Callable, Mapping
from typing import Any


class Adapter:
    """Passes on whatever it does not change."""

    autoreset_mode: str | None = None  # "NextStep", "SameStep" or "Disabled", if it is known

    def __init__(self, env: Any) -> None:
        self.env = env

    def __getattr__(self, name: str) -> Any:
        return getattr(self.env, name)


def innermost(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def is_from(package: str, env: Any) -> bool:
    """Whether the env's class, or a base class, is from that package."""
    kinds = type(innermost(env)).__mro__
    return any(kind.__module__.partition(".")[0] == package for kind in kinds)


def each(function: Callable[[Any], Any], tree: Any) -> Any:
    """Applies it to the arrays in nested dicts, TensorDicts and tuples."""
    if isinstance(tree, Mapping) or (hasattr(tree, "items") and hasattr(tree, "batch_size")):
        return {key: each(function, value) for key, value in tree.items()}
    return tuple(each(function, part) for part in tree) if type(tree) is tuple else function(tree)


def restarted(step: tuple[Any, ...], reset: Callable[[Any], Any]) -> tuple[Any, ...]:
    """Completes a step of tensors by resetting the envs that it has ended, given by their index."""
    ended = (step[2] | step[3]).nonzero().flatten()
    if not len(ended):
        return step
    # The reset may overwrite any of them.
    last, *numbers, info = each(lambda x: x.clone() if hasattr(x, "clone") else x, tuple(step))
    observations, _ = reset(ended)
    return observations, *numbers, info | {"final_obs": last}
