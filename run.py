"""Soft Actor-Critic and its extensions: flags -> parts -> runner.

    python run.py -env Pendulum-v0 -per 1 -ere 1

This is the only place where agents/, buffers/ and networks/ meet. To try a part of your own, write
its `build_` function in a file, and name that with --parts. To build it in, choose it below.
"""

import gc
import math
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

# In a checkout the three folders are top-level packages; installed, they are inside `sackit`.
if TYPE_CHECKING or not __package__:
    from agents.command import answer_early
else:
    from .agents.command import answer_early

if __name__ == "__main__":
    answer_early(sys.argv[1:])
    gc.disable()  # importing torch makes a million objects, and none is garbage

# Torch's threads spin while they wait. A short spin lets other processes have the cores.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")

import numpy as np
import torch
from torch import nn
from torch.optim.lr_scheduler import LRScheduler

if TYPE_CHECKING or not __package__:
    import buffers
    import networks
    from agents import agent, api, session
    from buffers import on_device
else:
    from . import buffers, networks
    from .agents import agent, api, session
    from .buffers import on_device

if __name__ == "__main__":
    gc.freeze()
    gc.enable()

BUILDERS: Any = sys.modules[__name__]  # this module, with whatever a program has assigned to it


def generator(settings: api.Settings, purpose: str, *indices: int) -> torch.Generator:
    device = "cpu" if purpose == "weights" else settings.device
    return torch.Generator(device).manual_seed(api.derive_seed(settings.seed, purpose, *indices))


def rng(settings: api.Settings, purpose: str, *indices: int) -> np.random.Generator:
    return np.random.default_rng(api.derive_seed(settings.seed, purpose, *indices))


@api.replaceable
def build_trunk(
    settings: api.Settings, inputs: int, members: int | None, weights: torch.Generator
) -> nn.Module:
    trunk_class = networks.D2RL if settings.d2rl else networks.MLP
    return trunk_class(inputs, settings.layer_size, members, weights)


@api.replaceable
def build_encoder(settings: api.Settings, task: api.Task) -> nn.Module | None:
    """Returns a network from `(vector, *images)` to features, for actor and critics to share."""
    if not task.images:
        return None
    return networks.ImageEncoder(task.pictures, settings.encoder, settings.shift)


@api.replaceable
def build_actor(settings: api.Settings, task: api.Task) -> nn.Module:
    weights = generator(settings, "weights", 0)
    trunk = build_trunk(settings, task.observation_size, None, weights)
    if task.choices:
        return networks.CategoricalActor(trunk, settings.width, task.choices, weights)
    if task.is_mixed:
        return networks.MixedActor(trunk, settings.width, task.continuous, task.factors, weights)
    if task.factors:
        return networks.FactoredActor(trunk, settings.width, task.factors, weights)
    return networks.GaussianActor(trunk, settings.width, task.action_size, weights)


@api.replaceable
def build_critic(settings: api.Settings, task: api.Task) -> nn.Module:
    weights = generator(settings, "weights", 1)
    inputs = task.observation_size if task.choices else task.observation_size + task.action_size
    if settings.critic_size:
        settings = replace(settings, layer_size=settings.critic_size)
    trunk = build_trunk(settings, inputs, settings.critics, weights)
    if settings.batch_norm:
        trunk = networks.with_batch_norm(trunk, inputs)
    if settings.rms_norm:
        trunk = networks.with_rms_norm(trunk)
    if settings.bins:
        return networks.HistogramCritic(
            trunk, settings.width, settings.bins, task.choices, weights, settings.critics
        )
    critic_class = networks.IQNCritic if settings.distributional else networks.ScalarCritic
    return critic_class(trunk, settings.width, task.choices, weights, settings.critics)


@api.replaceable
def build_returns(settings: api.Settings) -> api.Returns:
    if settings.bins:
        kind = api.WideningBins if settings.follows_values else api.EvenBins
        bins = kind(settings.bins, settings.device)
        if settings.pessimism == "auto":
            return api.WaryReturn(bins)
        return api.HistogramReturn(bins, float(settings.pessimism))
    if not settings.distributional:
        return api.HuberReturn() if settings.lap else api.ExpectedReturn()
    if settings.truncate is None:
        returns = api.QuantileReturn(settings.quantiles, settings.kappa, settings.device)
    else:
        returns = api.TruncatedReturn(
            settings.truncate, settings.quantiles, settings.kappa, settings.device
        )
    return api.RiskAverse(returns, settings.cvar) if settings.cvar < 1 else returns


@api.replaceable
def build_valuation(settings: api.Settings, task: api.Task) -> api.Valuation:
    """Returns the part by which the learner values this task's kind of action."""
    valuation: Any
    if task.choices:
        valuation = api.EveryAction()
    elif task.is_mixed:
        valuation = api.MixedDraws()
    elif task.factors:
        valuation = api.ComparedDraws()
    else:
        valuation = api.SampledActions()
    if settings.batch_norm and not task.choices:
        valuation = api.JointBatches(valuation)
    if settings.follows_values:
        valuation = api.RelativeValues(valuation)
    if settings.ceiling:
        valuation = api.Ceiling(valuation, settings.device)
    return valuation


@api.replaceable
def build_bonus(settings: api.Settings, task: api.Task) -> api.Bonus | None:
    if not settings.munchausen:
        return None
    return api.Munchausen(settings.munchausen_scale, settings.munchausen_floor)


@api.replaceable
def build_preparations(settings: api.Settings, task: api.Task) -> list[api.Preparation]:
    """Returns the parts that see each batch first, and may change it."""
    if settings.follows_values:
        return [api.ValueScale()]
    if settings.return_scale:
        return [api.ReturnScale()]
    if settings.reward_scale:
        return [api.RewardScale(settings.reward_scale)]
    return []


@api.replaceable
def build_losses(settings: api.Settings, task: api.Task) -> list[Any]:
    """Returns further terms of the losses. Each has an `actor_loss` or a `critic_loss` method."""
    return []


@api.replaceable
def build_optimizer(
    settings: api.Settings, parameters: Iterable[torch.Tensor], lr: float, weight_decay: float = 0.0
) -> torch.optim.Optimizer:
    """Returns the optimiser of the actor, or that of the critics together with the encoder."""
    kind = api.FusedAdam if settings.taped else torch.optim.Adam
    return kind(parameters, lr=lr, weight_decay=weight_decay)


def temperature_of(settings: api.Settings, task: api.Task) -> api.Temperature:
    optimizer: api.MakeOptimizer = api.FusedAdam if settings.taped else torch.optim.Adam
    if settings.alpha is not None:
        return api.Temperature(settings.alpha, device=settings.device, optimizer=optimizer)
    target: Any = settings.entropy_target(task.action_size, task.combinations)
    if task.is_mixed:
        discrete = api.MIXED_SHARE * math.log(task.combinations or 1)
        target = [settings.entropy_target(task.continuous, None), discrete]
        target = torch.tensor(target, device=settings.device)
    return api.Temperature(
        settings.initial_alpha,
        target,
        settings.lr_a,
        optimizer,
        settings.device,
        settings.min_alpha,
        settings.max_alpha,
    )


@dataclass
class Parts:
    """The learner's parts so far. Each step below adds to them, or wraps what is there."""

    preparations: list[Any]
    statistics: list[Any] = field(default_factory=list)
    losses: list[Any] = field(default_factory=list)
    encoder: Any = None
    actor: Any = None
    critic: Any = None


def add_encoder(parts: Parts, settings: api.Settings, task: api.Task) -> None:
    """Adds the network from stored observations to features, with the memory if there is one."""
    network = build_encoder(settings, task)
    if settings.recurrent and not task.images and network is None:
        network = nn.Identity()
    if network is None:
        return
    public_size = task.vector_size - task.privileged
    parts.encoder = networks.Encoder(
        network, public_size, task.images, settings.normalize, task.mask, task.privileged
    )
    if settings.normalize and public_size:
        parts.statistics.append(parts.encoder.normalizer)
    if settings.recurrent:
        learned = buffers.learned_steps(settings.sequence, settings.batch)
        weights = generator(settings, "weights", 2)
        parts.encoder = networks.Memory(
            parts.encoder,
            settings.recurrent,
            task.action_size,
            task.choices,
            learned,
            settings.n_step,
            weights,
        )


def actor_inputs(parts: Parts, task: api.Task) -> int:
    if parts.encoder is None:
        return task.observation_size - task.privileged
    return parts.encoder.features


def add_networks(parts: Parts, settings: api.Settings, task: api.Task) -> None:
    inputs = actor_inputs(parts, task)
    parts.actor = build_actor(settings, replace(task, observation_size=inputs))
    for_critics = replace(task, observation_size=inputs + task.privileged)
    parts.critic = build_critic(settings, for_critics)
    parts.losses += build_losses(settings, for_critics)


def add_prediction(parts: Parts, settings: api.Settings, task: api.Task) -> None:
    if settings.has_own_parts:
        api.check_trunk(networks.owner_of_trunk(parts.critic))
    outputs = actor_inputs(parts, task) + task.privileged
    weights = generator(settings, "weights", 4)
    model = networks.Dense(settings.critic_width, outputs, settings.critics, weights)
    parts.critic = networks.Predicting(parts.critic, model, settings.predict)
    parts.losses.append(parts.critic)


def add_normalizer(parts: Parts, task: api.Task) -> None:
    if parts.encoder is None:  # or else that has one in front of it
        normalizer = networks.Normalizer(actor_inputs(parts, task))
        parts.actor = networks.Normalized(normalizer, parts.actor)
        parts.critic = networks.Normalized(normalizer, parts.critic)
        parts.statistics.append(normalizer)


def add_privileged_critics(parts: Parts, settings: api.Settings, task: api.Task) -> None:
    stored = slice(task.vector_size - task.privileged, task.vector_size)
    if parts.encoder is None:
        parts.critic = networks.Privileged(parts.critic, stored)
    else:
        weights = generator(settings, "weights", 3)
        parts.critic = networks.Estimating(parts.critic, stored, parts.encoder.features, weights)
        parts.losses.append(parts.critic)
    parts.statistics.append(parts.critic)


def add_mask(
    parts: Parts, settings: api.Settings, task: api.Task, temperature: api.Temperature
) -> None:
    assert task.mask is not None
    start, end = task.mask
    if settings.alpha is None and (settings.target_entropy is None or task.is_mixed):
        share = api.MIXED_SHARE if task.is_mixed else api.ENTROPY_SHARE
        parts.preparations.append(api.LegalEntropy(temperature, task.mask, task.options, share))
    if parts.encoder is not None:  # its features end with the mask
        start = parts.encoder.features - (end - start)
        end = parts.encoder.features
    parts.actor = networks.Masked(parts.actor, (start, end))


def learner_parts(settings: api.Settings, task: api.Task, temperature: api.Temperature) -> Parts:
    parts = Parts(list(build_preparations(settings, task)))
    if task.images or settings.recurrent or settings.has_own_parts:
        add_encoder(parts, settings, task)
    add_networks(parts, settings, task)
    if settings.predict:
        add_prediction(parts, settings, task)
    if settings.smooth:
        parts.losses.append(api.Smoothness(settings.smooth, task.continuous))
    if settings.normalize:
        add_normalizer(parts, task)
    if task.privileged:
        add_privileged_critics(parts, settings, task)
    if task.mask:
        add_mask(parts, settings, task, temperature)
    if settings.privileged:  # also on an env that lacks them, since the weights' names depend on it
        parts.actor = networks.Public(parts.actor, actor_inputs(parts, task))
    if settings.batch_info or settings.recurrent:
        memory_columns = settings.memory_columns(task.action_size)
        parts.preparations.insert(0, api.InfoColumns(settings.info_columns, memory_columns))
    return parts


@api.replaceable
def build_learner(settings: api.Settings, task: api.Task, index: int = 0) -> api.SAC:
    """Assembles the learner. Here and below, `index` tells apart the processes of one run."""

    def optimizer(parameters: Any, lr: float, weight_decay: float = 0.0) -> torch.optim.Optimizer:
        return build_optimizer(settings, parameters, lr, weight_decay)

    temperature = temperature_of(settings, task)
    bonus = build_bonus(settings, task)
    parts = learner_parts(settings, task, temperature)
    if settings.device != "cpu":
        for part in (
            parts.actor,
            parts.critic,
            parts.encoder,
            bonus,
            *parts.preparations,
            *parts.losses,
        ):
            if isinstance(part, nn.Module):
                part.to(settings.device)
    return api.SAC(
        parts.actor,
        parts.critic,
        temperature,
        returns=build_returns(settings),
        valuation=build_valuation(settings, task),
        bonus=bonus,
        preparations=parts.preparations,
        statistics=parts.statistics,
        encoder=parts.encoder,
        losses=parts.losses,
        constraint=networks.to_unit_norm if settings.unit_norm or settings.rms_norm else None,
        actor_lr=settings.lr_a,
        critic_lr=settings.lr_c,
        weight_decay=settings.weight_decay,
        target_rate=settings.tau,
        optimizer=optimizer,
        generator=generator(settings, "learning", index),
    )


@api.replaceable
def build_replay(settings: api.Settings, task: api.Task, index: int = 0) -> api.Replay:
    sizes = settings.replay_memory, task.observation_size, task.action_size
    sampling = rng(settings, "sampling", index)
    replay: buffers.UniformReplay
    if settings.keeps_on_device and not task.images:
        replay = device_replay(settings, *sizes, sampling, settings.device)
    elif settings.per:
        replay = buffers.PrioritizedReplay(*sizes, sampling, settings.per_alpha, settings.per_beta)
    elif settings.lap:
        replay = buffers.LossAdjustedReplay(*sizes, sampling, settings.lap_alpha)
    else:
        replay = buffers.UniformReplay(*sizes, sampling)
    if settings.taped and isinstance(replay, buffers.PrioritizedReplay):
        replay.tree = api.native_sum_tree(settings.replay_memory) or replay.tree  # type: ignore[assignment]
    if settings.ere:
        return buffers.RecentReplay(
            replay, settings.ere_eta, settings.ere_min, settings.ere_cycle, settings.ere_rows
        )
    if settings.recency > 1:
        return buffers.RecencyReplay(replay, settings.recency)
    return replay


def device_replay(settings: api.Settings, *arguments: Any) -> buffers.UniformReplay:
    prioritized = partial(on_device.PrioritizedDeviceReplay, *arguments)
    if settings.per:
        return prioritized(alpha=settings.per_alpha, beta=settings.per_beta)
    if settings.lap:
        return prioritized(alpha=settings.lap_alpha, beta=None, floor=1)
    return on_device.DeviceReplay(*arguments)


def stored_size(task: api.Task) -> int:
    """Returns an observation's size in the buffer, where two numbers stand for each frame."""
    return task.vector_size + 2 * len(task.cuts[1:])


def whole_replay(settings: api.Settings, task: api.Task, index: int = 0) -> api.Replay:
    if settings.batch_info or settings.recurrent:  # their columns follow the action
        columns = len(settings.info_columns) + settings.memory_columns(task.action_size)
        task = replace(task, action_size=task.action_size + columns)
    if not task.images:
        return build_replay(settings, task, index)
    replay: Any = build_replay(settings, replace(task, observation_size=stored_size(task)), index)
    return buffers.ImageReplay(replay, settings.replay_memory, task.cuts)


def add_demonstrations(
    trainer: api.Trainer, settings: api.Settings, task: api.Task, index: int = 0
) -> None:
    steps = api.Demonstrations(str(settings.demos), task)
    window = buffers.NStep(settings.n_step, settings.gamma)
    rows = api.Experience.of(row for step in steps for row in window.push(*step))
    if index == 0:  # Hogwild's workers share their statistics
        trainer.show(rows)
    drawing = rng(settings, "demonstrations", index)
    shown: Any = buffers.UniformReplay(len(rows), stored_size(task), task.action_size, drawing)
    if task.images:
        shown = buffers.ImageReplay(shown, len(rows), task.cuts)
    shown.extend(*rows.columns)
    trainer.replay = buffers.WithDemonstrations(trainer.replay, shown, settings.demo_share, drawing)
    trainer.demonstrations = steps.digest


def add_sequences(trainer: api.Trainer, settings: api.Settings) -> None:
    """For a memory, each transition that is drawn brings the steps that led to it."""
    api.check_gathers(trainer.replay)
    links = trainer.observers["links"] = buffers.Links(settings.replay_memory)
    learned = buffers.learned_steps(settings.sequence, settings.batch)
    trainer.replay = buffers.WindowReplay(trainer.replay, links, learned, settings.n_step)


@api.replaceable
def build_window(settings: api.Settings, task: api.Task) -> Any:
    """Returns the n-step window that turns one env's steps into transitions."""
    window = buffers.NStep(settings.n_step, settings.gamma)
    return buffers.HindsightWindow(window, *task.goals) if settings.her else window


def build_windows(settings: api.Settings, task: api.Task, count: int) -> Any:
    """Returns a window for each env, or for plain n-step returns one that takes all at once."""
    window = build_window(settings, task)
    if type(window) is buffers.NStep:
        return buffers.VectorNStep(window.steps, window.gamma, count)
    return [window, *(build_window(settings, task) for _ in range(count - 1))]


@api.replaceable
def build_observers(settings: api.Settings, learner: api.SAC) -> list[api.Statistic]:
    """Returns what is shown the stored transitions, besides `learner.statistics`."""
    return []


@api.replaceable
def build_schedulers(settings: api.Settings, learner: api.SAC) -> list[LRScheduler]:
    """Returns torch's schedulers for `learner.optimizers`. Each steps after every update."""
    return []


@api.replaceable
def build_hooks(settings: api.Settings, learner: api.SAC) -> list[api.Hook]:
    """Returns functions to call after every update, with the learner and the count of updates."""
    return []


def on_arrays(
    settings: api.Settings,
    function: Callable[..., Any],
    owner: object,
    threads: int = 1,
    reads: bool = True,
) -> Callable[..., Any]:
    """Turns a function of tensors into one of arrays, which is compiled unless --tuned is 0.

    `owner` holds what the function reads. Unless the caller `reads` them, results stay on a GPU.
    """
    if not settings.taped:
        return api.Eager(function, settings.device, reads)
    return api.Tape(function, owner, threads, bf16=settings.precision == "bf16")


def updates_of(settings: api.Settings, learner: api.SAC, reads: bool) -> list[Callable[..., Any]]:
    """Returns the cycle of updates: one with the actor, and then any without it."""

    def update(with_actor: bool, *rows: torch.Tensor) -> object:
        return learner.update(api.Batch(*rows), with_actor)

    threads = api.pick_threads(settings)
    whole = on_arrays(settings, partial(update, True), learner, threads, reads)
    critics_only = on_arrays(settings, partial(update, False), learner, threads, reads)
    return [whole] + [critics_only] * (settings.actor_every - 1)


@api.replaceable
def build_trainer(
    settings: api.Settings, task: api.Task, learner: api.SAC, index: int = 0
) -> api.Trainer:
    reads = not settings.keeps_on_device or bool(task.images and settings.prioritized)
    if settings.taped:
        api.make_optimizers_recordable(learner)
    decay = None
    if settings.lr_decay < 1:
        decay = api.LinearDecay(
            learner.optimizers, learner.temperature, settings.lr_decay, settings.decay_from
        )
    trainer = api.Trainer(
        learner,
        updates_of(settings, learner, reads),
        whole_replay(settings, task, index),
        settings.batch,
        settings.updates,
        decay,
        build_schedulers(settings, learner),
        build_observers(settings, learner),
        build_hooks(settings, learner),
    )
    if settings.demos:
        add_demonstrations(trainer, settings, task, index)
    if settings.recurrent:
        add_sequences(trainer, settings)
    if index == 0:
        trainer.observers["scale"] = api.ScaleHint(settings, task)
        trainer.observers["pace"] = api.PaceHint(settings, task)
        trainer.observers["trouble"] = api.TroubleHint(settings, task, trainer)
    if task.continuous:
        trainer.observers["apprentice"] = api.Apprenticeship(trainer, task.continuous)
    storing_affects_updates = settings.prioritized or learner.statistics or settings.has_own_parts
    trainer.stores_any_time = not storing_affects_updates
    trainer.reads_errors = reads
    return trainer


def actions_of(
    settings: api.Settings, actor: Any, choose: Callable[[Any], torch.Tensor], reads: bool = True
) -> Callable[..., Any]:
    """Returns a function from observations to the actions that `choose` takes from the policy."""
    # If `act` named `settings`, compiling would watch all that they lead to, such as an env.
    remembers = settings.recurrent

    def act(*inputs: torch.Tensor) -> Any:
        with api.acting(actor):
            if not remembers:
                return choose(actor(*inputs))
            policy, units = actor(*inputs)
            return choose(policy), units

    compiled = on_arrays(settings, act, actor, reads=reads)
    return api.Remembering(compiled, actor.memory.state_size) if remembers else compiled


@api.replaceable
def build_rollout(
    settings: api.Settings, groups: list[api.Group], actor: nn.Module, index: int = 0
) -> api.Rollout:
    collector = api.Collector(groups, settings.seed, index * settings.worker)
    windows = build_windows(settings, collector.task, collector.count)
    noise = generator(settings, "acting", index)
    needs_host = settings.batch_info or settings.episodes or not settings.keeps_on_device
    stays = not needs_host and api.stays_on(collector, settings.device)
    act = actions_of(settings, actor, lambda policy: policy.sample(noise)[0], reads=not stays)
    if stays:
        collector = api.DeviceCollector(collector)
        windows = on_device.DeviceNStep(settings.n_step, settings.gamma, collector.count)
    held = None
    if settings.longest_holds != (1, 1):
        held = api.HeldNoise(*settings.longest_holds)
    random = rng(settings, "random actions", index)
    return api.Rollout(collector, windows, act, noise, random, held, settings.info_columns)


@api.replaceable
def build_evaluator(settings: api.Settings, group: api.Group, actor: nn.Module) -> api.Evaluator:
    if not settings.eval_sampled:
        act = actions_of(settings, actor, lambda policy: policy.mode())
        return api.Evaluator(group, act, settings.seed, settings.eval_runs, settings.eval_max_steps)
    noise = generator(settings, "evaluation")
    act = actions_of(settings, actor, lambda policy: policy.sample(noise)[0])
    return api.Evaluator(
        group, act, settings.seed, settings.eval_runs, settings.eval_max_steps, noise
    )


@api.replaceable
def build_sync_loop(
    settings: api.Settings, groups: list[api.Group], learner: api.SAC, index: int = 0
) -> api.SyncLoop:
    rollout = build_rollout(settings, groups, learner.whole_actor, index)
    trainer = build_trainer(settings, groups[0].task, learner, index)
    random_start = not settings.init_from
    return api.SyncLoop(
        rollout, trainer, settings.learning_starts, random_start, settings.has_own_parts
    )


def with_preset(settings: api.Settings, task: api.Task) -> api.Settings:
    """Sizes the preset to the task. Flags that are not at their defaults win."""
    return session.with_preset(BUILDERS, settings, task)


def train(*, env: object = None, callback: session.Callback | None = None, **options: Any) -> Path:
    """Trains a policy, and returns the folder of the run.

    `env` is a Gymnasium id, an env, or a function that makes one. The other keywords are the flags
    that `-h` lists, as in `train(env="Pendulum-v1", preset="fast", frames=8000, per=True)`.
    `callback` is given each evaluation's row of progress.csv, together with the latest value of
    every logged scalar. It ends the run by returning True.
    """
    return session.train(BUILDERS, env, callback, options)


def evaluate(
    path: str | Path | Callable[[Any], Any], env: object = None, **options: Any
) -> list[float]:
    """Plays a run or a policy file as --saved_model does, and returns each episode's return.

    Other flags are keywords. In place of the path, any function from an observation to an action
    is played on the episodes that a policy with the same `seed` would get.
    """
    if callable(path):
        return session.evaluate_function(path, env, options)
    return session.evaluate(BUILDERS, env, options | {"saved_model": path})


def load_policy(path: str | Path) -> session.TrainedPolicy:
    """Loads the policy of a run folder or a policy file. Its `act(observation)` gives an action.

    This imports the modules of the run's --parts, but needs no env.
    """
    return session.load_policy(BUILDERS, path)


def load_critics(path: str | Path) -> session.TrainedCritics:
    """Loads a run's critics. Call them with observations and actions to get the Q values."""
    return session.load_critics(BUILDERS, path)


class Agent(agent.Agent):
    __doc__ = agent.Agent.__doc__
    builders = BUILDERS


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command line, and returns its exit status."""
    return session.main(BUILDERS, sys.argv[1:] if argv is None else argv)


if __name__ == "__main__":
    sys.exit(main())
