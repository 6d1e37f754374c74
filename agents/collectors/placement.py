"""Decides where the training envs run, and starts them there. The weights never depend on it."""

import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np

from ..errors import RunError, UserError
from .group import Group, LocalGroup, Start
from .process import ProcessGroup
from .recipe import Recipe

# Seconds that the messages of a vector step cost this process: in all, and more for each env.
MESSAGES, PER_ENV = 3e-4, 1e-4


class Load(NamedTuple):
    """What the learner asks of the machine."""

    cores: int  # that there are
    threads: int  # of the update
    update_seconds: float  # per vector step, roughly


def useful_processes(count: int, seconds: float, load: Load) -> int:
    """For `count` envs whose steps take `seconds` each. 0 means staying in this process."""
    if load.cores == 1 or count * seconds < MESSAGES + count * PER_ENV:
        return 0
    if count * seconds > load.update_seconds:
        return load.cores
    # A process that takes a core from one of the update's threads stalls all of them.
    return max(0, load.cores - load.threads)


def split(count: int, parts: int) -> list[int]:
    """`count` as at most `parts` near-equal, positive shares."""
    return [len(range(part, count, parts)) for part in range(min(count, parts))]


def step_seconds(group: Group) -> float:
    """The typical time of one step of a group of one env, from a few random actions."""
    task, rng = group.task, np.random.default_rng(0)
    times: list[float] = []
    try:
        group.begin(0, "probe", [Start(0, 0, task.random_actions(0, rng))])
        while len(times) < 15 and sum(times) < 0.1:
            group.send(task.random_actions(1, rng))
            start = time.perf_counter()
            group.receive()
            times.append(time.perf_counter() - start)
    except RunError:
        return 0.0  # training will meet the same fault, and report it with its frame
    return statistics.median(times)


def open_groups(
    stack: ExitStack,
    recipe: Recipe,
    probe: Group,
    count: int,
    vector: str,
    load: Load,
    say: Callable[[str], None],
) -> list[Group]:
    """`probe` is a spare env of the same kind. `stack` closes the groups."""
    shares = [1] * count if vector == "process" else []
    if vector == "auto":
        shares = split(count, useful_processes(count, step_seconds(probe), load))
    if shares:
        try:
            with ExitStack() as attempt:
                groups = []
                for share in shares:
                    groups.append(ProcessGroup(recipe, share))
                    attempt.callback(groups[-1].close)
                for group in groups:
                    group.connect()
                stack.push(attempt.pop_all())
                return list(groups)
        except UserError as error:
            problem = f"A subprocess cannot make {recipe.name}, which this process can."
            if vector == "process":
                remedy = "Register it in a module and use -env module:Id, or use --vector sync."
                raise UserError(f"{problem} {remedy}\n({error})") from None
            say(f"{problem} Stepping envs in this process.")
    local = LocalGroup(recipe, count)
    stack.callback(local.close)
    return [local]
