"""--saved_model: checks that a stored policy fits its env, and evaluates, films or exports it."""

import statistics
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from torch import nn

from ..collect.batched import BatchedGroup
from ..collect.group import LocalGroup
from ..collect.tally import averaged, facts_of
from ..config.capacity import check_capacity
from ..config.settings import Settings
from ..envs.task import Task
from ..errors import ContactLost, Diverged, EnvError, RunError, UserError, headline
from ..ipc.stop import Stop
from ..log import say, warn
from ..records.atomic import refuse_to_overwrite
from ..records.demo_files import Recorder
from ..records.policy_file import SavedPolicy, load_weights
from ..records.request import Request
from ..train.builders import Builders
from ..train.evaluation import Evaluator
from ..train.isolation import Isolation, seeded_globally
from ..train.machine import check_device, using_threads
from ..train.opening import open_evaluation_env
from .c_source import write_c
from .export import duties, interface, standalone, write_onnx
from .video import filming


def play_back(builders: Builders, request: Request, may_lack_env: bool) -> list[float]:
    """Does all of --saved_model. If it `may_lack_env`, an export makes do with the stored task."""
    settings, saved = replace(request.settings, vector="sync"), request.policy
    assert saved is not None
    _check(settings, saved)
    render_mode = "rgb_array" if settings.video else None
    with Isolation(Stop()), using_threads(1), seeded_globally(settings.seed), ExitStack() as stack:
        try:
            group, settings = open_evaluation_env(stack, settings, render_mode, saved.task)
        except UserError as no_env:
            only_exports = settings.export and not settings.video and not settings.record
            if not (only_exports and may_lack_env and saved.task):
                raise
            export(_actor(builders, settings, saved, saved.task), saved.task, settings)
            if settings.eval_runs:
                warn(f"The policy was not evaluated. {no_env}")
            return []
        actor = _actor(builders, settings, saved, group.task)
        return play(settings, builders.build_evaluator(settings, group, actor), actor)


def _actor(builders: Builders, settings: Settings, saved: SavedPolicy, task: Task) -> nn.Module:
    """It comes from a whole learner, since a user's own may make the actor in any way."""
    actor = builders.build_learner(settings, task, 0).whole_actor
    load_weights(actor, saved, task)
    return actor


def _check(settings: Settings, saved: SavedPolicy) -> None:
    if saved.unscaled and settings.remote:
        raise UserError(f"An env server would scale the actions of {saved.path}. Play it here.")
    for name in filter(None, (settings.video, settings.export, settings.record)):
        refuse_to_overwrite(path := Path(name).expanduser())
        if path.suffix.lower() == ".c":
            refuse_to_overwrite(path.with_suffix(".h"))
    check_capacity(replace(settings, replay_memory=1, batch_size=1))
    check_device(settings)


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
