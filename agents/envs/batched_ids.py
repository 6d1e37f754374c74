"""Makes a batched simulator with the number of envs that a run asks for."""

import difflib
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import load_env_creator

from ..config.secrets import require_secrets
from ..config.settings import MOST_ENVS
from ..config.values import with_tuples
from ..errors import UserError, import_extra
from .families import mjlab
from .recipe import Recipe

# These are prefixes of env ids.
ENVPOOL = "envpool:"
VECTOR = "vector:"
OWN_REGISTRIES = (ENVPOOL, mjlab.PREFIX)  # Gymnasium does not know the ids with these prefixes


def is_batched(env: object) -> bool:
    layers = env, getattr(env, "unwrapped", None)
    return any(hasattr(layer, "num_envs") for layer in layers) or hasattr(env, "async_reset")


def spec_of(recipe: Recipe) -> Any:
    if recipe.factory is not None or recipe.name.startswith(OWN_REGISTRIES):
        return None
    return gym.spec(recipe.name.rpartition(":")[2])


def entry_point_of(recipe: Recipe) -> Callable[..., Any] | None:
    """Returns the factory, or the callable that the id is registered with in Gymnasium, or None."""
    spec = spec_of(recipe)
    if spec is None:
        return recipe.factory
    wants_vector = recipe.name.startswith(VECTOR) or spec.entry_point is None
    creator = spec.entry_point
    if wants_vector and spec.vector_entry_point:
        creator = spec.vector_entry_point
    if isinstance(creator, str):
        creator = load_env_creator(creator)
    return partial(creator, **spec.kwargs)


def parameters_of(recipe: Recipe) -> dict[str, inspect.Parameter]:
    creator = entry_point_of(recipe)
    return dict(inspect.signature(creator).parameters) if creator else {}


def is_maniskill(recipe: Recipe) -> bool:
    """Returns whether the id is one of ManiSkill's.

    Those hide `num_envs` in **kwargs, and get their time limit from `gymnasium.make`.
    """
    creator = getattr(entry_point_of(recipe), "func", None)
    return str(getattr(creator, "__module__", "")).startswith("mani_skill")


def default_count(recipe: Recipe) -> int | None:
    """Returns the default number of envs, or None if the env is not known to take `num_envs`."""
    if "num_envs" in recipe.kwargs:
        return int(recipe.kwargs["num_envs"])
    parameter = parameters_of(recipe).get("num_envs")
    if parameter is not None:
        return parameter.default if isinstance(parameter.default, int) else 1
    takes_a_count = recipe.name.startswith((*OWN_REGISTRIES, VECTOR)) or is_maniskill(recipe)
    return 1 if takes_a_count else None


def sized(recipe: Recipe) -> dict[str, Any]:
    """Returns the arguments for the env, with `num_envs` if it takes that."""
    require_secrets(recipe.kwargs, "env_kwargs")
    default = default_count(recipe)
    kwargs = dict(with_tuples(recipe.kwargs))
    if default is None:
        return kwargs
    count = recipe.num_envs or default
    refuse_too_many(recipe.name, count)
    return kwargs | {"num_envs": count}


def refuse_too_many(name: str, count: int) -> None:
    if count > MOST_ENVS:
        raise UserError(f"{name} would have {count:,} envs. Make it with at most {MOST_ENVS:,}.")


def made_batched(recipe: Recipe, kwargs: dict[str, Any]) -> tuple[Any, int | None] | None:
    """Returns the simulator and any time limit that we must impose, or None for an ordinary id."""
    name = recipe.name
    if name.startswith(ENVPOOL):
        return Pool(name.removeprefix(ENVPOOL), recipe.first_seed, kwargs), None
    if name.startswith(mjlab.PREFIX):
        return mjlab.make(name.removeprefix(mjlab.PREFIX), **kwargs), None
    spec = spec_of(recipe)
    if name.startswith(VECTOR) and (spec.vector_entry_point or not _names_count(recipe)):
        if spec.id.startswith("ALE/"):  # by default, ALE would report clipped scores
            kwargs = {"reward_clipping": False} | kwargs
        return gym.make_vec(spec.id, **kwargs), None
    if "num_envs" not in kwargs or is_maniskill(recipe):
        return None
    # Call the entry point directly, since Gymnasium's wrappers would take it for one env.
    creator = entry_point_of(recipe)
    assert creator is not None
    limit = kwargs.get("max_episode_steps", spec.max_episode_steps)
    kwargs = {key: value for key, value in kwargs.items() if key != "max_episode_steps"}
    if limit and "max_episode_steps" in parameters_of(recipe):
        return creator(**kwargs, max_episode_steps=limit), None
    return creator(**kwargs), limit


def _names_count(recipe: Recipe) -> bool:
    return "num_envs" in parameters_of(recipe)


def takes_any_keyword(recipe: Recipe) -> bool:
    return any(own.kind == own.VAR_KEYWORD for own in parameters_of(recipe).values())


class Pool:
    """Lets an EnvPool take a seed at `reset`, by making the pool again."""

    def __init__(self, task: str, seed: int, options: dict[str, Any]) -> None:
        self.envpool = import_extra("envpool", ENVPOOL + task, "envpool")
        known = self.envpool.list_all_envs()
        if task not in known:
            nearest = ", ".join(difflib.get_close_matches(task, known, 3, 0))
            raise UserError(f"EnvPool has no task {task!r}. Nearest: {nearest}.")
        if "seed" in options:
            raise UserError("EnvPool's seed comes from -seed. Leave it out of --env_kwargs.")
        self.task = task
        self.options = options
        self.make(seed)

    def make(self, seed: int) -> None:
        self.pool: Any = None  # drop the old pool first, so that two are never in memory
        self.pool = self.envpool.make_gymnasium(self.task, seed=seed // 2, **self.options)
        self.unused_seed: int | None = seed

    def reset(self, seed: int) -> Any:
        if seed != self.unused_seed:
            self.make(seed)
        self.unused_seed = None
        return self.pool.reset()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.pool, name)
