"""An env that a script hands over itself: an object, or a factory that makes one."""

import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym

from ..errors import UserError
from .old_api import refuse_old_gym
from .recipe import GIVEN


class Borrowed(gym.Wrapper[Any, Any, Any, Any]):
    def close(self) -> None:
        """That is for its owner to do."""


def flags_for(env: object, given: dict[str, Any]) -> dict[str, Any]:
    """The flags that were `given`, with those that stand for `env`."""
    if given.get("remote"):
        raise UserError("With remote=, the server makes the env. Leave env= out.")
    if callable(env) and not isinstance(env, gym.Env):
        return given | {"env": GIVEN, "factory": env}
    instance = checked(env)
    one = {"worker": 1, "hogwild": 0, "actors": 0, "eval_env": "training"}
    for name in (name for name in given if given[name] != one.get(name, given[name])):
        raise UserError(
            f"{name}={given[name]!r} needs more envs than the one object. Give a factory: "
            "env=lambda: MyEnv(...)"
        )
    if given.get("vector") == "process" or given.get("env_kwargs"):
        raise UserError("An env object exists already, in this process. Give a factory instead.")
    here = {"eval_env": "training", "vector": "sync"}
    return given | here | {"env": GIVEN, "factory": lambda **_: Borrowed(instance)}


def checked(env: object) -> gym.Env[Any, Any]:
    refuse_old_gym("The env", env)
    if isinstance(env, gym.Env):
        return env
    if hasattr(env, "num_envs"):
        raise UserError("That is a vector env. Give a factory of one env, and worker=N for N.")
    raise UserError(
        f"The env is a {type(env).__name__}. Give an id, a gymnasium.Env, or a function that "
        "returns one."
    )


def made_by(
    factory: Callable[..., Any], kwargs: dict[str, Any], render_mode: str | None
) -> tuple[gym.Env[Any, Any], str]:
    """And its name. The factory is given `render_mode` only if it has such an argument."""
    if render_mode and "render_mode" in inspect.signature(factory).parameters:
        kwargs = kwargs | {"render_mode": render_mode}
    env = checked(factory(**kwargs))
    spec = env.unwrapped.spec
    return env, (spec.id if spec else type(env.unwrapped).__name__) + GIVEN
