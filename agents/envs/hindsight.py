"""The env's half of hindsight relabelling: it alone can say what another goal would have paid.

When an episode ends, `info["hindsight"]` is `[steps, goals, 1 + 3 n]`. For each step and new goal,
that is the step after which the goal was achieved, and then for each of the next n steps the
reward, the part of it that `compute_reward` gave, and whether it terminates. buffers/her.py makes
the rows.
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
LONGEST = 1000  # steps, after which an episode's steps so far are relabelled
MOST_WATCHED = 1000  # items of a container. Of a larger one, only the length is watched


class Step(NamedTuple):
    achieved: np.ndarray  # after it
    info: dict[str, Any]
    paid: float  # by compute_reward, for the real goal
    other_reward: float  # what does not depend on the goal, such as the cost of a crash
    other_end: bool


class Tap(gym.ObservationWrapper[Any, Any, Any]):
    """Keeps the latest goals, since a wrapper above it may rescale them."""

    def observation(self, observation: Any) -> Any:
        self.latest = {key: np.array(observation[key]) for key in GOALS}
        return observation


def _tap_above(judge: object, env: gym.Env[Any, Any]) -> Tap | None:
    """Puts one between the layer that has `compute_reward` and the next, if there is one."""
    for layer in layers(env):
        if isinstance(layer, gym.Wrapper) and layer.env is judge:
            space = layer.env.observation_space
            if isinstance(layer, Tap):  # an env object has been through this before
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
        self.pays, self.ends = (method_of(env, f"compute_{n}") for n in ("reward", "terminated"))
        self.takes_batches: bool | None = None
        self.fruitless = 0.0  # episodes so far, unless another goal has ever changed a reward
        _check_interface(env.observation_space, self.pays)
        self.judges = [
            getattr(method, "__self__", env.unwrapped) for method in (self.pays, self.ends)
        ]
        self.own_view = _tap_above(self.judges[0], env)
        self.is_rescaled = False
        if self.own_view is not None:
            own, shown = (layer.observation_space for layer in (self.own_view, env))
            self.is_rescaled = own[GOALS[0]] != shown[GOALS[0]]  # type: ignore[index]
        self.episodes = 0

    def reset(self, **options: Any) -> tuple[Any, dict[str, Any]]:
        seed = options.get("seed")
        self.rng = np.random.default_rng(None if seed is None else [seed, 1])  # not the env's own
        self.log: list[Step] = []
        self.best_without_end = -math.inf
        observation, info = self.env.reset(**options)
        self.desired = self.goals_in(observation)[1]
        return observation, info

    def goals_in(self, observation: Any) -> list[np.ndarray]:
        """The achieved and the desired one, in the units that `compute_reward` knows."""
        if self.own_view is not None:
            own = self.own_view.latest
            # It is remembered, since a rescaling leaves some goals as they are, such as 0.
            self.is_rescaled |= not np.array_equal(own[GOALS[0]], observation[GOALS[0]])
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
        """One goal at a time, since not every env takes a batch; or else as a batch of one."""
        given = (
            (achieved[None], goal[None], [info]) if self.takes_batches else (achieved, goal, info)
        )
        try:
            reward = float(np.squeeze(self.pays(*given)))
        except (ValueError, IndexError, TypeError):
            if self.takes_batches is not None:
                raise
            self.takes_batches = True
            return self.ask(achieved, goal, info)
        self.takes_batches = bool(self.takes_batches)
        return reward, self.ends is not None and bool(np.squeeze(self.ends(*given)))

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        achieved, desired = self.goals_in(observation)
        paid, won = self.judge(achieved, desired, info)
        before = self.desired
        self.desired = desired
        if not np.array_equal(before, desired):  # it may have paid for the goal that it had before
            earlier, real = self.judge(achieved, before, info), np.squeeze(reward)  # type: ignore[call-overload]
            paid, won = min((paid, won), earlier, key=lambda verdict: abs(real - verdict[0]))
        inferred = self.ends is None and bool(terminated and info.get("is_success"))
        other = float(np.squeeze(reward)) - paid, bool(terminated) and not (won or inferred)  # type: ignore[call-overload]
        self.log.append(Step(achieved, _with_own_arrays(info), paid, *other))
        if not terminated:
            self.best_without_end = max(self.best_without_end, paid)
            if self.ends is None and info.get("is_success") and paid > 0:
                self.best_without_end = math.inf
        if terminated or truncated or len(self.log) == LONGEST:
            # For an env without compute_terminated: the pay at which it did end, and did not.
            table = self.relabelled()
            lowest = paid if inferred else math.inf
            if self.ends is None and "is_success" in info and table[..., 2].max() > 0:
                # A prize is presumed to end the episode, until a real success goes on.
                lowest = min(lowest, self.judge(achieved, achieved, info)[0])
            info = info | {"hindsight": table, "hindsight_ends": [lowest, self.best_without_end]}
        return observation, reward, terminated, truncated, info

    def stream(self) -> str:
        """Where the env's own random numbers are."""
        return repr(getattr(getattr(self.np_random, "bit_generator", None), "state", None))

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
        log, self.log, drawn = self.log, [], self.stream()
        table = np.zeros((len(log), self.goals, 1 + 3 * self.steps))
        for now, lines in enumerate(table):
            for line in lines:
                line[0] = future = self.rng.integers(now, len(log))
                for ahead, step in enumerate(log[now : now + self.steps]):
                    paid, won = self.judge(step.achieved, log[future].achieved, step.info)
                    line[1 + 3 * ahead :][:3] = (
                        step.other_reward + paid,
                        paid,
                        won or step.other_end,
                    )
        if not np.isfinite(table).all():
            raise ValueError("compute_reward gave a non-finite reward")
        if drawn != self.stream():
            _distrust("judging other goals draws random numbers, and so may change the episode")
        for name, described in self.containers().items():
            if before.get(name) != described:
                _distrust(f"judging a goal changes the env's {name!r} in place")
        same = (table[..., 2] == np.array([[step.paid] for step in log])).all()
        self.fruitless = self.fruitless + 1 if same else math.nan
        if self.fruitless == PATIENCE:
            _distrust(
                "no other goal has changed a reward. compute_reward must judge by its two goals"
            )
        return table


def _distrust(problem: str) -> None:
    warn(f"--her cannot be trusted on this env: {problem}.")


def _with_own_arrays(info: dict[str, Any]) -> dict[str, Any]:
    """An env may fill the same array again at the next step."""
    return {
        key: _with_own_arrays(value)
        if isinstance(value, dict)
        else value.copy()
        if isinstance(value, np.ndarray | list)
        else value
        for key, value in info.items()
    }


def _check_interface(space: spaces.Space[Any], pays: object) -> None:
    parts = dict(space.items()) if isinstance(space, spaces.Dict) else {}
    missing = [f"the key {key!r} in a Dict observation" for key in GOALS if key not in parts]
    missing += ["a method compute_reward(achieved_goal, desired_goal, info)"] * (pays is None)
    if missing:
        raise UserError(f"--her needs an env with goals, and this one lacks {'; '.join(missing)}.")
    achieved, desired = (parts[key] for key in GOALS)
    if (
        achieved.shape is None
        or achieved.shape != desired.shape
        or is_image(achieved, {"images": "all"})
    ):
        raise UserError(
            "--her needs achieved_goal and desired_goal to be vectors of one shape, and they are "
            f"{achieved} and {desired}."
        )
