"""Opens the envs that a run's settings ask for."""

from contextlib import ExitStack, closing
from dataclasses import replace

from ..collectors.group import Group, LocalGroup
from ..collectors.placement import SHARED, no_second_instance, open_groups, split
from ..collectors.probe import Company
from ..collectors.process import start_processes
from ..collectors.recipe import Recipe
from ..collectors.remote import RemoteGroup
from ..config.settings import Settings
from ..errors import UserError
from ..records.progress import say
from .machine import learner_load
from .recipes import recipe_of


def open_evaluation_env(
    stack: ExitStack, settings: Settings, render_mode: str | None = None
) -> tuple[Group, Settings]:
    """Also returns the settings with the env as it is really called."""
    group: Group
    recipe = recipe_of(settings)._replace(auto_reset=False, notices=True)
    render_mode = render_mode or ("human" if settings.render_evals else None)
    if settings.remote:
        [group] = _open_remote(stack, settings, recipe, 1)
    elif settings.one_instance and settings.vector == "process" and not render_mode:
        [group] = start_processes(stack, recipe, [1])
    else:
        group = stack.enter_context(closing(LocalGroup(recipe, 1, render_mode)))
    task = group.task
    if task.name != settings.env and not settings.remote and settings.factory is None:
        say(f"Using {task.name}, today's id for {settings.env}.")
    wrappers = task.shaping.get("wrappers", [])
    return group, replace(settings, env=task.name, env_kwargs=task.kwargs, wrappers=wrappers)


def open_training_envs(stack: ExitStack, settings: Settings, probe: Group) -> list[Group]:
    recipe, count = recipe_of(settings), settings.worker
    if settings.one_instance:
        return [probe]
    if settings.remote:
        groups = _open_remote(stack, settings, recipe, count, second=True)
        if any(group.task.to_json() != probe.task.to_json() for group in groups):
            raise UserError("The env servers serve different envs. Start them with the same flags.")
        return groups
    shown = settings.render_evals  # drawing would pass for a slow env, and would show the probe
    vector = "sync" if settings.vector == "auto" and shown else settings.vector
    load = learner_load(settings)
    return open_groups(stack, recipe, probe, count, vector, load, say, settings.seed, not shown)


def check_envs_of_workers(stack: ExitStack, settings: Settings, probe: Group) -> None:
    """Each Hogwild worker or Ray actor keeps its envs in its one process."""
    if settings.worker > 1 and Company(stack, recipe_of(settings), probe).examine().shared:
        raise UserError(f"{settings.env} {SHARED} Use -w 1, with more workers or actors.")


def _open_remote(
    stack: ExitStack, settings: Settings, recipe: Recipe, count: int, second: bool = False
) -> list[Group]:
    """Spreads `count` envs over the servers. An empty `env` takes whatever they serve."""
    addresses, groups = str(settings.remote).split(","), []
    for address, share in zip(addresses, split(count, len(addresses)), strict=False):
        group = RemoteGroup(address, recipe, share, settings.remote_timeout)
        groups.append(stack.enter_context(closing(group)))
    for group in groups:
        try:
            group.connect()
        except UserError as error:
            cannot_make = second and str(error).startswith("Cannot make")
            raise no_second_instance(settings.env, error) if cannot_make else error from None
    return list(groups)
