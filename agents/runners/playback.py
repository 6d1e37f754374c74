"""--saved_model: checks that a stored policy fits its env, and evaluates, films or exports it."""

import statistics
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from ..collectors.group import Group, LocalGroup
from ..collectors.task import Task
from ..config.flags import shown
from ..config.request import announce_import
from ..config.settings import Settings
from ..errors import ContactLost, Diverged, EnvError, RunError, UserError
from ..records.atomic import refuse_to_overwrite
from ..records.policy_file import NETWORK_FLAGS, SavedPolicy, original_env
from ..records.progress import say
from .envs import open_evaluation_env
from .evaluation import Evaluator
from .export import export_onnx
from .video import filming


def open_playback(
    stack: ExitStack, saved: SavedPolicy, given: dict[str, Any]
) -> tuple[Group, Settings]:
    """The env and the settings: those stored with the policy, unless flags were `given`."""
    for name in NETWORK_FLAGS:
        trained = getattr(Settings(**saved.flags), name)
        if given.get(name, trained) != trained:
            raise UserError(
                f"{saved.path} was trained with --{name} {shown(trained)}, not "
                f"{shown(given[name])}. Leave the flag out: the file knows its network."
            )
    settings = Settings(**saved.flags | given)
    if "env" not in given:
        if saved.task is None:
            settings = replace(settings, env=original_env(saved.path))
        announce_import(settings, given)
    elif "env_kwargs" not in given and given["env"] != saved.flags.get("env"):
        settings = replace(settings, env_kwargs={})  # they were meant for another env
    if settings.video and "eval_runs" not in given:
        settings = replace(settings, eval_runs=1)
    for name in filter(None, (settings.video, settings.export)):
        refuse_to_overwrite(Path(name).expanduser())
    return open_evaluation_env(stack, settings, "rgb_array" if settings.video else None)


def load_weights(actor: nn.Module, saved: SavedPolicy, task: Task) -> None:
    trained_on = (
        "another env" if saved.task is None else f"{saved.task.name} ({saved.task.sizes()})"
    )
    mismatch = UserError(
        f"{saved.path} does not fit {task.name} ({task.sizes()}): it was trained on {trained_on}. "
        "Give the env that it was trained on."
    )
    if saved.task.sizes() != task.sizes() if saved.task else task.choices:
        raise mismatch
    try:
        actor.load_state_dict(saved.weights)
    except RuntimeError:
        damage = UserError(f"{saved.path} is damaged: its weights do not fit the network it names.")
        raise (damage if saved.task else mismatch) from None


def play(settings: Settings, evaluator: Evaluator, actor: nn.Module) -> None:
    group = evaluator.group
    with ExitStack() as stack:
        film = None
        if settings.video:
            assert isinstance(group, LocalGroup)
            film = stack.enter_context(filming(group.envs[0], Path(settings.video).expanduser()))
        if settings.export:
            export_onnx(actor, group.task, Path(settings.export).expanduser())
            say(f"Wrote {settings.export}")
        try:
            returns = evaluator(film or bool)
        except (EnvError, Diverged, ContactLost) as error:
            raise RunError(f"{group.task.name}: {error}.") from error
    if settings.video:
        say(f"Wrote {settings.video}")
    assert returns is not None
    mean, std = statistics.fmean(returns), statistics.pstdev(returns)
    say(f"return {mean:.2f} ± {std:.2f} over {len(returns)} episodes")
