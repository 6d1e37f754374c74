"""Observation normalisation, as a layer in front of the actor and the critics.

Each number is standardised by its mean and deviation over the last four fifths of the run, so the
scale tightens as a controller does. Outliers and sentinel values count in neither, no unit is too
small, and a number that has never varied is hidden from the networks, whose weights for it are
untrained. Replay keeps raw observations. The statistics are part of the actor's weights, so a
saved or exported policy needs nothing else. Needs no sibling file.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

LARGEST = 10.0  # standard deviations, at which a number is clipped
OUTLYING = 20.0  # times the usual distance from the median
FARTHEST = 200.0  # the same, for values that recur and so must not be clipped
ROOM = 2.5  # standard deviations, within which those are kept
ROUNDING = 1e-6  # of its size, by which a constant may jitter in float32
SAMPLE_SIZE = 1024
FEWEST_ROWS = 200
RECENCY = 0.6  # observation n is drawn with a chance of RECENCY * SAMPLE_SIZE / n
STEPS_PER_ESTIMATE = 100
ROWS_PER_STEP = 256  # that are looked at, at most
LONGEST_MEMORY = 1_000_000  # transitions
GOLDEN_RATIO = (5**0.5 - 1) / 2  # its multiples spread evenly, and fall in step with no period


def robust_moments(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and the variance of each column, without its outliers.

    Distances are measured among distinct values. So a sentinel is one outlier however often it
    comes, and a number that is mostly 0 gets the scale of its other values.
    """
    values = np.sort(sample.T, axis=1).astype(float)  # [columns, rows]
    is_distinct = np.diff(values, axis=1, prepend=-np.inf) > 0
    counts = is_distinct.sum(axis=1, keepdims=True)

    def ranked(numbers: np.ndarray, ranks: np.ndarray) -> np.ndarray:
        in_order = np.sort(np.where(is_distinct, numbers, np.inf), axis=1)
        return np.take_along_axis(in_order, ranks, axis=1)

    distances = np.abs(values - ranked(values, (counts - 1) // 2))
    usual = ranked(distances, counts // 2 + counts // 8)
    is_usual = distances <= OUTLYING * usual
    means = values.mean(axis=1, where=is_usual)
    variances = np.square(values - means[:, None]).mean(axis=1, where=is_usual & is_distinct)
    # A regulated plant is nearly always at rest, and yet the few steps after a reset matter most.
    within = (is_distinct & (distances <= FARTHEST * usual)).sum(axis=1, keepdims=True)
    third_farthest = ranked(distances, np.maximum(within - 3, 0))[:, 0]
    return means, np.maximum(variances, np.square(third_farthest / ROOM))


class RecentSample:
    """Keeps a sample of the observations that favours recent ones, and the range of them all."""

    def __init__(self, size: int) -> None:
        self.rows = np.zeros((0, size), np.float32)
        self.lows = np.full(size, np.inf, np.float32)
        self.highs = -self.lows
        self.waiting: list[Any] = []  # on their device, so that a GPU is seldom waited for
        self.steps = 0
        self.seen = 0

    def add(self, observations: Any) -> bool:
        """Returns whether it is time to `take_in` what is waiting."""
        if len(observations) > ROWS_PER_STEP:
            stride = -(-len(observations) // ROWS_PER_STEP)  # rounded up
            observations = observations[self.steps % stride :: stride]
        self.waiting.append(observations * 1)  # a copy, which does not hold on to any images
        self.steps += 1
        return len(self.waiting) >= min(STEPS_PER_ESTIMATE, self.steps / 2)

    def waiting_rows(self) -> np.ndarray:
        if self.waiting and isinstance(self.waiting[-1], Tensor):
            device = self.waiting[-1].device
            pieces = [torch.as_tensor(piece, device=device) for piece in self.waiting]
            return torch.cat(pieces).numpy(force=True)
        return np.concatenate([self.rows[:0], *self.waiting], dtype=np.float32)

    def take_in(self) -> int:
        """Returns the number of new observations."""
        new = self.waiting_rows()
        self.waiting = []
        self.lows = np.minimum(self.lows, new.min(axis=0))
        self.highs = np.maximum(self.highs, new.max(axis=0))
        numbers = self.seen + 1 + np.arange(len(new))
        is_drawn = (numbers * GOLDEN_RATIO) % 1 < RECENCY * SAMPLE_SIZE / numbers
        self.rows = np.concatenate([self.rows, new[is_drawn]])[-SAMPLE_SIZE:]
        self.seen += len(new)
        return len(new)

    def state(self) -> dict[str, Any]:
        return vars(self) | {"waiting": self.waiting_rows(), "pieces": len(self.waiting)}

    def load_state(self, state: dict[str, Any]) -> None:
        vars(self).update({name: state[name] for name in vars(self)})
        self.waiting = []
        if state["pieces"]:
            self.waiting = np.array_split(state["waiting"], state["pieces"])


class Normalizer(nn.Module):
    count: Tensor
    mean: Tensor
    variance: Tensor  # 0 for a number that has never varied
    unwatched = ("sample",)  # no update reads it, so a change needs no new recording

    def __init__(self, size: int, start: int = 0) -> None:
        """It normalises `size` numbers, from column `start` of the observations in replay."""
        super().__init__()
        self.columns = slice(start, start + size)
        self.sample = RecentSample(size)
        self.register_buffer("count", torch.zeros(1))
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))

    def forward(self, observations: Tensor) -> Tensor:
        gain = torch.where(self.variance > 0, self.variance.rsqrt(), 0.0)
        return ((observations - self.mean) * gain).clamp(-LARGEST, LARGEST)

    def see(self, rows: Any) -> None:
        # With images, an observation is bytes, and begins with those of its float32 numbers.
        stored = rows.observations
        if stored.dtype in (np.uint8, torch.uint8):
            stored = stored.view(torch.float32 if isinstance(stored, Tensor) else np.float32)
        if self.sample.add(stored[:, self.columns]):
            self.estimate(self.sample.take_in())

    def estimate(self, new_rows: int) -> None:
        """Moves towards the sample's moments, slowly enough for the networks to keep up."""
        count = min(self.count.add_(new_rows).item(), LONGEST_MEMORY)
        if len(self.sample.rows) < min(FEWEST_ROWS, count):
            return  # the statistics of a warm start are better than those of a few observations
        rate = min(1.0, 10 * new_rows / count)
        means, variances = robust_moments(self.sample.rows)
        old_means = self.mean.numpy(force=True).astype(float)
        old_variances = self.variance.numpy(force=True).astype(float)
        if count <= new_rows:  # this is the first estimate, so the initial ones mean nothing
            old_variances *= 0

        # A number that is constant in the sample keeps its old variance, or else takes its range.
        jitter = np.square(ROUNDING * means)
        whole_range = np.square(self.sample.highs.astype(float) - self.sample.lows)
        fallback = np.where(old_variances > 0, old_variances, whole_range * (whole_range > jitter))
        variances = np.where(variances > jitter, variances, fallback)

        # A mean that has left the range is taken over at once, or else all would be clipped.
        is_in_range = np.square(means - old_means) < LARGEST**2 * old_variances
        rates = np.where(is_in_range, rate, 1.0)
        # The average is geometric, since a variance may move by powers of ten.
        variances = (old_variances ** (1 - rates) * variances**rates).clip(max=1e38)
        means = old_means + rates * (means - old_means)
        self.mean.copy_(torch.from_numpy(means.astype(np.float32)))
        self.variance.copy_(torch.from_numpy(variances.astype(np.float32)))

    def state(self) -> dict[str, Any]:
        return self.sample.state()

    def load_state(self, state: dict[str, Any]) -> None:
        self.sample.load_state(state)

    def __deepcopy__(self, memo: object) -> "Normalizer":
        return self  # the target critics must see the same inputs as the critics


class Normalized(nn.Module):
    def __init__(self, normalizer: Normalizer, network: nn.Module) -> None:
        super().__init__()
        self.normalizer = normalizer
        self.network = network

    def forward(self, observations: Tensor, *rest: Tensor, **options: Any) -> Any:
        size = len(self.normalizer.mean)
        if observations.shape[-1] > size:  # the privileged columns have a normaliser of their own
            seen = torch.cat([self.normalizer(observations[:, :size]), observations[:, size:]], -1)
            return self.network(seen, *rest, **options)
        return self.network(self.normalizer(observations), *rest, **options)
