"""What run.py's entry points do: train, play and load. They are handed run.py's builders."""

from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from .collect.group import Group
from .command import exit_status
from .config import presets
from .config.flags import help_text, parse_command_line, parse_mapping, wants_help
from .config.inheritance import Flags
from .config.parts import patched, replaced_whole
from .config.settings import Settings
from .deploy.critics import TrainedCritics
from .deploy.playback import play_back, play_function
from .deploy.trained import TrainedPolicy
from .envs.given import flags_for
from .envs.make import describe
from .envs.recipe import recipe_of
from .envs.task import Task
from .errors import UserError
from .ipc.stop import Stop
from .log import afresh, hushed, warn
from .realtime.loop import DistantTrainer, RealtimeLoop, RealtimeSupervisor
from .records.demonstrations import Demonstrations
from .records.policy_file import load_weights
from .records.request import resolve, with_config
from .sac import SAC
from .scale.actor_count import settle_actors
from .scale.apex import ApexLoop
from .scale.cluster import connected
from .scale.hogwild import HogwildLoop
from .train import checks
from .train.builders import Builders
from .train.isolation import Isolation, seeded_globally
from .train.launch import run_to_end
from .train.machine import check_machine, pick_threads, using_threads
from .train.opening import check_envs_of_workers, open_first_envs, open_training_envs
from .train.supervisor import Supervisor, TrainingLoop
from .train.warm_start import start_from

Callback = Callable[[dict[str, float]], object]


def with_preset(
    builders: Builders, settings: Settings, task: Task, fixed: Collection[str] = ()
) -> Settings:
    """Sizes the preset to the task, without the flags that a user's parts leave no room for."""
    whole = settled = presets.with_preset(settings, task, fixed)
    if settings.settled or not (settings.preset and settings.has_own_parts):
        return whole
    for _ in range(2):  # the first trial may end early, at a flag that a part cannot take
        with seeded_globally(settings.seed):
            own = replaced_whole(settled, partial(builders.build_learner, settled, task))
        ruled_out = {flag for name in own for flag in presets.NEED_OWN.get(name, ())}
        settled = presets.with_preset(settings, task, {*fixed, *ruled_out})
    if lost := [name for name in whole.changed() if name not in settled.changed()]:
        names = ", ".join(sorted(own & presets.NEED_OWN.keys()))
        warn(f"--preset {settings.preset} goes without --{' --'.join(lost)}, for your {names}.")
    return settled


def build_supervisor(
    builders: Builders, stack: ExitStack, typed: Flags, stop: Stop, modes: ExitStack | None = None
) -> Supervisor:
    """Returns a whole run, ready to start. `stack` closes its envs and processes.

    It also gives back the process-wide settings, such as threads, unless `modes` is to do that.
    """
    modes = modes or stack
    isolation = modes.enter_context(Isolation(stop))
    modes.enter_context(hushed(bool(typed.get("quiet"))))
    request = resolve(typed)  # a stored `quiet` must not hide which modules that run imports
    modes.enter_context(hushed(request.settings.quiet))
    assigned = patched(vars(builders))
    checks.check_patches(request.settings, assigned)
    settings = replace(request.settings, patched=assigned)

    evaluation_env, simulator, settings = open_first_envs(stack, settings, request.stored_task)
    task = evaluation_env.task
    settings = with_preset(builders, settings, task, request.fixed)
    check_machine(settings, task)
    checks.check_task(settings, task, request.stored_task)
    checks.check_images(settings, task, builders.networks.ImageEncoder)

    modes.enter_context(using_threads(pick_threads(settings)))
    modes.enter_context(seeded_globally(settings.seed))
    if settings.device.startswith("cuda"):  # the fastest convolutions add up in any order
        modes.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True))
    learner = builders.build_learner(settings, task, 0)
    checks.check_encoder(task, learner.encoder)
    if settings.has_own_parts:
        checks.check_shapes(learner, task)
    if request.starts_from_policy and request.policy:
        start_from(request.policy, settings, learner, task)

    loop: TrainingLoop
    if settings.realtime:
        loop = _open_realtime(builders, stack, settings, learner, simulator or evaluation_env)
    elif simulator is None:
        loop, settings = _open_loop(builders, stack, settings, learner, evaluation_env)
    else:
        loop = builders.build_sync_loop(settings, [simulator], learner, 0)
    evaluator = builders.build_evaluator(settings, evaluation_env, learner.whole_actor)
    kind = RealtimeSupervisor if settings.realtime else Supervisor
    supervisor = kind(settings, loop, learner, evaluator, stop)
    sampling = replace(settings, eval_sampled=True)
    supervisor.examiner.sampling_evaluator = partial(
        builders.build_evaluator, sampling, evaluation_env, learner.whole_actor
    )
    isolation.wind_up = supervisor.wind_up
    supervisor.for_the_caller = isolation.for_the_caller
    return supervisor


def _open_realtime(
    builders: Builders, stack: ExitStack, settings: Settings, learner: SAC, env: Group
) -> RealtimeLoop:
    rollout = builders.build_rollout(settings, [env], learner.whole_actor, 0)
    trainer = DistantTrainer(settings, env.task, learner, builders)
    loop = stack.enter_context(closing(RealtimeLoop(rollout, trainer, settings)))
    loop.get_ready()
    return loop


def _open_loop(
    builders: Builders, stack: ExitStack, settings: Settings, learner: SAC, evaluation_env: Group
) -> tuple[TrainingLoop, Settings]:
    """Also returns the settings, since `--actors auto` becomes a number here."""
    if not settings.hogwild and not settings.actors:
        groups = open_training_envs(stack, settings, evaluation_env)
        return builders.build_sync_loop(settings, groups, learner, 0), settings
    check_envs_of_workers(stack, settings, evaluation_env)
    if settings.hogwild:
        if settings.demos:
            Demonstrations(settings.demos, evaluation_env.task)  # refused before the workers start
        return stack.enter_context(closing(HogwildLoop(settings, learner, builders))), settings
    ray = stack.enter_context(connected(settings.ray_address))
    settings = settle_actors(ray, settings, evaluation_env, builders)
    trainer = builders.build_trainer(settings, evaluation_env.task, learner, 0)
    return stack.enter_context(closing(ApexLoop(ray, settings, trainer, builders))), settings


def _train(builders: Builders, typed: Flags, stop: Stop, callback: Callback | None = None) -> Path:
    with ExitStack() as stack:
        supervisor = build_supervisor(builders, stack, typed, stop)
        if callback is not None and not (callable(callback) and supervisor.settings.eval_runs):
            raise UserError("callback must be a function, and needs eval_runs of 1 or more.")
        supervisor.callback = callback
        return run_to_end(stack, supervisor)


def _play(builders: Builders, typed: Flags) -> list[float]:
    with hushed(bool(typed.get("quiet"))):
        request = resolve(typed)
        with hushed(request.settings.quiet):
            return play_back(builders, request, may_lack_env="env" not in typed)


def _typed(env: object, options: dict[str, Any]) -> Flags:
    """Turns the keywords of a call from Python into flags."""
    if env is None:
        return parse_mapping(options)
    if isinstance(env, str):
        return parse_mapping(options | {"env": env})
    return flags_for(env, parse_mapping(options))


def train(
    builders: Builders, env: object, callback: Callback | None, options: dict[str, Any]
) -> Path:
    with afresh(), Stop() as stop:
        folder = _train(builders, _typed(env, options), stop, callback)
    if stop.signal:
        raise KeyboardInterrupt
    return folder


def evaluate(builders: Builders, env: object, options: dict[str, Any]) -> list[float]:
    with afresh():
        return _play(builders, _typed(env, options))


def evaluate_function(
    function: Callable[[Any], Any], env: object, options: dict[str, Any]
) -> list[float]:
    typed = _typed(env, options)
    if not typed.keys() & {"env", "config", "remote"}:
        raise UserError("A function needs an env to be evaluated on. Give env=, or config=RUN.")
    if "export" in typed:
        raise UserError("Only a trained policy can be exported. Leave export out.")
    if isinstance(function, type):
        function = function()
    if "config" in typed:  # it gets the env's own observations, and not what a policy needed
        typed = {"action_history": 0, "frame_stack": 1} | typed
    files = {name: typed.pop(name) for name in ("plot", "video", "record") if name in typed}
    with afresh(), hushed(bool(typed.get("quiet"))):
        return play_function(function, replace(resolve(typed).settings, **files))


def load_policy(builders: Builders, path: str | Path) -> TrainedPolicy:
    with afresh(), hushed(True):
        request = resolve({"saved_model": str(path)})
    assert request.policy is not None
    settings = request.settings
    task = request.stored_task or describe(recipe_of(settings))  # bare weights know no bounds
    task = task.public()
    with seeded_globally(settings.seed):
        actor = builders.build_learner(settings, task, 0).whole_actor
    load_weights(actor, request.policy, task)
    return TrainedPolicy(actor, task, compiles=settings.taped)


def load_critics(builders: Builders, path: str | Path) -> TrainedCritics:
    with afresh(), hushed(True):
        request = resolve({"saved_model": str(path)})
    saved = request.policy
    settings = request.settings
    assert saved is not None
    task = saved.task or describe(recipe_of(settings))
    with seeded_globally(settings.seed):
        return TrainedCritics(builders.build_learner(settings, task, 0), saved, settings, task)


def main(builders: Builders, words: Sequence[str]) -> int:
    def command() -> int:
        if wants_help(words):
            print(help_text(), end="")
            return 0
        typed = parse_command_line(words)
        with hushed(True):
            plays = with_config(typed).get("saved_model")
        if plays:
            _play(builders, typed)
            return 0
        with Stop() as stop:
            _train(builders, typed, stop)
        return 128 + stop.signal if stop.signal else 0

    return exit_status(command)
