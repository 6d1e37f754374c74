"""How a batched simulator starts an env's next episode. It is never assumed.

In Gymnasium's words it does so in the "NextStep", in the "SameStep" that ends the episode, or that
is "Disabled". A simulator that does not say which is stepped at random until it shows.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from .simulator import Simulator

MODES = {"next": "NextStep", "same": "SameStep", "never": "Disabled"}  # by the flag's value
REMEDY = "Say how it resets, with --autoreset same, next or never"
MOST_STEPS = 1000  # of the trial, unless the time limit is later
ENOUGH_ENDS = 20
MOST = 0.85  # of the ends
FINAL_KEYS = ("final_obs", "final_observation")


def last_observations(info: dict[str, Any]) -> Any:
    """What a simulator that resets in the same step says that the envs saw last, or None."""
    return next((info[key] for key in FINAL_KEYS if key in info), None)


class Ends(NamedTuple):
    """What happened to the envs whose episode ended in one step, with a row for each of them."""

    before: np.ndarray  # the observations before that step
    at_the_end: np.ndarray
    after: np.ndarray  # those of the following step, as are the rest
    rewards: np.ndarray
    is_still_over: np.ndarray
    is_still_late: np.ndarray  # truncated in both steps


def find_mode(simulator: "Simulator", seed: int) -> str | None:
    """Returns None if no episode ended, or if the steps around the ends could mean either."""
    task = simulator.task
    rng = np.random.default_rng(seed)
    before = rows = simulator.seen(*simulator.reset(seed))
    ended = was_late = np.zeros(simulator.count, bool)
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
    return judged(Ends(*map(np.concatenate, zip(*ends, strict=True)))) if ends else None


def judged(ends: Ends) -> str | None:
    if ends.is_still_late.any() or ends.is_still_over.mean() > MOST:
        return "Disabled"
    # The reset is where the observations jump further.
    rows = np.array(ends[:3], float)
    first, second = (np.abs(np.diff(rows, axis=0)) / (rows.std(axis=(0, 1)) + 1e-30)).mean(axis=2)
    jumps_first = (first > second).mean() > MOST
    jumps_second = (second > first).mean() > MOST
    if np.ptp(ends.rewards) or ends.is_still_over.any():  # a step that only resets is always alike
        return None if jumps_second else "SameStep"
    return "SameStep" if jumps_first else "NextStep" if jumps_second else None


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
        is_suspect = terminated | truncated if self.mode == "NextStep" else truncated & ~terminated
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
