"""Decides where the training envs run, and starts them there. The weights never depend on it."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple

from ..errors import RunError, UserError
from .checks import Notices
from .group import Group, Start
from .probe import Company, trace
from .process import start_processes
from .recipe import Recipe

# Seconds that the messages of a vector step cost this process: in all, and more for each env.
MESSAGES, PER_ENV = 3e-4, 1e-4
SHARED = "has instances that disturb each other in one process."
UNSEEDED = (
    "does not repeat an episode from its seed, so evaluations vary and resuming is not exact. Draw "
    "all its randomness from self.np_random, after super().reset(seed=seed)."
)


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


def open_groups(
    stack: ExitStack,
    recipe: Recipe,
    probe: Group,
    count: int,
    vector: str,
    load: Load,
    say: Callable[[str], None],
    seed: int = 0,
    examined: bool = True,
) -> list[Group]:
    """`probe` is the evaluation's env. `stack` closes the groups."""
    name, company = probe.task.name, Company(stack, recipe, probe, seed)
    first = trace(probe) if vector == "auto" else None
    shares = [1] * count if vector == "process" else []
    if first is not None:
        shares = split(count, useful_processes(count, first.seconds, load))
    seeded, shared = company.examine(first, set(shares) != {1}) if examined else (True, False)
    if not seeded:
        Notices(name, True)(UNSEEDED)
    if not shares:
        company.open()
    if shared or company.refusal or (shared is None and vector == "auto"):
        shares = [1] * count
    if shared:
        Notices(name, True)(f"{SHARED} So each instance gets a process of its own.")
    if shares:
        try:
            groups = start_processes(stack, recipe, shares)
            if company.refusal:  # it may come from the reset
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
            say(f"{problem} Stepping envs in this process.")
    company.open()
    if company.second is None:
        raise no_second_instance(name, company.refusal)
    company.second.grow(count)
    return [company.second]


def no_second_instance(name: str, error: Exception | None) -> UserError:
    return UserError(
        f"A second instance of {name} failed, beside the one for evaluation. If only one can "
        f"exist, add --eval_env training.\n{error}"
    )
