"""--saved_model: checks that a stored policy fits its env, and evaluates, films or exports it."""

import statistics
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from ..collect.batched import BatchedGroup
from ..collect.group import Group, LocalGroup
from ..collect.tally import averaged, facts_of
from ..config.capacity import check_capacity, hidden_layers
from ..config.flags import shown
from ..config.request import announce_import
from ..config.settings import FLAGS, Settings
from ..envs.recipe import GIVEN
from ..envs.task import Task
from ..errors import ContactLost, Diverged, EnvError, RunError, UserError, headline
from ..ipc.stop import Stop
from ..log import say, warn
from ..records.atomic import refuse_to_overwrite
from ..records.demo_files import Recorder
from ..records.policy_file import SavedPolicy, original_env
from ..train.evaluation import Evaluator
from ..train.isolation import Isolation, seeded_globally
from ..train.machine import check_device, using_threads
from ..train.opening import open_evaluation_env
from .c_source import write_c
from .export import duties, interface, standalone, write_onnx
from .video import filming

V2_OBSERVATIONS = {
    f"{name}-v5": f"-env {name}-v4"
    for name in ("Humanoid", "HumanoidStandup", "Reacher", "InvertedDoublePendulum")
} | {"Ant-v5": "-env Ant-v4 --env_kwargs use_contact_forces=true"}


def playback_settings(saved: SavedPolicy, given: dict[str, Any]) -> Settings:
    """Those stored with the policy, unless flags were `given`."""
    trained = Settings(**saved.flags)
    fixed = [name for name, flag in FLAGS.items() if flag.policy == "network" and not flag.hidden]
    for name in (name for name in fixed if name in given):
        if not same_network(trained, replace(trained, **{name: given[name]})):
            raise UserError(
                f"{saved.path} was trained with --{name} {shown(getattr(trained, name))}, not "
                f"{shown(given[name])}. Leave the flag out: the file knows its network."
            )
    settings = replace(Settings(**saved.flags | given), patched=trained.patched)
    given_again = settings.factory is not None and trained.env.endswith(GIVEN)
    same_env = given_again or settings.env == saved.flags.get("env")
    if "env" not in given and "env" not in saved.flags:
        settings = replace(settings, env=original_env(saved.path))
    elif "env_kwargs" not in given and not same_env:
        settings = replace(settings, env_kwargs={})  # they were meant for another env
    if (settings.video or not settings.eval_runs) and "eval_runs" not in given:
        settings = replace(settings, eval_runs=1)
    if saved.unscaled and settings.remote:
        raise UserError(f"An env server would scale the actions of {saved.path}. Play it here.")
    for name in filter(None, (settings.video, settings.export, settings.record)):
        refuse_to_overwrite(path := Path(name).expanduser())
        if path.suffix.lower() == ".c":
            refuse_to_overwrite(path.with_suffix(".h"))
    check_capacity(replace(settings, replay_memory=1, batch_size=1, critics=1))
    check_device(settings)
    return settings


def same_network(first: Settings, second: Settings) -> bool:
    """`-layer_size 8` and `-layer_size 8,8` are."""
    return hidden_layers(first) == hidden_layers(second) and first == replace(
        second, layer_size=first.layer_size
    )


def open_playback(
    stack: ExitStack, saved: SavedPolicy, given: dict[str, Any]
) -> tuple[Group, Settings]:
    settings = playback_settings(saved, given)
    announce_import(settings, given)
    return open_evaluation_env(
        stack, replace(settings, vector="sync"), "rgb_array" if settings.video else None, saved.task
    )


def play_back(
    saved: SavedPolicy,
    given: dict[str, Any],
    build_actor: Callable[[Settings, Task], nn.Module],
    build_evaluator: Callable[[Settings, Group, nn.Module], Evaluator],
) -> list[float]:
    """All of --saved_model. An export needs only the task that is stored with the policy."""
    settings = playback_settings(saved, given)
    with Isolation(Stop()), using_threads(1), seeded_globally(settings.seed), ExitStack() as stack:
        try:
            group, settings = open_playback(stack, saved, given)
        except UserError as no_env:
            if (
                not settings.export
                or settings.video
                or settings.record
                or saved.task is None
                or "env" in given
            ):
                raise
            actor = build_actor(settings, saved.task)
            load_weights(actor, saved, saved.task)
            export(actor, saved.task, settings)
            warn(f"The policy was not evaluated. {no_env}")
            return []
        actor = build_actor(settings, group.task)
        load_weights(actor, saved, group.task)
        return play(settings, build_evaluator(settings, group, actor), actor)


def export(actor: nn.Module, task: Task, settings: Settings) -> None:
    path = Path(str(settings.export)).expanduser()
    with standalone(actor, task.public()) as model:
        if path.suffix.lower() == ".c":
            write_c(model, path, str(settings.saved_model))
        else:
            write_onnx(model, path)
    say(f"Wrote {settings.export}")
    for key, meaning in (interface(model) | duties(task)).items():
        say(f"  {key}: {meaning}")


def load_weights(actor: nn.Module, saved: SavedPolicy, task: Task) -> None:
    trained_on = (
        "another env" if saved.task is None else f"{saved.task.name} ({saved.task.sizes()})"
    )
    remedy = "Give the env that it was trained on."
    if saved.is_original and (older := V2_OBSERVATIONS.get(task.name)):
        remedy = f"The observations of v5 differ from those of v2. To get those, add: {older}"
    mismatch = UserError(
        f"{saved.path} does not fit {task.name} ({task.sizes()}): it was trained on {trained_on}. "
        f"{remedy}"
    )
    if saved.task.sizes() != task.sizes() if saved.task else saved.is_original and task.choices:
        raise mismatch
    try:
        actor.load_state_dict(saved.weights)
    except RuntimeError:
        problem = f"{saved.path} is damaged: its weights do not fit the network it names."
        if module := saved.flags.get("parts"):
            problem = (
                f"The weights in {saved.path} do not fit the actor that {module} builds now. "
                "Restore that module as it was, or name a copy of it with --parts."
            )
        elif names := saved.flags.get("patched"):
            problem = (
                f"{saved.path} was trained with {names} replaced in run. Replace them in the same "
                "way before loading it, or put them in a file and name that with --parts."
            )
        raise (UserError(problem) if saved.task else mismatch) from None
    if saved.unscaled:
        task.middle[:], task.reach[:] = 0, 1


def play(settings: Settings, evaluator: Evaluator, actor: nn.Module) -> list[float]:
    group = evaluator.group
    with ExitStack() as stack:
        film = None
        if settings.record:
            assert isinstance(group, LocalGroup)
            recorder = group.envs[0] = Recorder(group.envs[0])
        if settings.video:
            assert isinstance(group, LocalGroup | BatchedGroup)
            env = group.envs[0] if isinstance(group, LocalGroup) else group.simulator.env
            film = stack.enter_context(filming(env, Path(settings.video).expanduser()))
        if settings.export:
            export(actor, group.task, settings)
        try:
            returns = evaluator(film or bool)
        except (EnvError, Diverged, ContactLost) as error:
            raise RunError(f"{group.task.name}: {headline(error, '.')}") from error
    if settings.record:
        recorder.save(Path(settings.record).expanduser())
        say(f"Wrote {settings.record}, {len(recorder.steps)} steps")
    if settings.video:
        say(f"Wrote {settings.video}")
    assert returns is not None
    if returns:
        if len(facts := averaged(map(facts_of, returns))) > 1:
            say("  ".join(f"{name} {value:.4g}" for name, value in facts.items()))
        mean, std = statistics.fmean(returns), statistics.pstdev(map(float, returns))
        say(f"return {mean:.2f} ± {std:.2f} over {len(returns)} episodes")
    return list(map(float, returns))
