"""Observers that say, once, when a run is plainly going wrong, and what to try."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..config.settings import Settings
from ..envs.simulator import on_host
from ..envs.task import Task
from ..log import warn
from ..protocols import BinnedReturns, Experience
from ..refinements.return_scale import ReturnScale
from .trainer import Trainer

LARGE = 1e3  # as a mean absolute value
LOOK = 200  # transitions in each look
LOOKS = 25


def joined(pieces: Sequence[Any]) -> np.ndarray:
    """Returns the pieces as one array. Tensors on a GPU are copied to the host in one go."""
    if isinstance(pieces[0], Tensor):
        return torch.cat(list(pieces)).numpy(force=True)
    return np.concatenate(pieces)


class ScaleHint:
    def __init__(self, settings: Settings, task: Task) -> None:
        self.task = task
        self.looks = LOOKS
        scales_rewards = settings.reward_scale or settings.return_scale
        self.wanted = (not settings.normalize, not scales_rewards)  # for observations and rewards
        self.sums: list[Any] = [0, 0]  # of absolute observations and rewards
        self.count = 0

    def see(self, rows: Experience) -> None:
        if not self.looks:
            return
        observations = self.task.layout.floats(on_host(rows.observations))
        rewards = on_host(rows.rewards)
        observation_sums, reward_sum = self.sums
        self.sums = [
            observation_sums + np.abs(observations).sum(axis=0, dtype=float),
            reward_sum + np.abs(rewards).sum(axis=0, dtype=float),
        ]
        self.count += len(rows)
        if self.count < LOOK:
            return
        observation_size = np.max(self.sums[0], initial=0) / self.count
        reward_size = np.max(self.sums[1], initial=0) / self.count
        self.sums = [0, 0]
        self.count = 0
        self.looks -= 1
        checks_observations, checks_rewards = self.wanted
        found = []
        flags = []
        if checks_observations and observation_size > LARGE:
            found.append(f"observations of about {observation_size:.0e}")
            flags.append("--normalize")
        if checks_rewards and reward_size > LARGE:
            found.append(f"rewards of about {reward_size:.0e}")
            flags.append("--reward_scale 1")
        if found:
            warn(
                f"{self.task.name} gives {' and '.join(found)}, from which SAC learns badly. "
                f"Add {' '.join(flags)}."
            )
            self.looks = 0


PACE_ROWS = 2000  # transitions of one env, over which its pace is measured
# A pace is an observation's change in a step, over its standard deviation.
SLOWEST = 0.015
GOOD_PACE = 0.1
FEWEST_DECISIONS = 100  # that an episode is left with
FEWEST_LUMPS = 20
SHORTEST_GAP = 10  # between rewards, from which they count as lumps
STEPS_PER_LUMP = 5  # that the repeat aims at
TOO_FINE = (
    "{name} moves by only {pace:.2g} standard deviations in a step, so that one action hardly "
    "shows in the return. Add --action_repeat {repeat}."
)
IN_LUMPS = (
    "{name} pays only every {gap} steps, which hides the actions that earned it. Pay at every "
    "step, or add --action_repeat {repeat}."
)


class PaceHint:
    """Names the --action_repeat for a task that steps far more often than it moves, or pays."""

    def __init__(self, settings: Settings, task: Task) -> None:
        self.task = task
        self.settings = settings
        self.is_over = settings.her or bool(task.images or task.mask)
        self.seen: list[tuple[np.ndarray, np.ndarray]] = []  # observations, and rewards
        self.count = 0

    def see(self, rows: Experience) -> None:
        if self.is_over:
            return
        own = int(np.count_nonzero(rows.envs == 0))  # they come first
        self.seen.append((rows.observations[:own] * 1, rows.rewards[:own] * 1))  # copies
        self.count += own
        if self.count < PACE_ROWS:
            return
        observations, rewards = map(joined, zip(*self.seen, strict=True))
        self.is_over = True
        self.seen = []
        self.judge(pace_of(observations), regular_gap(rewards))

    def judge(self, pace: float, gap: int) -> None:
        name = self.task.name
        repeat = self.settings.action_repeat
        episode = self.task.max_steps or PACE_ROWS
        more = min(round(GOOD_PACE / pace), episode // FEWEST_DECISIONS)
        if pace < SLOWEST and more > 1:
            warn(TOO_FINE.format(name=name, pace=pace, repeat=repeat * more))
        elif SHORTEST_GAP <= gap <= episode / 2:
            warn(IN_LUMPS.format(name=name, gap=gap, repeat=repeat * (gap // STEPS_PER_LUMP)))


def pace_of(observations: np.ndarray) -> float:
    """Returns the usual change in a step over the deviation, for the readings that move."""
    values = observations.astype(float)
    changes = np.median(np.abs(np.diff(values, axis=0)), axis=0)
    deviations = np.subtract(*np.quantile(values, [0.84, 0.16], axis=0)) / 2
    moves = (changes > 0) & (deviations > 0)
    if not moves.any():
        return np.inf
    return float(np.quantile(changes[moves] / deviations[moves], 0.75))


def regular_gap(rewards: np.ndarray) -> int:
    """Returns the steps from one reward to the next, or 0 unless they come like clockwork."""
    gaps = np.diff(np.flatnonzero(rewards))
    if len(gaps) < FEWEST_LUMPS:
        return 0
    usual = int(np.median(gaps))
    return usual if (gaps == usual).mean() > 0.7 else 0


ROWS = 1000  # transitions in each look
PATIENCE = 10_000  # transitions, at most, before a lack of reward is a problem
STEPS_ON_A_GPU = 100  # in each look, which waits for the device
ENVS_ON_A_GPU = 16  # whose actions are looked at
NO_REWARD = (
    "No reward has told one action from another in {rows} steps. Try --noise_hold 100 to explore "
    "further, --her for goals, --demos, or a reward for getting closer."
)
STUCK = (
    "{share:.0%} of the latest actions are at their bounds, so the policy hardly explores. If the "
    "return is not rising, try --normalize, --reward_scale 1, a lower -lr_a, or a higher -a."
)
AT_THE_EDGE = (
    "The critics' values are at the edge of --bins ({value:.1f}), and the rewards give about "
    "{earned:.1f}. Try a lower temperature (-a or --initial_alpha), --pessimism 1 or --bins None."
)


class TroubleHint:
    def __init__(self, settings: Settings, task: Task, trainer: Trainer) -> None:
        self.trainer = trainer
        self.continuous = task.continuous
        learning = np.clip((settings.frames - settings.learning_starts) // 2, ROWS, PATIENCE)
        self.patience = settings.learning_starts + learning
        self.waiting: list[Any] = []
        self.said: set[str] = set()
        self.rows = 0
        self.looked = 0
        self.only_reward: float | None = None  # NaN, once there has been another

    def see(self, rows: Experience) -> None:
        on_gpu = isinstance(rows.rewards, Tensor)
        actions = rows.actions[:ENVS_ON_A_GPU] if on_gpu else rows.actions
        self.waiting.append((actions, rows.rewards, rows.discounts))
        self.rows += len(rows)
        may_wait = not on_gpu or len(self.waiting) >= STEPS_ON_A_GPU
        if self.rows >= self.looked + ROWS and may_wait:
            columns = [joined(pieces) for pieces in zip(*self.waiting, strict=True)]
            self.look(*columns)
            self.waiting = []
            self.looked = self.rows

    def look(self, actions: np.ndarray, rewards: np.ndarray, discounts: np.ndarray) -> None:
        # The same reward for every step is none, unless episodes can end.
        per_step = rewards / np.maximum(1 - discounts, 1e-9)
        if self.only_reward is None:
            self.only_reward = float(per_step[0])
        varies = not np.allclose(per_step, self.only_reward, atol=0)
        if varies or (rewards[discounts == 0] != 0).any():
            self.only_reward = np.nan
        elif self.rows >= self.patience:
            self.say(NO_REWARD, rows=self.rows)
        if self.continuous:
            share_at_bounds = (abs(actions[:, : self.continuous]) > 0.99).mean()
            if share_at_bounds > 0.95:
                self.say(STUCK, share=share_at_bounds)
        learner: Any = self.trainer.learner
        scales = [part for part in learner.preparations if isinstance(part, ReturnScale)]
        has_bins = isinstance(learner.returns, BinnedReturns)
        if has_bins and scales and "policy/Q" in self.trainer.latest:
            value = float(self.trainer.latest["policy/Q"])
            limit = scales[0].limit
            mean_return = rewards.mean() / max(1 - discounts.mean(), 1e-9)
            earned = mean_return * limit / scales[0].largest.item()
            if abs(value) > 0.9 * limit and earned / value < 0.4:
                self.say(AT_THE_EDGE, value=value, earned=earned)

    def say(self, message: str, **numbers: float) -> None:
        if message not in self.said:
            self.said.add(message)
            warn(message.format(**numbers))

    def state(self) -> list[Any]:
        return [self.looked, self.only_reward, sorted(self.said)]

    def load_state(self, state: list[Any]) -> None:
        self.looked, self.only_reward, said = state
        self.rows = self.looked
        self.said = set(said)
