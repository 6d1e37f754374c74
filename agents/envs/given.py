"""Accepts an env that a script hands over itself: an object, or a factory that makes one."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from ..config.settings import FROM_PYTHON
from ..errors import UserError
from .batched_ids import is_batched
from .families import adapted
from .families.adapter import Adapter, innermost
from .old_api import refuse_old_gym


class Borrowed(gym.Wrapper[Any, Any, Any, Any]):
    def close(self) -> None:
        """Leaves the env open, since closing it is up to the script that owns it."""


class BorrowedSimulator(Adapter):
    def __init__(self, env: Any) -> None:
        super().__init__(env)
        self.unwrapped = innermost(env)
        self.autoreset_mode = getattr(env, "autoreset_mode", None)

    close = Borrowed.close


def flags_for(env: object, given: dict[str, Any]) -> dict[str, Any]:
    """Returns the flags that were `given`, together with those that stand for `env`."""
    if given.get("remote"):
        raise UserError("With remote=, the server makes the env. Leave env= out.")
    if callable(env) and not isinstance(env, gym.Env) and not is_batched(env):
        return given | {"env": FROM_PYTHON, "factory": env}
    instance = checked(env)
    required: dict[str, Any] = {"hogwild": 0, "actors": 0, "eval_env": "training"}
    if not is_batched(env):
        required["worker"] = 1
    for name, value in given.items():
        if value != required.get(name, value):
            raise UserError(
                f"{name}={value!r} needs more envs than the one object. Give a factory: "
                "env=lambda: MyEnv(...)"
            )
    if given.get("vector") == "process" or given.get("env_kwargs"):
        raise UserError("An env object exists already, in this process. Give a factory instead.")
    overrides: dict[str, Any] = {"eval_env": "training", "vector": "sync"}
    borrowed: BorrowedSimulator | Borrowed
    if is_batched(env):
        borrowed = BorrowedSimulator(adapted(instance))
    else:
        borrowed = Borrowed(instance)
        overrides["worker"] = 1  # even if a stored run had more
    return given | overrides | {"env": FROM_PYTHON, "factory": lambda **_: borrowed}


def checked(env: object) -> Any:
    refuse_old_gym("The env", env)
    if isinstance(env, gym.Env) or is_batched(env):
        return env
    raise UserError(
        f"The env is a {type(env).__name__}. Give an id, a gymnasium.Env, a batched simulator, or "
        "a function that returns one."
    )


def made_by(
    factory: Callable[..., Any], kwargs: dict[str, Any], render_mode: str | None
) -> tuple[Any, str]:
    """Returns the env that the factory makes, and its name.

    The factory is given `render_mode` only if it has such an argument.
    """
    if render_mode and "render_mode" in inspect.signature(factory).parameters:
        kwargs = kwargs | {"render_mode": render_mode}
    env = checked(factory(**kwargs))
    inner = getattr(env, "unwrapped", env)
    spec = getattr(inner, "spec", None)
    name = getattr(spec, "id", type(inner).__name__)
    return env, name + FROM_PYTHON
