"""Finds out how a batched simulator starts an env's next episode. The mode is never assumed.

In Gymnasium's words, it resets in the "NextStep" or in the "SameStep" that ends the episode, or
resetting is "Disabled". A simulator that does not declare its mode is stepped with random actions
until the mode shows.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from .simulator import Simulator

MODES = {"next": "NextStep", "same": "SameStep", "never": "Disabled"}  # by the flag's value
REMEDY = "Say how it resets, with --autoreset same, next or never"
MOST_STEPS = 1000  # the trial's greatest length, unless the time limit is longer
ENOUGH_ENDS = 20
MOST = 0.85  # more than this share of the episode ends must agree
FINAL_KEYS = ("final_obs", "final_observation")


def last_observations(info: dict[str, Any]) -> Any:
    """Returns the final observations that a same-step reset reports in `info`, or None."""
    for key in FINAL_KEYS:
        if key in info:
            return info[key]
    return None


class Ends(NamedTuple):
    """Records the envs whose episode ended in one step. Each field has an entry for each env."""

    before: np.ndarray  # the observations before that step
    at_the_end: np.ndarray
    after: np.ndarray  # this field and those below come from the following step
    rewards: np.ndarray
    is_still_over: np.ndarray
    is_still_late: np.ndarray  # truncated in both steps


def find_mode(simulator: "Simulator", seed: int) -> str | None:
    """Returns None if no episode ended, or if the steps around the ends could mean either."""
    task = simulator.task
    rng = np.random.default_rng(seed)
    rows = simulator.seen(*simulator.reset(seed))
    before = rows
    ended = np.zeros(simulator.count, bool)
    was_late = np.zeros(simulator.count, bool)
    ends: list[Ends] = []
    # A termination may come and go without a reset, so the trial lasts past the time limit.
    fewest_steps = (simulator.own_limit or 0) + 1
    for step in range(1, max(MOST_STEPS, fewest_steps) + 1):
        actions = task.actions.random(simulator.count, rng, task.masks(rows))
        raw, rewards, terminated, truncated, info = simulator.step(actions)
        if last_observations(info) is not None:
            return "SameStep"
        after = simulator.seen(raw, info)
        is_over = terminated | truncated
        if ended.any():
            columns = before, rows, after, rewards, is_over, truncated & was_late
            ends.append(Ends(*(column[ended] for column in columns)))
        before = rows
        rows = after
        ended = is_over
        was_late = truncated
        if step >= fewest_steps and sum(len(own.rewards) for own in ends) >= ENOUGH_ENDS:
            break
    if not ends:
        return None
    joined = [np.concatenate(column) for column in zip(*ends, strict=True)]
    return judged(Ends(*joined))


def judged(ends: Ends) -> str | None:
    if ends.is_still_late.any() or ends.is_still_over.mean() > MOST:
        return "Disabled"
    # The reset is where the observations jump further.
    rows = np.array([ends.before, ends.at_the_end, ends.after], float)
    jumps = np.abs(np.diff(rows, axis=0)) / (rows.std(axis=(0, 1)) + 1e-30)
    first, second = jumps.mean(axis=2)
    jumps_first = (first > second).mean() > MOST
    jumps_second = (second > first).mean() > MOST
    # A step that only resets always gives the same reward, and never ends an episode.
    next_step_is_real = np.ptp(ends.rewards) or ends.is_still_over.any()
    if next_step_is_real:
        return None if jumps_second else "SameStep"
    if jumps_first:
        return "SameStep"
    if jumps_second:
        return "NextStep"
    return None


class ModeCheck:
    """Notices, at any time in a run, that the steps contradict the mode."""

    PATIENCE = 50  # steps

    def __init__(self, mode: str | None, count: int) -> None:
        self.mode = mode
        self.ends_in_a_row = np.zeros(count, int)

    def __call__(self, terminated: np.ndarray, truncated: np.ndarray, info: Any) -> None:
        if not (terminated.any() or truncated.any()):
            self.ends_in_a_row[:] = 0
            return
        # Episodes of one step may terminate each time, unless a step is spent on the reset.
        resets_in_next_step = self.mode == "NextStep"
        is_suspect = (terminated | truncated) if resets_in_next_step else (truncated & ~terminated)
        self.ends_in_a_row = (self.ends_in_a_row + 1) * is_suspect
        if self.mode is None:
            problem = "an episode has ended, and its steps have not shown what follows"
        elif self.mode != "SameStep" and last_observations(info) is not None:
            problem = "it gives a final observation, and so resets in the same step"
        elif self.ends_in_a_row.max() >= self.PATIENCE:
            problem = "an env stays at its episode's end, and so has not been reset"
        else:
            return
        raise ValueError(f"{problem}. {REMEDY}")
