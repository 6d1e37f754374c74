"""Presents a batched simulator as a group, with the same outcomes however the simulator resets.

A step in which the simulator only resets an env is not `valid`, so it starts no transition.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..envs.autoreset import ModeCheck, last_observations
from ..envs.checks import Notices, ObservationChecks
from ..envs.families.adapter import each
from ..envs.make import make
from ..envs.masks import ONLY_IN_STEP
from ..envs.own_state import read_state, write_state
from ..envs.recipe import Recipe, derive_seed
from ..envs.simulator import Simulator, on_host
from ..errors import EnvError, own_frames, told
from ..ipc.watchdog import Call, Hung
from .group import Group, LocalGroup, Outcomes, Start, close_env, not_for_a_batch

NO_LAST = (
    "does not give the last observation of an episode in info['final_obs'] (with its action mask "
    "in info['final_info'], if it has one). So at a time limit, the one before stands in for it."
)
RESETS_ALL = (
    "resets all its envs when one is to be reset, so no episode outlasts the shortest. Let its "
    "reset take options={'reset_mask': mask}."
)
FEWEST_TO_STAGGER = 16  # envs


def open_here(recipe: Recipe, count: int = 1, render_mode: str | None = None) -> Group:
    """Returns a group of `count` envs in this process.

    A batched simulator has `recipe.num_envs` envs instead, if its size can be set.
    """
    notices = Notices("", recipe.notices)
    env, task = make(recipe, render_mode, notices, batched=True)
    if isinstance(env, Simulator):
        return BatchedGroup(env, recipe, notices)
    return LocalGroup(recipe, count, render_mode, (env, task, notices))


class BatchedGroup:
    kind = "in a batched simulator"
    batched = True

    def __init__(self, simulator: Simulator, recipe: Recipe, notices: Notices) -> None:
        self.simulator = simulator
        self.task = simulator.task
        self.count = simulator.count
        self.recipe = recipe._replace(auto_reset=True)
        self.check = ObservationChecks(notices)
        self.notices = Notices(self.task.name, False)  # about faults that affect only replay
        self.is_staggered = False  # whether the first episodes have been shortened
        self.lacks_mask = recipe.masks and bool(self.task.options) and not self.task.mask

    def begin(self, seed: int, purpose: str, starts: list[Start]) -> list[tuple[np.ndarray, float]]:
        """Starts a new episode in every env, and returns each observation with a return of 0."""
        self.purpose = purpose
        self.notices.shown = purpose == "training" and not starts[0].env
        self.steps = Call(f"the step of the {purpose} simulator", self.recipe.timeout)
        seed = derive_seed(seed, purpose, starts[0].env, starts[0].episode)
        resets = Call(f"the reset of the {purpose} simulator", self.recipe.timeout)
        self.attempt(resets, lambda: write_state(self.simulator.env, starts[0].state))
        self.observations = self.attempt(resets, lambda: self.reset(seed))
        self.resetting = np.zeros(self.count, bool)
        self.lengths = np.zeros(self.count, int)  # episode lengths, in simulator steps
        self.check_mode = ModeCheck(self.simulator.mode, self.count)
        return [(row, 0.0) for row in self.checked(self.observations)]

    def states(self) -> list[Any]:
        """Returns the simulator's current state for the first env, and None for the others.

        The current state is enough, since no episode is replayed.
        """
        call = Call("the simulator's state_dict", self.recipe.timeout, stoppable=False)
        state = self.attempt(call, lambda: read_state(self.simulator.env))
        return [state] + [None] * (self.count - 1)

    def reset(self, seed: int) -> np.ndarray:
        rows = self.simulator.seen(*self.simulator.reset(seed))
        wanted = self.purpose == "training" and self.count >= FEWEST_TO_STAGGER
        self.is_staggered = wanted and self.simulator.stagger(np.random.default_rng(seed))
        return rows

    def send(self, actions: np.ndarray) -> None:
        self.actions = actions

    def receive(self) -> Outcomes:
        step: Outcomes = self.attempt(self.steps, self.repeated)
        if not np.abs(step.rewards).max() < 3e38:  # replay holds float32
            env = np.argmin(np.abs(step.rewards) < 3e38)
            what = f"returned a non-finite reward ({step.rewards[env]})"
            raise EnvError(f"{self.purpose} env {env} {what}")
        if step.next_observations is not step.observations:
            self.checked(step.next_observations)
        self.observations = self.checked(step.observations)
        return step

    def repeated(self) -> Outcomes:
        """Takes up to `action_repeat` steps with the same actions, and returns them as one.

        An env whose episode ends early spends the remaining repeats in its next episode, where they
        are not counted.
        """
        whole = self.step()
        for _ in range(1, self.recipe.action_repeat):
            going = whole.valid & ~whole.terminated & ~whole.truncated
            if not going.any():
                break
            step = self.step()
            whole = step._replace(
                rewards=whole.rewards + step.rewards * going,
                next_observations=np.where(
                    going[:, None], step.next_observations, whole.next_observations
                ),
                terminated=whole.terminated | (step.terminated & going),
                truncated=whole.truncated | (step.truncated & going),
                valid=whole.valid & (step.valid | ~going),
                info=self.joined_facts(whole.info, step.info, going),
            )
        return whole

    def joined_facts(
        self, earlier: dict[str, Any], later: dict[str, Any], going: np.ndarray
    ) -> dict[str, Any]:
        """Merges the info of two steps, keeping each env's last value of a key.

        The keys of --batch_info are summed instead, as rewards are.
        """
        facts = dict(earlier)
        for key, values in later.items():
            before = earlier.get(key, np.full(self.count, np.nan))
            if key in self.recipe.batch_keys:
                values = values + np.nan_to_num(before)
            facts[key] = np.where(going & ~np.isnan(values), values, before)
        return facts

    def step(self) -> Outcomes:
        raw, rewards, terminated, truncated, info = self.simulator.step(self.actions)
        if self.lacks_mask and "action_mask" in info:
            raise ValueError(ONLY_IN_STEP)
        valid = ~self.resetting
        mode = self.simulator.mode
        if self.purpose == "training":
            self.check_mode(terminated, truncated, info)
        rewards[self.resetting] = terminated[self.resetting] = truncated[self.resetting] = 0
        observations = following = self.simulator.seen(raw, info)
        self.check(self.task.layout, self.simulator.with_keys(raw))
        ended = terminated | truncated
        facts = self.with_final_facts(info, ended & (mode == "SameStep"), valid)
        if mode == "NextStep":
            self.resetting = ended
        elif mode == "SameStep" and ended.any():
            following = observations.copy()
            last = self.last_rows(info, ended)
            following[ended] = self.observations[ended] if last is None else last
            if last is None and (truncated & ~terminated).any():
                self.notices(NO_LAST)

        # Only first episodes are scored, and resetting one env might cut the others' short.
        may_reset = self.purpose == "training" or self.simulator.declared_mode is not None
        ours_to_reset = ended & (mode == "Disabled" and may_reset)
        limit = self.simulator.imposed_limit
        if limit:
            self.lengths = (self.lengths + valid) * ~ended
            ours_to_reset |= self.lengths >= limit
        if ours_to_reset.any():
            fresh = self.simulator.reset_only(ours_to_reset)
            if not self.simulator.declared_mode:  # it may have reset the others too
                others = (fresh != observations).any(axis=1) & ~ours_to_reset
                ours_to_reset |= others
                if others.any():
                    self.notices(RESETS_ALL)
            observations = np.where(ours_to_reset[:, None], fresh, observations)
            truncated |= ours_to_reset & ~terminated
            self.lengths[ours_to_reset] = 0
        self.observations = observations
        return Outcomes(rewards, following, terminated, truncated, valid, facts, observations)

    def last_rows(self, info: dict[str, Any], ended: np.ndarray) -> np.ndarray | None:
        """Returns the last observations of the envs that have ended and been reset since.

        Returns None if `info` lacks those observations or their action masks.
        """
        last = last_observations(info)
        mask = None
        if self.task.shaping.get("masks") == "added":
            mask = info.get("final_info", {}).get("action_mask")
            if mask is None:
                return None
            mask = each(lambda masks: on_host(masks)[ended], mask)
        if last is None:
            return None
        if isinstance(last, list) or getattr(last, "dtype", None) is np.dtype(object):
            last = _stacked([each(on_host, last[env]) for env in np.flatnonzero(ended)])
        else:
            last = each(lambda rows: _of_the_ended(np.asarray(on_host(rows)), ended), last)
        return self.simulator.rows(last, mask, int(ended.sum()))

    def with_final_facts(self, info: Any, reset: np.ndarray, valid: np.ndarray) -> dict[str, Any]:
        facts = self.facts(info, valid)
        if reset.any():
            for key, values in self.facts(info.get("final_info"), reset).items():
                facts[key] = np.where(reset, values, facts.get(key, np.nan))
        return facts

    def facts(self, info: Any, where: np.ndarray) -> dict[str, Any]:
        """Returns the requested entries of `info` that hold one number for each env."""
        if not isinstance(info, dict):
            return {}
        facts = {}
        for key in self.recipe.info_keys:
            values = np.asarray(on_host(info[key])) if key in info else np.zeros(0)
            if values.size == self.count and values.dtype.kind in "biuf":
                given = where & np.asarray(on_host(info.get(f"_{key}", True)))
                facts[key] = np.where(given, values.reshape(-1).astype(float), np.nan)
                is_fit = (abs(facts[key]) < 3e38)[given].all()
            else:
                is_fit = key not in info
            if not is_fit and key in self.recipe.batch_keys:
                raise ValueError(not_for_a_batch(key, values))
        return facts

    def attempt(self, call: Call, work: Callable[[], Any]) -> Any:
        try:
            with self.simulator.guard:
                return call(work)
        except Hung as hung:
            raise EnvError(f"{call.what} {hung}{own_frames(hung.__traceback__)}") from hung
        except (Exception, SystemExit) as error:
            raise EnvError(f"{call.what} raised {told(error)}") from error

    def checked(self, rows: np.ndarray) -> np.ndarray:
        finite = np.isfinite(self.task.layout.floats(rows))
        if not finite.all():
            env, position = np.argwhere(~finite)[0]
            where = f"{self.task.layout.floats(rows)[env, position]} at position {position}"
            raise EnvError(f"{self.purpose} env {env} returned a non-finite observation ({where})")
        return rows

    def close(self) -> None:
        close_env(self.simulator, self.recipe)


def _of_the_ended(rows: np.ndarray, ended: np.ndarray) -> np.ndarray:
    """Returns the rows of the ended envs, whether the simulator gave all rows or only those."""
    return rows if len(rows) == ended.sum() else rows[ended]


def _stacked(trees: list[Any]) -> Any:
    first = trees[0]
    if isinstance(first, dict | tuple):
        keys = first if isinstance(first, dict) else range(len(first))
        return {key: _stacked([tree[key] for tree in trees]) for key in keys}
    return np.array(trees)
