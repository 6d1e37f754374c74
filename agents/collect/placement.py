"""Decides where the training envs run, and starts them there. The weights never depend on it.

It plays a few steps on the evaluation's env, to learn what only stepping can show.
"""

import random
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from typing import NamedTuple

import numpy as np

from ..envs.guard import Guarded, random_streams_kept
from ..envs.recipe import Recipe
from ..errors import RunError, UserError
from ..log import warn
from .group import Group, LocalGroup, Start
from .process import start_processes

FEWEST_STEPS = 4
MOST_STEPS = 15
SECONDS = 0.1


class Trace(NamedTuple):
    seen: list[object] | None  # None if the env failed
    seconds: float  # the median duration of a step


class Findings(NamedTuple):
    seeded: bool = True  # the same seed and actions give the same episode
    shared: bool | None = False  # another instance disturbs it; None if it is too random to tell


def trace(
    group: Group, noise: int = 0, steps: int | None = None, disturb: Callable[[], object] = bool
) -> Trace:
    """Plays a few random steps, and returns what the env gave and how long a step took.

    `noise` seeds the global generators meanwhile. If `steps` is given, `disturb` is called once
    during the episode.
    """
    task = group.task
    rng = np.random.default_rng(0)
    seen: list[object] = []
    times: list[float] = []
    with random_streams_kept(), suppress(RunError):
        random.seed(noise)
        np.random.seed(noise)
        rows = np.array([row for row, _ in group.begin(0, "probe", [Start.of(task)])])
        while len(times) < (steps or MOST_STEPS):
            if steps and len(times) == min(2, steps - 1):
                with random_streams_kept():
                    disturb()
            group.send(task.actions.random(len(rows), rng, task.masks(rows)))
            start = time.perf_counter()
            step = group.receive()
            times.append(time.perf_counter() - start)
            rows = step.next_observations
            seen.append((rows.tobytes(), step.rewards.tobytes()))
            enough = not steps and len(times) >= FEWEST_STEPS and sum(times) > SECONDS
            if step.terminated.any() or step.truncated.any() or enough:
                break
        return Trace(seen, statistics.median(times))
    return Trace(None, 0.0)  # training will meet the same fault, and report its frame


class Company:
    """Finds out what a second instance in this process does to the first, the `probe`."""

    def __init__(self, stack: ExitStack, recipe: Recipe, probe: Group, seed: int = 0) -> None:
        self.stack = stack
        self.recipe = recipe
        self.probe = probe
        self.seed = seed
        self.second: Group | None = None
        self.refusal: Exception | None = None  # why a second instance failed

    def open(self) -> None:
        try:
            if self.second is None and self.refusal is None:
                self.second = self.stack.enter_context(closing(LocalGroup(self.recipe)))
        except (UserError, RunError) as error:
            self.refusal = error

    def disturb(self) -> None:
        """Resets the second instance as training first does, so the results do not change."""
        self.open()
        try:
            if self.second is not None:
                self.second.begin(self.seed, "training", [Start.of(self.probe.task)])
        except RunError as error:
            self.refusal = error

    def examine(self, first: Trace | None = None, with_second: bool = True) -> Findings:
        """Returns whether the env repeats from its seed, and whether instances interfere.

        This costs two short episodes for a sound env, and none for one of Gymnasium's own.
        """
        probe = self.probe
        if isinstance(probe, LocalGroup) and not isinstance(probe.envs[0], Guarded):
            return Findings()
        seen = (first or trace(probe)).seen
        if seen is None:
            return Findings()
        together = trace(probe, 1, len(seen), self.disturb if with_second else bool).seen
        if together == seen:
            return Findings()
        alone = trace(probe, 1, len(seen)).seen
        if alone in (seen, together):
            return Findings(seeded=alone == seen, shared=alone != together)
        if trace(probe, 1, len(seen)).seen == alone:
            return Findings(seeded=False, shared=True)
        return Findings(seeded=False, shared=None)


# The messages of a vector step cost this process these seconds: a fixed part, and one per env.
MESSAGES = 3e-4
PER_ENV = 1e-4
SHARED = "has instances that disturb each other in one process."
UNSEEDED = (
    "does not repeat an episode from its seed, so evaluations vary and resuming is not exact. Draw "
    "all its randomness from self.np_random, after super().reset(seed=seed)."
)


class Load(NamedTuple):
    """Describes what the learner asks of the machine."""

    cores: int  # available on the machine
    threads: int  # used by the update
    update_seconds: float  # per vector step, roughly


def useful_processes(count: int, seconds: float, load: Load) -> int:
    """Returns how many processes are worth starting for `count` envs, or 0 to stay in this one.

    `seconds` is the duration of one env's step.
    """
    if load.cores == 1 or count * seconds < MESSAGES + count * PER_ENV:
        return 0
    if count * seconds > load.update_seconds:
        return load.cores
    # A process that takes a core from one of the update's threads stalls all of them.
    return max(0, load.cores - load.threads)


def split(count: int, parts: int) -> list[int]:
    """Divides `count` into at most `parts` near-equal, positive shares."""
    return [len(range(part, count, parts)) for part in range(min(count, parts))]


def open_groups(
    stack: ExitStack,
    recipe: Recipe,
    probe: Group,
    count: int,
    vector: str,
    load: Load,
    seed: int = 0,
    examined: bool = True,
) -> list[Group]:
    """Starts the training envs and returns their groups, which `stack` will close.

    `probe` is the evaluation env.
    """
    name = probe.task.name
    company = Company(stack, recipe, probe, seed)
    first = None
    shares = []  # the number of envs in each subprocess
    if vector == "auto":
        first = trace(probe)
        shares = split(count, useful_processes(count, first.seconds, load))
    elif vector == "process":
        shares = [1] * count
    findings = Findings()
    if examined:
        each_has_a_process = set(shares) == {1}
        findings = company.examine(first, with_second=not each_has_a_process)
    seeded, shared = findings
    if not seeded:
        warn(f"{name} {UNSEEDED}")
    if not shares:
        company.open()
    if shared or company.refusal or (shared is None and vector == "auto"):
        shares = [1] * count
    if shared:
        warn(f"{name} {SHARED} So each instance gets a process of its own.")
    if shares:
        try:
            groups = start_processes(stack, recipe, shares)
            if company.refusal:  # the refusal may have come from a reset, so try one
                groups[0].begin(seed, "training", [Start.of(probe.task)])
            return list(groups)
        except (UserError, RunError) as error:
            if company.refusal or (vector == "process" and "Cannot make" in str(error)):
                raise no_second_instance(name, company.refusal or error) from None
            problem = f"A subprocess cannot make {name}, which this process can."
            if vector == "process" or shared:
                other = "--eval_env training" if shared else "--vector sync"
                remedy = f"Register it in a module and use -env module:Id, or use {other}."
                raise UserError(f"{problem} {remedy}\n({error})") from None
            warn(f"{problem} Stepping envs in this process.")
    company.open()
    if not isinstance(company.second, LocalGroup):
        raise no_second_instance(name, company.refusal)
    company.second.grow(count)
    return [company.second]


def check_second_simulator(stack: ExitStack, evaluation: Group, training: Group, seed: int) -> None:
    """Refuses two batched simulators that share a world, since neither can get its own process."""
    name = evaluation.task.name
    company = Company(stack, training.recipe, evaluation, seed)
    company.second = training
    seeded, shared = company.examine()
    if shared:
        raise UserError(f"{name} {SHARED} Add --eval_env training, to make only one.")
    if not seeded:
        warn(f"{name} {UNSEEDED}")


def no_second_instance(name: str, error: Exception | None) -> UserError:
    return UserError(
        f"A second instance of {name} failed, beside the one for evaluation. If only one can "
        f"exist, add --eval_env training.\n{error}"
    )
