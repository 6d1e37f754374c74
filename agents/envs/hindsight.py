"""Does the env's half of hindsight relabelling: only the env knows another goal's reward.

When an episode ends, `info["hindsight"]` has the shape `[steps, goals, 1 + 3 n]`. For each step and
new goal, it holds the step after which the goal was achieved, and then for each of the next n steps
the reward, the part of it that `compute_reward` gave, and whether it terminates. buffers/her.py
makes the transitions.
"""

import math
from collections import deque
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from ..errors import UserError
from ..log import warn
from .checks import layers
from .layout import is_image
from .masks import method_of

GOALS = ("achieved_goal", "desired_goal")
HINDSIGHT_KEYS = ("hindsight", "hindsight_ends")
PATIENCE = 10  # episodes
LONGEST = 1000  # after this many steps, an episode's steps so far are relabelled
MOST_WATCHED = 1000  # if a container has more items than this, only its length is watched


class Step(NamedTuple):
    achieved: np.ndarray  # the goal achieved after the step
    info: dict[str, Any]
    paid: float  # what compute_reward gave for the real goal
    other_reward: float  # what does not depend on the goal, such as the cost of a crash
    other_end: bool


class Tap(gym.ObservationWrapper[Any, Any, Any]):
    """Keeps the latest goals, since a wrapper above it may rescale them."""

    def observation(self, observation: Any) -> Any:
        self.latest = {key: np.array(observation[key]) for key in GOALS}
        return observation


def _tap_above(judge: object, env: gym.Env[Any, Any]) -> Tap | None:
    """Inserts a `Tap` between `judge`, the layer with `compute_reward`, and the wrapper around it.

    Returns the tap, or None if there is no such wrapper or `judge` does not observe the goals.
    """
    for layer in layers(env):
        if isinstance(layer, gym.Wrapper) and layer.env is judge:
            space = layer.env.observation_space
            if isinstance(layer, Tap):  # an env object that is used again has its tap already
                return layer
            if isinstance(space, spaces.Dict) and space.keys() >= set(GOALS):
                layer.env = Tap(layer.env)
                return layer.env
    return None


class Hindsight(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], goals: int, steps: int) -> None:
        super().__init__(env)
        self.goals = goals
        self.steps = steps
        self.pays = method_of(env, "compute_reward")
        self.ends = method_of(env, "compute_terminated")
        self.takes_batches: bool | None = None
        self.fruitless = 0.0  # counts episodes, and is NaN once another goal has changed a reward
        _check_interface(env.observation_space, self.pays)
        self.judges = [
            getattr(method, "__self__", env.unwrapped) for method in (self.pays, self.ends)
        ]
        self.own_view = _tap_above(self.judges[0], env)
        self.is_rescaled = False
        if self.own_view is not None:
            own = self.own_view.observation_space
            shown = env.observation_space
            self.is_rescaled = own[GOALS[0]] != shown[GOALS[0]]  # type: ignore[index]
        self.episodes = 0

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        seed = options.get("seed")
        # The extra 1 makes this stream differ from the env's own, which has the same seed.
        self.rng = np.random.default_rng(None if seed is None else [seed, 1])
        self.log: list[Step] = []
        self.best_without_end = -math.inf
        observation, info = self.env.reset(**options)
        self.desired = self.goals_in(observation)[1]
        return observation, info

    def goals_in(self, observation: Any) -> list[np.ndarray]:
        """Returns the achieved and the desired goal, in the units that `compute_reward` knows."""
        if self.own_view is not None:
            own = self.own_view.latest
            # The flag stays set, since a rescaling leaves some goals as they are, such as 0.
            if not np.array_equal(own[GOALS[0]], observation[GOALS[0]]):
                self.is_rescaled = True
            if self.is_rescaled:
                observation = own
        return [np.array(observation[key]) for key in GOALS]

    def judge(self, achieved: Any, goal: Any, info: dict[str, Any]) -> tuple[float, bool]:
        """Returns the reward and whether it terminates. The env's attributes stay as they were."""
        before = [dict(vars(judge)) for judge in self.judges]
        verdict = self.ask(achieved, goal, info)
        for judge, attributes in zip(self.judges, before, strict=True):
            for name, value in attributes.items():
                if vars(judge).get(name) is not value:
                    vars(judge)[name] = value
                    _distrust(f"judging a goal changes the env's {name!r}, which is put back")
        return verdict

    def ask(self, achieved: Any, goal: Any, info: dict[str, Any]) -> tuple[float, bool]:
        """Returns the env's reward for one goal, and whether it terminates.

        Not every env takes a batch, so the goal is passed alone, or failing that as a batch of one.
        """
        given: tuple[Any, Any, Any]
        if self.takes_batches:
            given = achieved[None], goal[None], [info]
        else:
            given = achieved, goal, info
        try:
            reward = float(np.squeeze(self.pays(*given)))
        except (ValueError, IndexError, TypeError):
            if self.takes_batches is not None:
                raise
            self.takes_batches = True
            return self.ask(achieved, goal, info)
        if self.takes_batches is None:
            self.takes_batches = False
        terminates = self.ends is not None and bool(np.squeeze(self.ends(*given)))
        return reward, terminates

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        achieved, desired = self.goals_in(observation)
        paid, won = self.judge(achieved, desired, info)
        before = self.desired
        self.desired = desired
        real_reward = np.squeeze(reward)  # type: ignore[call-overload]
        if not np.array_equal(before, desired):
            # The env may have paid for its previous goal, so take the verdict nearer its reward.
            earlier = self.judge(achieved, before, info)
            paid, won = min((paid, won), earlier, key=lambda verdict: abs(real_reward - verdict[0]))
        inferred_win = self.ends is None and bool(terminated and info.get("is_success"))
        other_reward = float(real_reward) - paid
        other_end = bool(terminated) and not (won or inferred_win)
        self.log.append(Step(achieved, _with_own_arrays(info), paid, other_reward, other_end))
        if not terminated:
            self.best_without_end = max(self.best_without_end, paid)
            if self.ends is None and info.get("is_success") and paid > 0:
                self.best_without_end = math.inf
        if terminated or truncated or len(self.log) == LONGEST:
            table = self.relabelled()
            # For an env without compute_terminated, report the lowest goal reward that ended the
            # episode and the highest that did not.
            lowest = paid if inferred_win else math.inf
            if self.ends is None and "is_success" in info and table[..., 2].max() > 0:
                # A positive goal reward is presumed to end the episode, until an episode goes on
                # after a real success.
                lowest = min(lowest, self.judge(achieved, achieved, info)[0])
            info = info | {"hindsight": table, "hindsight_ends": [lowest, self.best_without_end]}
        return observation, reward, terminated, truncated, info

    def stream(self) -> str:
        """Returns the state of the env's own random generator, as text."""
        bit_generator = getattr(self.np_random, "bit_generator", None)
        return repr(getattr(bit_generator, "state", None))

    def containers(self) -> dict[str, object]:
        """Describes the env's attributes that can change in place, in the first episodes only."""
        described: dict[str, object] = {}
        if self.episodes > PATIENCE:
            return described
        for judge in self.judges:
            for name, value in vars(judge).items():
                if isinstance(value, list | dict | set | deque | np.ndarray):
                    size = value.size if isinstance(value, np.ndarray) else len(value)
                    described[name] = repr(value) if size <= MOST_WATCHED else size
        return described

    def relabelled(self) -> np.ndarray:
        self.episodes += 1
        before = self.containers()
        log = self.log
        self.log = []
        stream_before = self.stream()
        table = np.zeros((len(log), self.goals, 1 + 3 * self.steps))
        for now, lines in enumerate(table):
            for line in lines:
                future = self.rng.integers(now, len(log))
                line[0] = future
                for ahead, step in enumerate(log[now : now + self.steps]):
                    paid, won = self.judge(step.achieved, log[future].achieved, step.info)
                    reward = step.other_reward + paid
                    terminates = won or step.other_end
                    start = 1 + 3 * ahead
                    line[start : start + 3] = reward, paid, terminates
        if not np.isfinite(table).all():
            raise ValueError("compute_reward gave a non-finite reward")
        if stream_before != self.stream():
            _distrust("judging other goals draws random numbers, and so may change the episode")
        for name, described in self.containers().items():
            if before.get(name) != described:
                _distrust(f"judging a goal changes the env's {name!r} in place")
        rewards_are_unchanged = (table[..., 2] == np.array([[step.paid] for step in log])).all()
        if rewards_are_unchanged:
            self.fruitless += 1
        else:
            self.fruitless = math.nan
        if self.fruitless == PATIENCE:
            _distrust(
                "no other goal has changed a reward. compute_reward must judge by its two goals"
            )
        return table


def _distrust(problem: str) -> None:
    warn(f"--her cannot be trusted on this env: {problem}.")


def _with_own_arrays(info: dict[str, Any]) -> dict[str, Any]:
    """Copies `info` with its arrays and lists, since an env may refill them at the next step."""
    copied: dict[str, Any] = {}
    for key, value in info.items():
        if isinstance(value, dict):
            copied[key] = _with_own_arrays(value)
        elif isinstance(value, np.ndarray | list):
            copied[key] = value.copy()
        else:
            copied[key] = value
    return copied


def _check_interface(space: spaces.Space[Any], pays: object) -> None:
    parts = dict(space.items()) if isinstance(space, spaces.Dict) else {}
    missing = [f"the key {key!r} in a Dict observation" for key in GOALS if key not in parts]
    if pays is None:
        missing.append("a method compute_reward(achieved_goal, desired_goal, info)")
    if missing:
        raise UserError(f"--her needs an env with goals, and this one lacks {'; '.join(missing)}.")
    achieved, desired = (parts[key] for key in GOALS)
    have_one_shape = achieved.shape is not None and achieved.shape == desired.shape
    if not have_one_shape or is_image(achieved, {"images": "all"}):
        raise UserError(
            "--her needs achieved_goal and desired_goal to be vectors of one shape, and they are "
            f"{achieved} and {desired}."
        )
