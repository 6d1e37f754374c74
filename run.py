"""Soft Actor-Critic and its extensions: flags -> parts -> runner.

    python run.py -env Pendulum-v0 -per 1 -ere 1

This is the only place where agents/, buffers/ and networks/ meet. To add a buffer, a trunk or a
critic, write its file and choose it in the `build_` function below.
"""

import os
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

# In a checkout the three folders are top-level packages; installed, they are inside `sackit`.
if TYPE_CHECKING or not __package__:
    from agents.config import flags, request
else:
    from .agents.config import flags, request

if __name__ == "__main__":
    request.answer_early(sys.argv[1:])

# Torch's threads spin while they wait. A short spin lets other processes have the cores.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")

import numpy as np
import torch
from torch import nn

if TYPE_CHECKING or not __package__:
    import buffers
    import networks
    from agents import api
else:
    from . import buffers, networks
    from .agents import api


def generator(settings: api.Settings, purpose: str, *indices: int) -> torch.Generator:
    device = "cpu" if purpose == "weights" else settings.device
    return torch.Generator(device).manual_seed(api.derive_seed(settings.seed, purpose, *indices))


def rng(settings: api.Settings, purpose: str, *indices: int) -> np.random.Generator:
    return np.random.default_rng(api.derive_seed(settings.seed, purpose, *indices))


def build_actor(settings: api.Settings, task: api.Task) -> nn.Module:
    weights, width = generator(settings, "weights", 0), settings.layer_size
    trunk_class = networks.D2RL if settings.d2rl else networks.MLP
    trunk = trunk_class(task.observation_size, width, None, weights)
    actor_class = networks.CategoricalActor if task.choices else networks.GaussianActor
    actor = actor_class(trunk, width, task.choices or task.action_size, weights)
    if settings.normalize:
        return networks.Normalized(networks.Normalizer(task.observation_size), actor)
    return actor


def build_critic(settings: api.Settings, task: api.Task) -> nn.Module:
    weights, width = generator(settings, "weights", 1), settings.layer_size
    inputs = task.observation_size + (0 if task.choices else task.action_size)
    trunk_class = networks.D2RL if settings.d2rl else networks.MLP
    critic_class = networks.IQNCritic if settings.distributional else networks.ScalarCritic
    trunk = trunk_class(inputs, width, 2, weights)
    return critic_class(trunk, width, task.choices, weights)


def build_returns(settings: api.Settings) -> api.Returns:
    if not settings.distributional:
        return api.ExpectedReturn()
    options = settings.quantiles, settings.kappa, settings.device
    returns = api.QuantileReturn(*options)
    if settings.truncate is not None:
        returns = api.TruncatedReturn(settings.truncate, *options)
    return api.RiskAverse(returns, settings.cvar) if settings.cvar < 1 else returns


def build_learner(settings: api.Settings, task: api.Task, index: int = 0) -> api.SAC:
    """`index` tells apart the processes of one run, here and below."""
    optimizer: Any = api.FusedAdam if settings.taped else torch.optim.Adam
    if settings.alpha is not None:
        temperature = api.Temperature(settings.alpha, device=settings.device, optimizer=optimizer)
    else:
        target = settings.entropy_target(task.action_size, task.choices)
        initial = settings.initial_alpha
        temperature = api.Temperature(initial, target, settings.lr_a, optimizer, settings.device)
    actor, critic, bonus = build_actor(settings, task), build_critic(settings, task), None
    preparations: list[Callable[[api.Batch], api.Batch]] = []
    if isinstance(actor, networks.Normalized):
        critic = networks.Normalized(actor.normalizer, critic)
        preparations.append(actor.normalizer.observe)
    if settings.reward_scale:
        preparations.append(api.RewardScale(settings.reward_scale).to(settings.device))
    if settings.munchausen:
        bonus = api.Munchausen(settings.munchausen_scale, settings.munchausen_floor)
    learner_class = api.DiscreteSAC if task.choices else api.SAC
    return learner_class(
        actor.to(settings.device),
        critic.to(settings.device),
        temperature,
        returns=build_returns(settings),
        bonus=bonus,
        preparations=preparations,
        actor_lr=settings.lr_a,
        critic_lr=settings.lr_c,
        weight_decay=settings.weight_decay,
        target_rate=settings.tau,
        optimizer=optimizer,
        generator=generator(settings, "learning", index),
    )


def build_replay(settings: api.Settings, task: api.Task, index: int = 0) -> api.Replay:
    sizes = settings.replay_memory, task.observation_size, task.action_size
    sampling = rng(settings, "sampling", index)
    replay: buffers.UniformReplay
    if settings.per:
        replay = buffers.PrioritizedReplay(*sizes, sampling, settings.per_alpha, settings.per_beta)
    else:
        replay = buffers.UniformReplay(*sizes, sampling)
    if settings.ere:
        return buffers.RecentReplay(replay, settings.ere_eta, settings.ere_min, settings.ere_cycle)
    return replay


def on_arrays(
    settings: api.Settings, function: Callable[..., Any], owner: object, threads: int = 1
) -> Callable[..., Any]:
    """This is all that --tuned changes, besides the optimiser."""
    if settings.taped:
        return api.Tape(function, owner, threads)
    return api.Eager(function, settings.device)


def build_trainer(
    settings: api.Settings, task: api.Task, learner: api.SAC, index: int = 0
) -> api.Trainer:
    def update(with_actor: bool, *rows: torch.Tensor) -> object:
        return learner.update(api.Batch(*rows), with_actor)

    whole, critics_only = (
        on_arrays(settings, partial(update, with_actor), learner, api.pick_threads(settings))
        for with_actor in (True, False)
    )
    cycle = [whole] + [critics_only] * (settings.actor_every - 1)
    replay = build_replay(settings, task, index)
    return api.Trainer(learner, cycle, replay, settings.batch, settings.updates)


def build_rollout(
    settings: api.Settings, groups: list[api.Group], actor: nn.Module, index: int = 0
) -> api.Rollout:
    collector = api.Collector(groups, settings.seed, index * settings.worker)
    windows = [buffers.NStep(settings.n_step, settings.gamma) for _ in range(collector.count)]
    noise = generator(settings, "acting", index)
    act = on_arrays(settings, torch.no_grad()(lambda seen: actor(seen).sample(noise)[0]), actor)
    held = api.HeldNoise(settings.noise_hold) if settings.noise_hold > 1 else None
    return api.Rollout(collector, windows, act, noise, rng(settings, "random actions", index), held)


def build_evaluator(settings: api.Settings, group: api.Group, actor: nn.Module) -> api.Evaluator:
    act = on_arrays(settings, torch.no_grad()(lambda seen: actor(seen).mode()), actor)
    return api.Evaluator(group, act, settings.seed, settings.eval_runs, settings.eval_max_steps)


def build_sync_loop(
    settings: api.Settings, groups: list[api.Group], learner: api.SAC, index: int = 0
) -> api.SyncLoop:
    rollout = build_rollout(settings, groups, learner.actor, index)
    trainer = build_trainer(settings, groups[0].task, learner, index)
    return api.SyncLoop(rollout, trainer, settings.learning_starts)


def build_supervisor(stack: ExitStack, given: dict[str, Any], stop: api.Stop) -> api.Supervisor:
    """A whole run, ready to start. `stack` closes its envs and processes."""
    chosen = request.with_config(given)
    settings = request.settings_from(chosen)
    request.announce_import(settings, given)
    evaluation_env, settings = api.open_evaluation_env(stack, settings)
    task = evaluation_env.task
    settings = api.with_preset(settings, chosen, task.observation_size, task.action_size)
    api.check_machine(settings, task.observation_size, task.action_size)
    stack.enter_context(api.using_threads(api.pick_threads(settings)))
    learner = build_learner(settings, task)
    parts = api.importable_name(__name__)  # other processes build theirs with this file too
    loop: api.Loop
    if settings.hogwild:
        loop = stack.enter_context(closing(api.HogwildLoop(settings, learner, parts)))
    elif settings.actors:
        ray = stack.enter_context(api.connected(settings.ray_address, parts))
        settings = api.settle_actors(ray, settings, evaluation_env, parts)
        trainer = build_trainer(settings, task, learner)
        loop = stack.enter_context(closing(api.ApexLoop(ray, settings, trainer, parts)))
    else:
        groups = api.open_training_envs(stack, settings, evaluation_env)
        loop = build_sync_loop(settings, groups, learner)
    evaluator = build_evaluator(settings, evaluation_env, learner.actor)
    return api.Supervisor(settings, loop, learner, evaluator, stop)


def _train(given: dict[str, Any], stop: api.Stop) -> Path:
    with ExitStack() as stack:
        return api.run_to_end(stack, build_supervisor(stack, given, stop))


def _play(given: dict[str, Any]) -> None:
    settings = request.settings_from(given)
    saved = api.read_policy(str(settings.saved_model), settings.runs_dir)
    with ExitStack() as stack, api.using_threads(1):
        group, settings = api.open_playback(stack, saved, given)
        actor = build_actor(settings, group.task)
        api.load_weights(actor, saved, group.task)
        api.play(settings, build_evaluator(settings, group, actor), actor)


def train(**options: Any) -> Path:
    """Trains with flags given as keywords, and returns the run's folder."""
    with api.Stop() as stop:
        folder = _train(flags.parse_mapping(options), stop)
    if stop.signal:
        raise KeyboardInterrupt
    return folder


def load_policy(path: str | Path) -> api.TrainedPolicy:
    """From a run folder or a policy file. It needs no env, and imports none."""
    saved = api.read_policy(path)
    task = saved.task
    if task is None:  # the original's files leave the bounds to the env
        env, task = api.make_env(api.original_env(saved.path), {})
        env.close()
    actor = build_actor(api.Settings(**saved.flags), task)
    api.load_weights(actor, saved, task)
    return api.TrainedPolicy(actor, task)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    words = sys.argv[1:] if argv is None else argv

    def command() -> int:
        if flags.wants_help(words):
            print(flags.help_text(), end="")
            return 0
        given = flags.parse_command_line(words)
        if request.with_config(given).get("saved_model"):
            _play(request.with_config(given))
            return 0
        with api.Stop() as stop:
            _train(given, stop)
        return 128 + stop.signal if stop.signal else 0

    return request.exit_status(command)


if __name__ == "__main__":
    sys.exit(main())
