"""The training time until a policy is good enough."""

import math
import statistics
import time
from collections.abc import Callable, Iterable

from .race import Race

EPISODES, EVERY, MOST_FRAMES = 20, 250, 20_000
Milestone = tuple[float, float]  # seconds and frames


def time_until(train: Callable[[int], object], is_good: Callable[[], bool]) -> Milestone:
    """Of training, without the evaluations. Both numbers are endless for a failure."""
    seconds = 0.0
    for frames in range(EVERY, MOST_FRAMES + 1, EVERY):
        start = time.perf_counter()
        train(EVERY)
        seconds += time.perf_counter() - start
        if is_good():
            return seconds, frames
    return math.inf, math.inf


def report_seeds(race: Race, title: str, name: str, results: Iterable[Milestone]) -> float:
    """Returns the median of the seconds."""
    seconds, frames = zip(*results, strict=True)
    race.report(title, name, list(seconds), "s")
    print("    by seed:", ", ".join(map("{:.3g} s at frame {}".format, seconds, frames)))
    return statistics.median(seconds)
