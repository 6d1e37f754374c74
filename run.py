"""Soft Actor-Critic and its extensions: flags -> parts -> runner.

    python run.py -env Pendulum-v0 -per 1 -ere 1

This is the only place where agents/, buffers/ and networks/ meet. To try a part of your own, write
its `build_` function in a file, and name that with --parts. To build it in, choose it below.
"""

import copy
import gc
import math
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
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
    from agents import api
    from buffers import on_device
else:
    from . import buffers, networks
    from .agents import api
    from .buffers import on_device

if __name__ == "__main__":
    gc.freeze()
    gc.enable()

Callback = Callable[[dict[str, float]], object]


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
    """A network from `(vector, *images)` to features, for the actor and the critics to share."""
    if not task.images:
        return None
    return networks.ImageEncoder(task.pictures, settings.encoder, settings.shift)


@api.replaceable
def build_actor(settings: api.Settings, task: api.Task) -> nn.Module:
    weights = generator(settings, "weights", 0)
    trunk = build_trunk(settings, task.observation_size, None, weights)
    actor: nn.Module
    if task.choices:
        actor = networks.CategoricalActor(trunk, settings.width, task.choices, weights)
    elif task.is_mixed:
        actor = networks.MixedActor(trunk, settings.width, task.continuous, task.factors, weights)
    elif task.factors:
        actor = networks.FactoredActor(trunk, settings.width, task.factors, weights)
    else:
        actor = networks.GaussianActor(trunk, settings.width, task.action_size, weights)
    if settings.normalize and not task.is_encoded:
        return networks.Normalized(networks.Normalizer(task.observation_size), actor)
    return actor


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
        sizes = settings.width, settings.bins, task.choices
        return networks.HistogramCritic(trunk, *sizes, weights, settings.critics)
    critic_class = networks.IQNCritic if settings.distributional else networks.ScalarCritic
    return critic_class(trunk, settings.width, task.choices, weights, settings.critics)


@api.replaceable
def build_returns(settings: api.Settings) -> api.Returns:
    if settings.pessimism == "auto":
        return api.WaryReturn(settings.bins or 0, settings.device)
    if settings.bins:
        return api.HistogramReturn(
            settings.bins, device=settings.device, pessimism=float(settings.pessimism)
        )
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
def build_valuation(settings: api.Settings, task: api.Task) -> Any:
    """How the learner values this kind of action."""
    if task.choices:
        return api.EveryAction()
    valuation = api.SampledActions()
    if task.factors:
        valuation = api.MixedDraws() if task.is_mixed else api.ComparedDraws()
    return api.JointBatches(valuation) if settings.batch_norm else valuation


@api.replaceable
def build_bonus(settings: api.Settings, task: api.Task) -> api.Bonus | None:
    if not settings.munchausen:
        return None
    return api.Munchausen(settings.munchausen_scale, settings.munchausen_floor)


@api.replaceable
def build_preparations(settings: api.Settings, task: api.Task) -> list[api.Preparation]:
    """What sees each batch first, and may change it."""
    if settings.return_scale:
        return [api.ReturnScale()]
    return [api.RewardScale(settings.reward_scale)] if settings.reward_scale else []


@api.replaceable
def build_losses(settings: api.Settings, task: api.Task) -> list[Any]:
    """Each has `actor_loss(learner, batch, policy)` or `critic_loss(learner, batch, values)`."""
    return []


def temperature_of(
    settings: api.Settings, task: api.Task, optimizer: api.MakeOptimizer
) -> api.Temperature:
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
    )


def whole_encoder(settings: api.Settings, task: api.Task, network: nn.Module) -> Any:
    """From replay's rows to features, with the memory if there is one."""
    sizes = task.vector_size - task.privileged, task.images, settings.normalize
    encoder = networks.Encoder(network, *sizes, task.mask, task.privileged)
    if not settings.recurrent:
        return encoder
    lane = buffers.learned_steps(settings.sequence, settings.batch), settings.n_step
    weights = generator(settings, "weights", 2)
    return networks.Memory(
        encoder, settings.recurrent, task.action_size, task.choices, *lane, weights
    )


@api.replaceable
def build_learner(settings: api.Settings, task: api.Task, index: int = 0) -> api.SAC:
    """`index` tells apart the processes of one run, here and below."""
    optimizer: api.MakeOptimizer = api.FusedAdam if settings.taped else torch.optim.Adam
    temperature = temperature_of(settings, task, optimizer)
    bonus = build_bonus(settings, task)
    preparations = build_preparations(settings, task)
    if task.mask and settings.alpha is None and (settings.target_entropy is None or task.is_mixed):
        share = api.MIXED_SHARE if task.is_mixed else api.ENTROPY_SHARE
        legal = api.LegalEntropy(temperature, task.mask, task.options, share)
        preparations = [*preparations, legal]
    encoder = build_encoder(settings, task)
    if settings.recurrent and not task.images and encoder is None:
        encoder = nn.Identity()
    if encoder is not None:
        encoder = whole_encoder(settings, task, encoder)
        preparations = [(encoder.encoder if settings.recurrent else encoder).observe, *preparations]
        task = task.encoded(encoder.features)
    public = task  # as the actor has it
    if task.privileged:
        size = task.observation_size - (task.privileged if encoder is None else 0)
        public, task = task.sized(size), task.sized(size + task.privileged)
    actor, critic = build_actor(settings, public), build_critic(settings, task)
    losses = build_losses(settings, task)
    if settings.predict:
        sizes = settings.critic_width, task.observation_size, settings.critics
        model = networks.Dense(*sizes, generator(settings, "weights", 4))
        critic = networks.Predicting(critic, model, settings.predict)
        losses = [*losses, critic]
    if settings.parts and settings.normalize and encoder is None:
        wrapped = isinstance(actor, networks.Normalized)
        normalizer = networks.Normalizer(public.observation_size)
        actor = actor if wrapped else networks.Normalized(normalizer, actor)
    if settings.normalize and encoder is None and isinstance(actor, networks.Normalized):
        critic = networks.Normalized(actor.normalizer, critic)
        preparations = [actor.normalizer.observe, *preparations]
    if task.privileged:
        stored = slice(task.vector_size - task.privileged, task.vector_size)
        if encoder is None:
            critic = networks.Privileged(critic, stored)
        else:
            critic = networks.Estimating(critic, stored, size, generator(settings, "weights", 3))
            losses = [*losses, critic]
        preparations = [critic.observe, *preparations]
    if settings.batch_info or settings.recurrent:
        columns = settings.info_columns, settings.memory_columns(task.action_size)
        preparations = [api.InfoColumns(*columns), *preparations]
    if task.mask:
        actor = networks.Masked(actor, task.mask)
    if settings.privileged:
        actor = networks.Public(actor, public.observation_size)
    if settings.device != "cpu":
        for part in (actor, critic, encoder, bonus, *preparations, *losses):
            if isinstance(part, nn.Module):
                part.to(settings.device)
    return api.SAC(
        actor,
        critic,
        temperature,
        returns=build_returns(settings),
        valuation=build_valuation(settings, task),
        bonus=bonus,
        losses=losses,
        preparations=preparations,
        encoder=encoder,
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
        shrinking = settings.ere_eta, settings.ere_min, settings.ere_cycle, settings.ere_rows
        return buffers.RecentReplay(replay, *shrinking)
    return replay


def device_replay(settings: api.Settings, *arguments: Any) -> buffers.UniformReplay:
    prioritized = partial(on_device.PrioritizedDeviceReplay, *arguments)
    if settings.per:
        return prioritized(alpha=settings.per_alpha, beta=settings.per_beta)
    if settings.lap:
        return prioritized(alpha=settings.lap_alpha, beta=None, floor=1)
    return on_device.DeviceReplay(*arguments)


def whole_replay(settings: api.Settings, task: api.Task, index: int = 0) -> api.Replay:
    """Images are kept beside the buffer, which holds numbers for them."""
    if settings.batch_info or settings.recurrent:
        task = copy.copy(task)
        task.action_size += len(settings.info_columns) + settings.memory_columns(task.action_size)
    if not task.images:
        return build_replay(settings, task, index)
    numbered = task.encoded(task.vector_size + 2 * len(task.cuts[1:]))
    replay: Any = build_replay(settings, numbered, index)
    return buffers.ImageReplay(replay, settings.replay_memory, task.cuts)


def with_demonstrations(
    settings: api.Settings,
    task: api.Task,
    replay: Any,
    steps: api.Demonstrations,
    index: int = 0,
    observers: Sequence[api.Observer] = (),
) -> api.Replay:
    window = buffers.NStep(settings.n_step, settings.gamma)
    rows = api.Experience.of(row for step in steps for row in window.push(*step))
    for observer in (observers or getattr(replay, "observers", ())) if index == 0 else ():
        observer.see(rows)
    drawing, size = (
        rng(settings, "demonstrations", index),
        task.vector_size + 2 * len(task.cuts[1:]),
    )
    shown: Any = buffers.UniformReplay(len(rows), size, task.action_size, drawing)
    shown = buffers.ImageReplay(shown, len(rows), task.cuts) if task.images else shown
    shown.extend(*rows.columns)
    return buffers.WithDemonstrations(replay, shown, settings.demo_share, drawing)


@api.replaceable
def build_window(settings: api.Settings, task: api.Task) -> Any:
    """What turns one env's steps into rows."""
    window = buffers.NStep(settings.n_step, settings.gamma)
    return buffers.HindsightWindow(window, *task.goals) if settings.her else window


def build_windows(settings: api.Settings, task: api.Task, count: int) -> Any:
    """Plain n-step windows become one, which takes all envs at once."""
    window = build_window(settings, task)
    if type(window) is buffers.NStep:
        return buffers.VectorNStep(window.steps, window.gamma, count)
    return [window, *(build_window(settings, task) for _ in range(count - 1))]


@api.replaceable
def build_observers(settings: api.Settings, learner: api.SAC) -> list[api.Observer]:
    """What is shown the rows as they are stored."""
    parts = api.learning_from_rows(learner.preparations) if settings.has_statistics else []
    apart = () if settings.shared_return else (api.ReturnScale,)
    return [api.EnvReturns(part) if type(part) in apart else api.Statistics(part) for part in parts]


@api.replaceable
def build_schedulers(settings: api.Settings, learner: api.SAC) -> list[LRScheduler]:
    """Of torch's own, for `learner.optimizers`. Each steps after every update."""
    return []


def on_arrays(
    settings: api.Settings,
    function: Callable[..., Any],
    owner: object,
    threads: int = 1,
    reads: bool = True,
) -> Callable[..., Any]:
    """This is all that --tuned changes, besides the optimiser and the sum tree."""
    if settings.taped:
        return api.Tape(function, owner, threads, bf16=settings.precision == "bf16")
    return api.Eager(function, settings.device, reads)


@api.replaceable
def build_trainer(
    settings: api.Settings, task: api.Task, learner: api.SAC, index: int = 0
) -> api.Trainer:
    def update(with_actor: bool, *rows: torch.Tensor) -> object:
        return learner.update(api.Batch(*rows), with_actor)

    reads = not settings.keeps_on_device or bool(task.images and settings.prioritized)
    whole, critics_only = (
        on_arrays(settings, partial(update, with_actor), learner, api.pick_threads(settings), reads)
        for with_actor in (True, False)
    )
    cycle = [whole] + [critics_only] * (settings.actor_every - 1)
    decay = (
        api.LinearDecay(learner.optimizers, settings.lr_decay) if settings.lr_decay < 1 else None
    )
    replay, schedulers = whole_replay(settings, task, index), build_schedulers(settings, learner)
    observers = build_observers(settings, learner)
    steps = api.Demonstrations(settings.demos, task) if settings.demos else None
    if steps is not None:
        replay = with_demonstrations(settings, task, replay, steps, index, observers)
    if settings.recurrent:
        links = buffers.Links(settings.replay_memory)
        learned = buffers.learned_steps(settings.sequence, settings.batch)
        api.check_gathers(replay)
        replay = buffers.WindowReplay(replay, links, learned, settings.n_step)
        observers = [*observers, links]  # type: ignore[list-item]
    trainer = api.Trainer(
        learner, cycle, replay, settings.batch, settings.updates, decay, schedulers, observers
    )
    if index == 0:
        trainer.observers += [
            api.ScaleHint(settings, task),
            api.TroubleHint(settings, task, trainer),
        ]
    tied = settings.prioritized or settings.has_statistics or settings.parts or settings.patched
    trainer.stores_any_time, trainer.reads_errors = not tied, reads
    trainer.demonstrations = steps.digest if steps else None
    return trainer


def actions_of(
    settings: api.Settings, actor: Any, choose: Callable[[Any], torch.Tensor]
) -> Callable[..., Any]:
    """From observations to what `choose` takes from the policy."""
    # A tape would watch all that `settings` leads to, such as an env.
    remembers = settings.recurrent

    def act(*inputs: torch.Tensor) -> Any:
        with api.acting(actor):
            if not remembers:
                return choose(actor(*inputs))
            policy, units = actor(*inputs)
            return choose(policy), units

    on_host = on_arrays(settings, act, actor)
    return api.Remembering(on_host, actor.memory.state_size) if remembers else on_host


@api.replaceable
def build_rollout(
    settings: api.Settings, groups: list[api.Group], actor: nn.Module, index: int = 0
) -> api.Rollout:
    collector = api.Collector(groups, settings.seed, index * settings.worker)
    windows = build_windows(settings, collector.task, collector.count)
    noise = generator(settings, "acting", index)
    act = actions_of(settings, actor, lambda policy: policy.sample(noise)[0])
    plain = settings.keeps_on_device and not (settings.batch_info or settings.episodes)
    if plain and api.stays_on(collector, settings.device):
        collector, act = api.DeviceCollector(collector), act.function  # type: ignore[attr-defined]
        windows = on_device.DeviceNStep(settings.n_step, settings.gamma, collector.count)
    longest = max(settings.noise_hold, settings.warmup_hold)
    held = api.HeldNoise(longest, settings.warmup_hold > 1) if longest > 1 else None
    random = rng(settings, "random actions", index)
    return api.Rollout(collector, windows, act, noise, random, held, settings.info_columns)


@api.replaceable
def build_evaluator(settings: api.Settings, group: api.Group, actor: nn.Module) -> api.Evaluator:
    act = actions_of(settings, actor, lambda policy: policy.mode())
    return api.Evaluator(group, act, settings.seed, settings.eval_runs, settings.eval_max_steps)


@api.replaceable
def build_sync_loop(
    settings: api.Settings, groups: list[api.Group], learner: api.SAC, index: int = 0
) -> api.SyncLoop:
    rollout = build_rollout(settings, groups, learner.whole_actor, index)
    trainer = build_trainer(settings, groups[0].task, learner, index)
    start = settings.learning_starts, not settings.init_from
    return api.SyncLoop(rollout, trainer, *start, bool(settings.parts or settings.patched))


BUILDERS = api.Builders(build_learner, build_rollout, build_sync_loop)  # for other processes


def with_preset(settings: api.Settings, task: api.Task, given: Iterable[str] = ()) -> api.Settings:
    """Applies the preset, except for flags that are changed or `given`, or rule out a part."""
    chosen = {*given} or {*settings.changed()}
    apply = partial(api.with_preset, settings, observation_size=task.observation_size)
    whole = settled = apply(given=chosen, action_size=task.action_size, task=task)
    if settings.preset and (settings.parts or settings.patched) and not settings.resume:
        for _ in range(2):  # the first trial may end early, at a flag that a part cannot take
            with api.seeded_globally(settings.seed):
                own = api.replaced_whole(settled, partial(build_learner, settled, task))
            ruled_out = {flag for name in own for flag in api.NEED_OWN.get(name, ())}
            settled = apply(given=chosen | ruled_out, action_size=task.action_size, task=task)
        if lost := [name for name in whole.changed() if name not in settled.changed()]:
            names = ", ".join(sorted(own & api.NEED_OWN.keys()))
            api.warn(
                f"--preset {settings.preset} goes without --{' --'.join(lost)}, for your {names}."
            )
    return settled


def build_supervisor(stack: ExitStack, given: dict[str, Any], stop: api.Stop) -> api.Supervisor:
    """A whole run, ready to start. `stack` closes its envs and processes."""
    isolation = stack.enter_context(api.Isolation(stop))
    chosen = api.with_inherited(request.with_config(given))
    settings = request.settings_from(chosen)
    request.announce_import(settings, given)
    stack.enter_context(api.hushed(settings.quiet))
    api.check_patches(settings, patched := api.patched(globals()))
    settings, stored = replace(settings, patched=patched), api.stored_task(settings)
    evaluation_env, settings = api.open_evaluation_env(stack, settings, stored=stored)
    task = evaluation_env.task
    settings = with_preset(settings, task, chosen)
    api.check_machine(
        settings, task.vector_size, task.action_size, task.image_bytes, task.choices or 1
    )
    api.check_prediction(settings, task)
    api.check_privileged(settings, task)
    api.check_images(settings, task, networks.ImageEncoder)
    stack.enter_context(api.using_threads(api.pick_threads(settings)))
    stack.enter_context(api.seeded_globally(settings.seed))
    learner = build_learner(settings, task)
    api.check_encoder(task, learner.encoder)
    if settings.parts or settings.patched:
        api.check_shapes(learner, task)
    api.load_source(settings, learner, task)
    if settings.hogwild or settings.actors:
        api.check_envs_of_workers(stack, settings, evaluation_env)
    loop: api.Loop
    if settings.hogwild:
        if settings.demos:
            api.Demonstrations(settings.demos, task)  # refuse them before the workers start
        loop = stack.enter_context(closing(api.HogwildLoop(settings, learner, BUILDERS)))
    elif settings.actors:
        ray = stack.enter_context(api.connected(settings.ray_address))
        settings = api.settle_actors(ray, settings, evaluation_env, BUILDERS)
        trainer = build_trainer(settings, task, learner)
        loop = stack.enter_context(closing(api.ApexLoop(ray, settings, trainer, BUILDERS)))
    else:
        groups = api.open_training_envs(stack, settings, evaluation_env)
        loop = build_sync_loop(settings, groups, learner)
    evaluator = build_evaluator(settings, evaluation_env, learner.whole_actor)
    supervisor = api.Supervisor(settings, loop, learner, evaluator, stop)
    isolation.wind_up, supervisor.for_the_caller = supervisor.wind_up, isolation.for_the_caller
    return supervisor


def _train(given: dict[str, Any], stop: api.Stop, callback: Callback | None = None) -> Path:
    with ExitStack() as stack:
        supervisor = build_supervisor(stack, given, stop)
        if callback is not None and not (callable(callback) and supervisor.settings.eval_runs):
            raise api.UserError("callback must be a function, and needs eval_runs of 1 or more.")
        supervisor.callback = callback
        return api.run_to_end(stack, supervisor)


def _whole_actor(settings: api.Settings, task: api.Task) -> nn.Module:
    """Through the learner, since a user's own may make the actor in any way."""
    return build_learner(settings, task).whole_actor


def _play(given: dict[str, Any]) -> list[float]:
    settings = request.settings_from(given)
    saved = api.read_policy(str(settings.saved_model), settings.runs_dir)
    return api.play_back(saved, given, _whole_actor, build_evaluator)


def _given(env: object, options: dict[str, Any]) -> dict[str, Any]:
    if env is None or isinstance(env, str):
        return flags.parse_mapping(options | ({} if env is None else {"env": env}))
    return api.flags_for(env, flags.parse_mapping(options))


def train(*, env: object = None, callback: Callback | None = None, **options: Any) -> Path:
    """Trains with flags given as keywords, and returns the run's folder.

    `env` is an id, an env, or a function that makes one. `callback` gets each evaluation's row of
    progress.csv with the latest of every logged scalar, and ends the run by returning True.
    """
    with api.Stop() as stop:
        folder = _train(_given(env, options), stop, callback)
    if stop.signal:
        raise KeyboardInterrupt
    return folder


def evaluate(path: str | Path, env: object = None, **options: Any) -> list[float]:
    """What --saved_model does, with other flags as keywords. It returns each episode's return."""
    return _play(_given(env, options | {"saved_model": path}))


def load_policy(path: str | Path) -> api.TrainedPolicy:
    """From a run folder or a policy file. It imports the run's --parts, but needs no env."""
    saved = api.read_policy(path)
    settings, task = api.Settings(**saved.flags, settled=True), saved.task
    if task is None:  # bare weights leave the bounds to the env
        name = saved.flags.get("env") or api.original_env(saved.path)
        task = api.describe(api.recipe_of(replace(settings, env=name)))
    task = task.public()
    with api.seeded_globally(settings.seed):
        actor = _whole_actor(settings, task)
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
