"""Opens a run's envs and folder, tells the user what will run, and sees it through."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..collectors.group import Group, LocalGroup
from ..collectors.placement import open_groups
from ..records.config import write_config
from ..records.folder import new_folder, only_writer
from ..records.progress import say
from ..records.settings import Settings
from .machine import pick_threads, usable_cores
from .supervisor import Supervisor


def open_evaluation_env(
    stack: ExitStack, settings: Settings, render_mode: str | None = None
) -> tuple[Group, Settings]:
    """Also returns the settings with the env as it is really called."""
    render_mode = render_mode or ("human" if settings.render_evals else None)
    group = LocalGroup(settings.env, settings.env_kwargs, 1, render_mode)
    stack.callback(group.close)
    if group.task.name != settings.env:
        say(f"Using {group.task.name}, today's id for {settings.env}.")
    return group, replace(settings, env=group.task.name, env_kwargs=group.task.kwargs)


def open_training_envs(stack: ExitStack, settings: Settings, probe: Group) -> list[Group]:
    vector = settings.vector
    if vector == "auto" and settings.render_evals:  # drawing would pass for a slow env
        vector = "sync"
    return open_groups(stack, probe, settings.worker, vector, usable_cores(), say)


def banner(settings: Settings, sizes: str, machine: dict[str, Any]) -> str:
    path = "tuned path" if settings.taped else "plain autograd"
    return (
        f"{' + '.join(['SAC', *settings.add_ons])} on {settings.env} ({sizes})\n"
        f"batch {settings.batch}, {settings.updates / settings.worker:.3g} updates per frame, "
        f"{settings.worker} env(s) ({machine['vector']}), "
        f"{path} on {settings.device} with {machine['threads']} thread(s)"
    )


def see_through(stack: ExitStack, supervisor: Supervisor) -> Path:
    """Everything that can be refused comes before the folder is made or changed."""
    settings = supervisor.settings
    if settings.resume:
        folder = Path(settings.resume)
        stack.enter_context(only_writer(folder))
        supervisor.restore(folder)
        say(f"Resuming {folder} at frame {supervisor.loop.frames}.")
        if supervisor.ledger.evaluated >= settings.frames:
            say("It has finished. To extend it, give a larger -frames.")
    else:
        name = settings.info or settings.default_info
        folder = new_folder(settings.runs_dir, name)
        stack.enter_context(only_writer(folder))
        if folder.name != Path(name).name:
            say(f"{folder.with_name(Path(name).name)} exists, and is left as it is.")
        say(f"Writing to {folder}")
        supervisor.settings = settings = replace(
            settings, info=Path(name).with_name(folder.name).as_posix()
        )
    machine = {"threads": pick_threads(settings), "vector": supervisor.loop.kind}
    write_config(folder / "config.json", settings, machine)
    say(banner(settings, supervisor.task.sizes(), machine))
    if settings.frames <= settings.learning_starts:
        say(f"The run ends within --learning_starts {settings.learning_starts}: it will not learn.")
    supervisor.run(folder)
    if supervisor.stop.signal:
        say(f"Stopped at frame {supervisor.loop.frames}. To continue: --resume {folder}")
    else:
        say(f"Done. To evaluate the policy: --saved_model {folder}")
    return folder
