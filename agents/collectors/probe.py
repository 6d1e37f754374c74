"""Plays a few steps on the evaluation's env, to learn what only stepping can show."""

import random
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

import numpy as np

from ..errors import RunError, UserError
from .group import Group, LocalGroup, Start
from .guard import Guarded
from .recipe import Recipe

FEWEST_STEPS, MOST_STEPS, SECONDS = 4, 15, 0.1


class Trace(NamedTuple):
    seen: list[object] | None  # None if the env failed
    seconds: float  # of a typical step


class Findings(NamedTuple):
    seeded: bool = True  # the same seed and actions give the same episode
    shared: bool | None = False  # another instance disturbs it; None if it is too random to tell


def exchange(states: Any) -> Any:
    """Sets the global generators, which some envs draw from, and returns how they were."""
    before = random.getstate(), np.random.get_state()
    random.setstate(states[0])
    np.random.set_state(states[1])
    return before


def trace(
    group: Group, noise: int = 0, steps: int | None = None, disturb: Callable[[], object] = bool
) -> Trace:
    """`noise` seeds the global generators for it. `disturb` is called during the episode."""
    task, rng = group.task, np.random.default_rng(0)
    seen: list[object] = []
    times: list[float] = []
    outside = exchange((random.Random(noise).getstate(), np.random.RandomState(noise).get_state()))
    try:
        [(observation, _)] = group.begin(0, "probe", [Start.of(task)])
        while len(times) < (steps or MOST_STEPS):
            if steps and len(times) == min(2, steps - 1):
                inside = exchange(outside)
                disturb()
                outside = exchange(inside)
            group.send(task.random_actions(1, rng, task.masks(observation[None])))
            start = time.perf_counter()
            [reward], [observation], [terminated], [truncated], *_ = group.receive()
            times.append(time.perf_counter() - start)
            seen.append((observation.tobytes(), reward))
            enough = not steps and len(times) >= FEWEST_STEPS and sum(times) > SECONDS
            if terminated or truncated or enough:
                break
    except RunError:
        return Trace(None, 0.0)  # training will meet the same fault, and report its frame
    finally:
        exchange(outside)
    return Trace(seen, statistics.median(times))


class Company:
    """Finds out what a second instance in this process does to the first, the `probe`."""

    def __init__(self, stack: ExitStack, recipe: Recipe, probe: Group, seed: int = 0) -> None:
        self.stack, self.recipe, self.probe, self.seed = stack, recipe, probe, seed
        self.second: LocalGroup | None = None
        self.refusal: Exception | None = None  # why there can be none

    def open(self) -> None:
        try:
            if self.second is None and self.refusal is None:
                self.second = self.stack.enter_context(closing(LocalGroup(self.recipe)))
        except (UserError, RunError) as error:
            self.refusal = error

    def disturb(self) -> None:
        """Its reset is the one that training starts with, so the run's results do not change."""
        self.open()
        try:
            if self.second is not None:
                self.second.begin(self.seed, "training", [Start.of(self.probe.task)])
        except RunError as error:
            self.refusal = error

    def examine(self, first: Trace | None = None, with_second: bool = True) -> Findings:
        """A sound env costs two short episodes, and one of Gymnasium's own costs none."""
        probe = self.probe
        if isinstance(probe, LocalGroup) and not isinstance(probe.envs[0], Guarded):
            return Findings()
        if (seen := (first or trace(probe)).seen) is None:
            return Findings()
        together = trace(probe, 1, len(seen), self.disturb if with_second else bool).seen
        if together == seen:
            return Findings()
        alone = trace(probe, 1, len(seen)).seen
        if alone in (seen, together):
            return Findings(seeded=alone == seen, shared=alone != together)
        return Findings(seeded=False, shared=trace(probe, 1, len(seen)).seen == alone or None)
