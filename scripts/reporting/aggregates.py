"""Compares variants across tasks, as Agarwal et al. recommend (arXiv 2108.13264).

The estimates are those of their package rliable, which has had no release since 2024 and pins old
versions of what it needs. Intervals are stratified bootstraps: seeds are drawn anew in each task.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from . import estimates
from .runs import Variant
from .summary import Row, final_returns

Scores = list[np.ndarray]  # for each task, the normalised final return of each seed
Range = tuple[float, float]  # the returns that count as 0 and 1
Estimate = tuple[np.ndarray, np.ndarray, np.ndarray]  # a value, and the ends of its interval


def seen_range(variants: list[Variant]) -> Range:
    """From the lowest evaluation on a task to its highest final return."""
    low = min(run.returns.min() for variant in variants for run in variant.runs)
    high = max(final_returns(variant)[1].max() for variant in variants)
    return float(low), float(high if high > low else low + 1)


def normalised(tasks: dict[str, list[Variant]], ranges: dict[str, Range]) -> dict[str, Scores]:
    """Returns the scores of each variant that has run on every task."""
    scores: dict[str, Scores] = {}
    for task, variants in tasks.items():
        low, high = ranges[task]
        for variant in variants:
            own = (final_returns(variant)[1] - low) / (high - low)
            scores.setdefault(variant.label, []).append(own)
    return {label: own for label, own in scores.items() if len(own) == len(tasks)}


def resampled(scores: Scores, seed: int = 0) -> Scores:
    """Returns `[resamples, seeds]` for each task."""
    rng = np.random.default_rng(seed)
    return [rng.choice(own, (estimates.RESAMPLES, len(own))) for own in scores]


def with_interval(statistic: Callable[..., np.ndarray], *sides: Scores) -> Estimate:
    """A single seed gives no interval."""
    draws = statistic(*(resampled(scores, seed) for seed, scores in enumerate(sides)))
    tail = (1 - estimates.CONFIDENCE) / 2
    low, high = np.quantile(draws, [tail, 1 - tail], axis=0)
    if all(len(own) == 1 for scores in sides for own in scores):
        low = high = low * np.nan
    return statistic(*sides), low, high


def interquartile_mean(scores: Scores) -> np.ndarray:
    """Each task has equal weight, however many seeds it has."""
    seeds = np.array([own.shape[-1] for own in scores])
    return estimates.interquartile_mean(np.concatenate(scores, axis=-1), (1 / seeds).repeat(seeds))


def mean(scores: Scores) -> np.ndarray:
    return np.mean([own.mean(axis=-1) for own in scores], axis=0)


def profile(scores: Scores, thresholds: np.ndarray) -> np.ndarray:
    """Returns the share of runs above each threshold, with equal weight for each task."""
    return np.mean([(own[..., None] > thresholds).mean(axis=-2) for own in scores], axis=0)


def improvement(first: Scores, second: Scores) -> np.ndarray:
    """Returns the chance that a run of `first` beats one of `second` on a random task."""
    chances = []
    for ours, theirs in zip(first, second, strict=True):
        outcomes = np.sign(ours[..., :, None] - theirs[..., None, :])  # a tie counts half
        chances.append((outcomes.mean(axis=(-1, -2)) + 1) / 2)
    return np.mean(chances, axis=0)


@dataclass
class Comparison:
    scores: dict[str, Scores]  # by label

    def estimates(self, statistic: Callable[..., np.ndarray]) -> dict[str, Estimate]:
        return {label: with_interval(statistic, own) for label, own in self.scores.items()}

    def improvements(self) -> dict[tuple[str, str], Estimate]:
        """Each later variant over each earlier one."""
        return {
            (later, earlier): with_interval(improvement, self.scores[later], self.scores[earlier])
            for earlier, later in combinations(self.scores, 2)
        }

    def rows(self) -> list[Row]:
        found = [
            (name, label, "", estimate)
            for name, statistic in {"interquartile mean": interquartile_mean, "mean": mean}.items()
            for label, estimate in self.estimates(statistic).items()
        ]
        for (label, other), estimate in self.improvements().items():
            found.append(("probability of improvement", label, other, estimate))
        return [
            {"measure": name, "variant": label, "over": other}
            | dict(zip(("value", "value_low", "value_high"), map(float, estimate), strict=True))
            for name, label, other, estimate in found
        ]
