"""Opens the envs that a run's settings ask for."""

from contextlib import ExitStack, closing
from dataclasses import replace

from ..collectors.group import Group, LocalGroup
from ..collectors.placement import open_groups, split
from ..collectors.recipe import Recipe
from ..collectors.remote import RemoteGroup
from ..config.settings import Settings
from ..errors import UserError
from ..records.progress import say
from .machine import learner_load


def recipe_of(settings: Settings) -> Recipe:
    return Recipe(settings.env, settings.env_kwargs)


def open_evaluation_env(
    stack: ExitStack, settings: Settings, render_mode: str | None = None
) -> tuple[Group, Settings]:
    """Also returns the settings with the env as it is really called."""
    group: Group
    if settings.remote:
        [group] = _open_remote(stack, settings, 1)
    else:
        render_mode = render_mode or ("human" if settings.render_evals else None)
        group = LocalGroup(recipe_of(settings), 1, render_mode)
        stack.callback(group.close)
        if group.task.name != settings.env:
            say(f"Using {group.task.name}, today's id for {settings.env}.")
    return group, replace(settings, env=group.task.name, env_kwargs=group.task.kwargs)


def open_training_envs(stack: ExitStack, settings: Settings, probe: Group) -> list[Group]:
    if settings.remote:
        groups = _open_remote(stack, settings, settings.worker)
        if any(group.task.to_json() != probe.task.to_json() for group in groups):
            raise UserError("The env servers serve different envs. Start them with the same flags.")
        return groups
    vector = settings.vector
    if vector == "auto" and settings.render_evals:  # drawing would pass for a slow env
        vector = "sync"
    return open_groups(
        stack, recipe_of(settings), probe, settings.worker, vector, learner_load(settings), say
    )


def _open_remote(stack: ExitStack, settings: Settings, count: int) -> list[Group]:
    """Spreads `count` envs over the servers. An empty `env` takes whatever they serve."""
    addresses, groups = str(settings.remote).split(","), []
    for address, share in zip(addresses, split(count, len(addresses)), strict=False):
        group = RemoteGroup(address, recipe_of(settings), share, settings.remote_timeout)
        groups.append(stack.enter_context(closing(group)))
    for group in groups:
        group.connect()
    return list(groups)
