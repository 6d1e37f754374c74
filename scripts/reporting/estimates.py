"""Statistics over seeds. Each seed is one sample, however many episodes it was evaluated on."""

import itertools
import math
from collections.abc import Callable

import numpy as np

RESAMPLES = 2000
CONFIDENCE = 0.95

Statistic = Callable[[np.ndarray], np.ndarray]  # over the last axis


def mean(samples: np.ndarray) -> np.ndarray:
    return samples.mean(axis=-1)


def median(samples: np.ndarray) -> np.ndarray:
    return np.median(samples, axis=-1)


def interquartile_mean(samples: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """The mean without the lowest and the highest quarter, rounded down (arXiv 2108.13264)."""
    count = samples.shape[-1]
    weights = np.ones(count) if weights is None else weights * count / weights.sum()
    order = samples.argsort(axis=-1)
    # Side by side in that order, each sample is as wide as its weight. Both ends are cut off.
    edges = weights[order].cumsum(axis=-1).clip(count // 4, count - count // 4)
    widths = np.diff(edges, axis=-1, prepend=count // 4)
    return np.average(np.take_along_axis(samples, order, axis=-1), axis=-1, weights=widths)


def interval(samples: np.ndarray, statistic: Statistic = mean) -> tuple[np.ndarray, np.ndarray]:
    """The percentile bootstrap, over the last axis. It is NaN for a single seed."""
    seeds = samples.shape[-1]
    draws = np.random.default_rng(0).integers(seeds, size=(RESAMPLES, seeds))
    tail = (1 - CONFIDENCE) / 2
    resampled = statistic(samples[..., draws])
    # Without interpolation, since a time to a score can be infinite.
    low, high = np.quantile(resampled, [tail, 1 - tail], axis=-1, method="nearest")
    return (low, high) if seeds > 1 else (low * np.nan, high * np.nan)


def smallest_p(first: int, second: int) -> float:
    """The best that `permutation_p` can give with so many seeds on each side."""
    return (2 if first == second else 1) / math.comb(first + second, first)


def permutation_p(first: np.ndarray, second: np.ndarray) -> float:
    """How often dealing the seeds out at random gives means as far apart, in either direction."""
    pool, count = np.concatenate([first, second]), len(first)
    if math.comb(len(pool), count) <= 20_000:
        hands = np.array(list(itertools.combinations(range(len(pool)), count)))
    else:
        hands = np.random.default_rng(0).random((20_000, len(pool))).argsort()[:, :count]
        hands[0] = range(count)
    gaps = np.abs(pool[hands].mean(axis=-1) - pool.mean())  # the first hand is the real one
    return float(np.mean(gaps >= gaps[0] * (1 - 1e-9)))
