"""Opens the envs that a run's settings ask for."""

from contextlib import ExitStack, closing
from dataclasses import replace

from ..collect.batched import BatchedGroup, open_here
from ..collect.group import Group
from ..collect.placement import (
    SHARED,
    Company,
    check_second_simulator,
    no_second_instance,
    open_groups,
    split,
)
from ..collect.process import start_processes
from ..collect.remote import RemoteGroup
from ..config.presets import EVAL_RUNS
from ..config.settings import Settings
from ..envs.autoreset import MODES
from ..envs.batched_ids import ENVPOOL
from ..envs.recipe import Recipe, derive_seed, recipe_of
from ..envs.task import Task
from ..errors import RunError, UserError
from ..log import say, warn
from .machine import learner_load

SIDE_BY_SIDE = 256  # episodes of an evaluation, at most
# A float64 reading above these may need an origin. Finding out takes a few steps and a reset.
LARGE = 10.0
LARGE_ON_A_MACHINE = 10_000.0


def open_first_envs(
    stack: ExitStack, settings: Settings, stored: Task | None
) -> tuple[Group, Group | None, Settings]:
    """Returns the evaluation's env, a batched simulator to train on, and the settings.

    A batched simulator is first made for training, since its size may choose its engine.
    """
    _check_replay_holds_a_step(settings)
    own_stack = stack.enter_context(ExitStack())
    first, settings = _open_first(own_stack, settings, None, stored, trains=True)
    if not first.batched or settings.shares_env:
        return first, None, settings
    assert isinstance(first, BatchedGroup)
    mode = "auto"
    for word in MODES:
        if MODES[word] == first.simulator.mode:
            mode = word
            break
    recipe = _for_evaluation(recipe_of(settings), settings)._replace(autoreset=mode)
    trains_here = not settings.hogwild and not settings.actors
    if not trains_here:
        own_stack.close()
    try:
        second = stack.enter_context(closing(open_here(recipe._replace(finds_mode=False))))
    except (UserError, RunError) as error:
        raise no_second_instance(settings.env, error) from None
    if not trains_here:
        return second, None, settings
    if first.simulator.pool is None:  # EnvPool's are known to be sound
        check_second_simulator(stack, second, first, settings.seed)
    return second, first, settings


def _check_replay_holds_a_step(settings: Settings) -> None:
    """Refuses too small a replay before the envs are made, since making them may take minutes."""
    count = settings.env_kwargs.get("num_envs", settings.worker)
    is_given = "replay_memory" in settings.given_flags and not settings.resume
    if is_given and isinstance(count, int) and count > 1 and settings.replay_memory < 2 * count:
        raise UserError(f"-repm must hold two steps of all {count} envs. Raise it or leave it out.")


def open_evaluation_env(
    stack: ExitStack, settings: Settings, stored: Task | None = None
) -> tuple[Group, Settings]:
    render_mode = "rgb_array" if settings.video else None
    return _open_first(stack, settings, render_mode, stored, trains=False)


def _for_evaluation(recipe: Recipe, settings: Settings) -> Recipe:
    """Returns the recipe with an env per episode, which a batched simulator plays side by side."""
    episodes = settings.eval_runs
    if settings.preset and not settings.settled and "eval_runs" not in settings.given_flags:
        episodes = EVAL_RUNS  # which the preset is about to choose
    return recipe._replace(num_envs=min(max(episodes, 1), SIDE_BY_SIDE))


def _open_first(
    stack: ExitStack, settings: Settings, render_mode: str | None, stored: Task | None, trains: bool
) -> tuple[Group, Settings]:
    """Returns the first env, and the settings with its real name and what it has shown.

    The run's envs lay out their observations as a `stored` policy's task does.
    """
    settings = _laid_out_as(stored, settings) if stored else settings
    group: Group
    recipe = recipe_of(settings)._replace(auto_reset=False, notices=True)
    if settings.origin is None and (settings.normalize or settings.preset):
        large = LARGE_ON_A_MACHINE if settings.one_instance else LARGE
        recipe = recipe._replace(origin_above=large)
    if not trains:
        recipe = _for_evaluation(recipe, settings)
    elif settings.env.startswith(ENVPOOL):  # which takes its seed as it is made
        recipe = recipe._replace(first_seed=derive_seed(settings.seed, "training", 0, 0))
    if not render_mode and settings.render_evals:
        render_mode = "human"
    if settings.remote:
        [group] = _open_remote(stack, settings, recipe, 1)
    elif settings.one_instance and settings.vector == "process" and not render_mode:
        [group] = start_processes(stack, recipe, [1])
    else:
        group = stack.enter_context(closing(open_here(recipe, 1, render_mode)))
    if group.batched:
        settings = _with_count(settings, group, trains)
    elif settings.worker > 1 and settings.eval_env == "training":
        raise UserError("--eval_env conflicts with -w, except for a batched simulator. Drop one.")
    task = group.task
    if stored and stored.sizes() == task.sizes():
        for difference in task.differences(stored):
            warn(f"{task.name} is not as the stored policy knows it: {difference}.")
    if task.name != settings.env and not settings.remote and settings.factory is None:
        say(f"Using {task.name}, today's id for {settings.env}.")
    if settings.remote:  # the server has chosen them
        wrappers = task.shaping.get("wrappers", [])
        settings = replace(settings, env_kwargs=task.kwargs, wrappers=wrappers)
    origin = task.shaping.get("origin", {})
    if origin and settings.origin is None:
        say(f"To keep their precision, observations are stored as distances from {origin}.")
    privileged = task.shaping.get("privileged")
    if privileged and not settings.privileged:
        say(f"Only the critics see {privileged}. To show the actor too, add --privileged None.")
        given = settings.given
        if given:
            given += ",privileged"
        settings = replace(settings, privileged=privileged, given=given)
    return group, replace(settings, env=task.name, origin=origin)


def _laid_out_as(stored: Task, settings: Settings) -> Settings:
    return replace(
        settings,
        key_order=stored.key_order(),
        origin=stored.shaping.get("origin", {}),
        auto_images="all" if stored.images else "bounded",
    )


def _with_count(settings: Settings, group: Group, trains: bool) -> Settings:
    """Returns the settings, in which -w follows a batched simulator's own count if it `trains`."""
    name = group.task.name
    own = settings.env_kwargs.get("num_envs", group.count)
    if trains and settings.worker not in (1, own):
        raise UserError(f"{name} has {own} envs, and -w asks for {settings.worker}. Leave -w out.")
    if settings.vector == "process" or settings.record or settings.render_evals:
        raise UserError(
            f"--vector process, --record and --render_evals need single envs, and {name} is a "
            "batched simulator. Leave them out."
        )
    return replace(settings, worker=group.count) if trains else settings


def open_training_envs(stack: ExitStack, settings: Settings, probe: Group) -> list[Group]:
    recipe = recipe_of(settings)
    count = settings.worker
    if settings.one_instance or (probe.batched and settings.shares_env):
        return [probe]
    if settings.remote:
        groups = _open_remote(stack, settings, recipe, count, second=True)
        if any(group.task.to_json() != probe.task.to_json() for group in groups):
            raise UserError("The env servers serve different envs. Start them with the same flags.")
        return groups
    shown = settings.render_evals  # drawing would pass for a slow env, and would show the probe
    vector = "sync" if settings.vector == "auto" and shown else settings.vector
    load = learner_load(settings)
    return open_groups(stack, recipe, probe, count, vector, load, settings.seed, not shown)


def check_envs_of_workers(stack: ExitStack, settings: Settings, probe: Group) -> None:
    """Refuses envs that share state, since a Hogwild worker or Ray actor has only one process."""
    several = settings.worker > 1 and not probe.batched
    if several and Company(stack, recipe_of(settings), probe).examine().shared:
        raise UserError(f"{settings.env} {SHARED} Use -w 1, with more workers or actors.")


def _open_remote(
    stack: ExitStack, settings: Settings, recipe: Recipe, count: int, second: bool = False
) -> list[Group]:
    """Spreads `count` envs over the servers. An empty `env` takes whatever they serve."""
    addresses = str(settings.remote).split(",")
    groups = []
    for address, share in zip(addresses, split(count, len(addresses)), strict=False):
        group = RemoteGroup(address, recipe, share, settings.remote_timeout)
        groups.append(stack.enter_context(closing(group)))
    for group in groups:
        try:
            group.connect()
        except UserError as error:
            if second and str(error).startswith("Cannot make"):
                raise no_second_instance(settings.env, error) from None
            raise error from None
    return list(groups)
