"""Makes one env, with errors that say what to do."""

import math
import traceback
from contextlib import ExitStack, suppress
from typing import Any

import gymnasium as gym

from ..errors import EnvError, RunError, UserError, headline, import_extra, own_frames, told
from ..ipc.child import signal_handlers_kept
from ..ipc.watchdog import Call, Hung
from .batched_ids import OWN_REGISTRIES, VECTOR, is_batched, made_batched, sized, takes_any_keyword
from .checks import Notices, check_wrappers, layers
from .given import made_by
from .guard import Guard, Guarded
from .layout import with_images
from .masks import find_mask
from .names import quiet_c_output, resolve
from .old_api import SHIMMY, OldApi, adapted_inside, refuse_old_gym
from .origin import find_origin
from .recipe import Recipe
from .screens import ATARI_SKIP, ATARI_STACK, choose_opengl, prepare_rendering
from .simulator import ONE_BY_ONE, Simulator
from .task import Task, task_of
from .wrappers import shaped

Env = gym.Env[Any, Any]
EXTRAS = {"gymnasium.envs.box2d": "box2d", "gymnasium.envs.mujoco": "mujoco"}
TAME = ("gymnasium.envs.", "pybullet_envs_gymnasium.", "ale_py.")  # they need no guard or probe
_imported: dict[str, Guard] = {}  # what importing each module has set, for all its envs to have


def describe_error(error: BaseException) -> str:
    """Describes an exception on one line, with the place that raised it."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"


def make_env(name: str, kwargs: dict[str, Any], render_mode: str | None = None) -> tuple[Env, Task]:
    """Returns the env as it is registered, reset and ready to step, and its task."""
    env, task = make(Recipe(name, kwargs), render_mode)
    try:
        env.reset(seed=0)
    except Exception as error:
        raise RunError(f"{task.name} failed at frame 0: {told(error)}") from None
    return env, task


def describe(recipe: Recipe) -> Task:
    return describe_with_count(recipe)[0]


def describe_with_count(recipe: Recipe) -> tuple[Task, int | None]:
    """Returns the task, and the number of envs if the recipe makes a batched simulator."""
    env, task = make(recipe._replace(finds_mode=False), batched=True)
    env.close()
    return task, env.count if task.batched else None


def make(
    recipe: Recipe,
    render_mode: str | None = None,
    notices: Notices | None = None,
    batched: bool = False,
) -> tuple[Any, Task]:
    """Returns the env that the recipe makes, and its task.

    If the recipe makes a batched simulator and `batched` allows that, the env is a `Simulator`.
    """
    call = Call(f"{recipe.name if recipe.factory is None else 'the env'} to be made")
    try:
        with signal_handlers_kept():
            return call(_make, recipe, render_mode, notices or Notices("", False), batched)
    except Hung as hung:
        raise EnvError(f"Making the env {hung}.{own_frames(hung.__traceback__)}") from None


def _make(
    recipe: Recipe, render_mode: str | None, notices: Notices, batched: bool
) -> tuple[Any, Task]:
    if recipe.pixels:
        render_mode = "rgb_array"
    if render_mode == "rgb_array":
        choose_opengl()
    name = "the env"
    entry_point = ""
    guard = Guard()
    if recipe.name.startswith(OWN_REGISTRIES):
        name = recipe.name
    elif recipe.factory is None:
        plain = recipe.name.removeprefix(VECTOR)
        module = plain.rpartition(":")[0]
        importing = _imported.setdefault(module, Guard())
        with importing:
            name = recipe.name.removesuffix(plain) + resolve(plain)
        entry_point = str(gym.spec(name.rpartition(":")[2]).entry_point)
        guard = Guard(importing.own)
        _import_extra(name, entry_point)
    if render_mode is not None:
        prepare_rendering(name, entry_point, render_mode)
    tame = entry_point.startswith(TAME)
    with guard, ExitStack() as stack:
        if "bullet" in entry_point or "ale_py" in entry_point:
            stack.enter_context(quiet_c_output())
        env, name, time_limit = _construct(name, recipe, render_mode)
        if _has_ignored_the_count(env, recipe._replace(name=name)):
            with suppress(Exception):
                env.close()
            counted = recipe._replace(kwargs=recipe.kwargs | {"num_envs": recipe.num_envs})
            env, name, time_limit = _construct(name, counted, render_mode)
        notices.name = name
        try:
            if is_batched(env):
                if not batched:
                    raise UserError(
                        f"{name} is a batched simulator, which cannot be used here. {ONE_BY_ONE}"
                    )
                simulator = Simulator(env, name, recipe, guard, time_limit)
                check_wrappers(env, notices)
                return simulator, simulator.task
            refuse_old_gym(name, env.observation_space, env.action_space)
            if not tame:
                env = OldApi(env, notices) if recipe.factory else adapted_inside(env, notices)
            env, shaping = _shape(env, recipe, notices)
            if recipe.origin_above and (recipe.wrappers or not tame):
                env, origin = find_origin(env, shaping, recipe.first_seed, recipe.origin_above)
                recipe = recipe._replace(origin=origin)
            spaces = env.observation_space, env.action_space
            task = task_of(name, *spaces, recipe, _max_steps(env, shaping), recipe.kwargs, shaping)
        except (Exception, SystemExit) as error:
            with suppress(Exception):
                env.close()
            if isinstance(error, UserError):
                raise
            raise RunError(f"{name} failed at frame 0: {told(error)}") from None
    check_wrappers(env, notices)
    if tame and not recipe.wrappers:
        return env, task
    return Guarded(env, guard), task


def _import_extra(name: str, entry_point: str) -> None:
    for package, extra in EXTRAS.items():
        if entry_point.startswith(package):
            try:
                import_extra(package, name, f'"gymnasium[{extra}]"')
            except gym.error.DependencyNotInstalled:
                message = f'{name} needs an extra. Run: pip install "gymnasium[{extra}]"'
                raise UserError(message) from None


def _has_ignored_the_count(env: Any, recipe: Recipe) -> bool:
    """Returns whether the env must be made again to get the number of envs that the run asks for.

    An id may turn out to be a batched simulator that takes `num_envs` through **kwargs.
    """
    if recipe.factory is not None or not is_batched(env) or "num_envs" in sized(recipe):
        return False
    return recipe.num_envs is not None and takes_any_keyword(recipe)


def _construct(name: str, recipe: Recipe, render_mode: str | None) -> tuple[Any, str, int | None]:
    """Returns the env, its name, and any time limit that we must impose on a batched simulator."""
    try:
        kwargs = sized(recipe._replace(name=name))
        if recipe.factory is not None:
            return *made_by(recipe.factory, kwargs, render_mode), None
        if render_mode:
            kwargs["render_mode"] = render_mode
        made = made_batched(recipe._replace(name=name), kwargs)
        if made is not None:
            simulator, time_limit = made
            return simulator, name, time_limit
        options: dict[str, Any] = {"disable_env_checker": True}
        if _shows_atari(name, recipe):
            options["frameskip"] = 1
        options |= kwargs
        return gym.make(name, **options), name, None
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        if "gym.Env" in str(error) or "'gym." in str(error):  # as gymnasium.make words it
            raise UserError(f"{name} is an env of the old gym package. {SHIMMY}") from None
        remedy = ". Check --env_kwargs." if recipe.kwargs else "."
        raise UserError(f"Cannot make {name}: {headline(told(error), remedy)}") from None


def _shape(env: Env, recipe: Recipe, notices: Notices) -> tuple[Env, dict[str, Any]]:
    modules = [kind.__module__ for kind in type(env.unwrapped).__mro__]
    if any(module.startswith("pybullet_envs") for module in modules):
        env.reset(seed=0)  # their first episode differs from later ones with the same seed
    outer = recipe.shaping()
    inner: dict[str, Any] = {}
    if recipe.wrappers:
        inner["wrappers"] = outer.pop("wrappers")
    if "gymnasium.envs.box2d.bipedal_walker" in modules:
        inner["fresh_world"] = True
    if recipe.factory is None and _shows_atari(notices.name, recipe):
        inner["atari"] = True
        if not recipe.frame_stack:
            outer["frame_stack"] = ATARI_STACK
    try:
        env = shaped(env, inner)
    except UserError:
        raise
    except Exception as error:
        remedy = ". Check the arguments in --wrappers."
        raise UserError(f"Cannot wrap {notices.name}: {headline(told(error), remedy)}") from None
    if recipe.masks:
        env, source = find_mask(env, recipe.first_seed)
        if source:
            outer["masks"] = source
    env = shaped(env, outer, recipe.batch_keys)
    return env, inner | with_images(outer, env.observation_space, recipe.images)


def _shows_atari(name: str, recipe: Recipe) -> bool:
    screen = recipe.kwargs.get("obs_type") != "ram" and not recipe.pixels
    return name.rpartition(":")[2].startswith("ALE/") and screen


def _max_steps(env: Env, shaping: dict[str, Any]) -> int | None:
    """Returns an episode's time limit, in the agent's decisions, or None if it has none."""
    limits = [e._max_episode_steps for e in layers(env) if isinstance(e, gym.wrappers.TimeLimit)]
    options = env.unwrapped.spec.kwargs if env.unwrapped.spec else {}
    if options.get("max_num_frames_per_episode"):  # Atari's own time limit
        skip = options.get("frameskip", 1)
        if skip == 1 and "atari" in shaping:
            skip = ATARI_SKIP
        if not isinstance(skip, int):  # the skip is drawn at random from a range
            skip = 2
        limits.append(options["max_num_frames_per_episode"] // skip)
    repeat = 1 if "masks" in shaping else shaping.get("action_repeat", 1)
    return math.ceil(min(limits) / repeat) if limits else None
