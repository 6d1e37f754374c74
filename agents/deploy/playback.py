"""--saved_model: checks that a stored policy fits its env, and evaluates, films or exports it."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from ..collect.batched import BatchedGroup
from ..collect.group import LocalGroup
from ..collect.tally import averaged, facts_of
from ..config.capacity import check_capacity
from ..config.settings import Settings
from ..envs.task import Task
from ..errors import ContactLost, Diverged, EnvError, RunError, UserError, headline, import_extra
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
from .controller import Controller
from .critics import TrainedCritics
from .export import duties, interface, standalone, write_onnx
from .plot import MOST_EPISODES, draw_episodes
from .video import filming


def play_back(builders: Builders, request: Request, may_lack_env: bool) -> list[float]:
    """Does all of --saved_model. If it `may_lack_env`, an export makes do with the stored task."""
    settings = replace(request.settings, vector="sync")
    saved = request.policy
    assert saved is not None
    if saved.unscaled and settings.remote:
        raise UserError(f"An env server would scale the actions of {saved.path}. Play it here.")
    with _playing(settings) as stack:
        try:
            group, settings = open_evaluation_env(stack, settings, saved.task)
        except UserError as no_env:
            if not (settings.only_exports and may_lack_env and saved.task):
                raise
            export(_actor(builders, settings, saved, saved.task), saved.task, settings)
            if settings.eval_runs:
                warn(f"The policy was not evaluated. {no_env}")
            return []
        actor = _actor(builders, settings, saved, group.task)
        evaluator = builders.build_evaluator(settings, group, actor)
        critics = None
        sees_all = saved.task and saved.task.privileged == group.task.privileged
        if settings.plot and saved.checkpoint and sees_all:
            learner = builders.build_learner(settings, group.task, 0)
            critics = TrainedCritics(learner, saved, settings, group.task)
        return play(settings, evaluator, actor, critics)


def play_function(function: Callable[[Any], Any], settings: Settings) -> list[float]:
    """Evaluates a function in place of a policy."""
    # With `normalize`, readings far from 0 get an origin, and so keep their precision.
    settings = replace(settings, vector="sync", normalize=True)
    with _playing(settings) as stack:
        group, settings = open_evaluation_env(stack, settings)
        act = Controller(function, group.task, group.count)
        episodes = settings.eval_runs or 1
        return play(
            settings, Evaluator(group, act, settings.seed, episodes, settings.eval_max_steps)
        )


def _actor(builders: Builders, settings: Settings, saved: SavedPolicy, task: Task) -> nn.Module:
    """Returns the stored actor. It comes from a whole learner, which a user may have replaced."""
    actor = builders.build_learner(settings, task, 0).whole_actor
    load_weights(actor, saved, task)
    return actor


@contextmanager
def _playing(settings: Settings) -> Iterator[ExitStack]:
    """First refuses whatever would fail later."""
    for name in filter(None, (settings.video, settings.export, settings.record, settings.plot)):
        refuse_to_overwrite(path := Path(name).expanduser())
        if path.suffix.lower() == ".c":
            refuse_to_overwrite(path.with_suffix(".h"))
    if settings.plot:
        import_extra("matplotlib", "--plot", "matplotlib")
    check_capacity(replace(settings, replay_memory=1, batch_size=1))
    check_device(settings)
    with Isolation(Stop()), using_threads(1), seeded_globally(settings.seed), ExitStack() as stack:
        yield stack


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


def plot(settings: Settings, evaluator: Evaluator, critics: TrainedCritics | None) -> None:
    group = evaluator.group
    episodes = evaluator.kept
    values = None
    if critics is not None:
        values = [critics.diagnosis.values(*episode[:2]).mean(axis=0) for episode in episodes]
    metadata: dict[str, Any] = {}
    if isinstance(group, LocalGroup):
        metadata = group.envs[0].metadata
    elif isinstance(group, BatchedGroup):
        metadata = group.simulator.attribute("metadata") or {}
    path = Path(str(settings.plot)).expanduser()
    draw_episodes(path, group.task, episodes, values, settings.gamma, metadata)
    say(f"Wrote {settings.plot}")


def play(
    settings: Settings,
    evaluator: Evaluator,
    actor: nn.Module | None = None,
    critics: TrainedCritics | None = None,
) -> list[float]:
    group = evaluator.group
    if settings.plot:
        evaluator.keeps = MOST_EPISODES
    with ExitStack() as stack:
        film = None
        if settings.record:
            assert isinstance(group, LocalGroup)
            recorder = group.envs[0] = Recorder(group.envs[0])
        if settings.video:
            assert isinstance(group, LocalGroup | BatchedGroup)
            env = group.envs[0] if isinstance(group, LocalGroup) else group.simulator.env
            film = stack.enter_context(filming(env, Path(settings.video).expanduser()))
        if settings.export and actor is not None:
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
    if settings.plot:
        plot(settings, evaluator, critics)
    assert returns is not None
    if returns:
        if len(facts := averaged(map(facts_of, returns))) > 1:
            say("  ".join(f"{name} {value:.4g}" for name, value in facts.items()))
        mean = statistics.fmean(returns)
        std = statistics.pstdev(map(float, returns))
        say(f"return {mean:.2f} ± {std:.2f} over {len(returns)} episodes")
    return list(map(float, returns))
