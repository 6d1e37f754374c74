"""Decides how many Ape-X actors to run, and checks that they fit."""

import time
from dataclasses import replace
from typing import Any, NamedTuple

from ..collect.group import Group
from ..config.settings import Settings
from ..errors import UserError
from ..log import say, warn
from ..train.builders import Builders
from ..train.machine import pick_threads

ACTOR_BYTES = 500e6  # a process with torch loaded, with room to spare
STORING_SHARE = 0.25  # of the learner's time, at most


class Timings(NamedTuple):
    """Holds how many seconds each part of training takes."""

    act: float  # per frame: policy and env
    store: float  # per frame
    update: float


def measure(builders: Builders, settings: Settings, probe: Group) -> Timings:
    """Returns the median timings of a short trial, whose learner and replay are thrown away."""
    settings = replace(settings, batch_size=settings.batch, worker=1, replay_memory=1000, n_step=1)
    loop = builders.build_sync_loop(
        settings, [probe], builders.build_learner(settings, probe.task, 0), 0
    )
    samples: list[list[float]] = []
    while len(samples) < 40 and sum(map(sum, samples[1:])) < 3:
        start = time.perf_counter()
        loop.collector.send(loop.rollout.choose())
        transitions = loop.rollout.receive()
        acted = time.perf_counter()
        loop.trainer.store(transitions)
        stored = time.perf_counter()
        loop.trainer.learn(0)
        per_frame = [(acted - start) / probe.count, (stored - acted) / probe.count]
        samples.append([*per_frame, time.perf_counter() - stored])
    medians = [sorted(column)[len(column) // 2] for column in zip(*samples, strict=True)]
    return Timings(*medians)


def choose(settings: Settings, timings: Timings, cpus: float, memory: float) -> tuple[int, str]:
    """Returns the most actors that keep up with the learner without slowing it, and why."""
    round_seconds = settings.updates * timings.update  # in which every actor takes one step
    busy = 1.0  # the share of a core that an actor uses
    if settings.hold_ratio:
        busy = min(1.0, settings.worker * timings.act / round_seconds)
    spare_cores = max(1.0, cpus - pick_threads(settings))
    limits = {
        f"{cpus:g} CPUs at --actor_cpus {settings.actor_cpus:g}": cpus / settings.actor_cpus,
        f"{spare_cores:g} spare core(s), each actor using {busy:.0%} of one": spare_cores / busy,
        "the learner's time for storing rows": (
            STORING_SHARE * round_seconds / (settings.worker * timings.store)
        ),
        f"{memory / 1e9:.0f} GB of memory": memory / ACTOR_BYTES,
    }
    actors = max(1, int(min(limits.values()) + 1e-9))
    per_frame = settings.updates / (actors * settings.worker)
    if not settings.hold_ratio:
        per_frame = timings.act / (actors * timings.update)
    lines = [
        f"--actors auto: an actor's frame takes {timings.act * 1e3:.3g} ms, and an update "
        f"{timings.update * 1e3:.3g} ms. The limits are",
        *(f"  {int(most + 1e-9):5} actors from {reason}" for reason, most in limits.items()),
        f"so it runs {actors}, at {per_frame:.3g} updates per frame.",
    ]
    return actors, "\n".join(lines)


def settle_actors(ray: Any, settings: Settings, probe: Group, builders: Builders) -> Settings:
    """Returns the settings with a definite number of actors, checked against Ray's free CPUs."""
    resources = ray.available_resources()
    cpus = resources.get("CPU", 0)
    if settings.actors == "auto":
        timings = measure(builders, settings, probe)
        actors, why = choose(settings, timings, cpus, resources.get("memory", 0))
        say(why)
        settings = replace(settings, actors=actors)
    wanted = int(settings.actors) * settings.actor_cpus
    if wanted > cpus + 1e-9 and settings.ray_address:  # asking is what makes a cluster grow
        warn(
            f"Waiting for {wanted - cpus:g} more CPUs: the actors need {wanted:g}, and the cluster "
            f"has {cpus:g} free. Each starts as soon as there is room for it."
        )
    elif wanted > cpus + 1e-9:
        raise UserError(
            f"{settings.actors} actors need {wanted:g} CPUs, and Ray has {cpus:g} free. Use fewer, "
            "join a cluster with --ray_address, or let them share with --actor_cpus "
            f"{max(int(cpus / int(settings.actors) * 1000), 1) / 1000:g}."
        )
    return settings
