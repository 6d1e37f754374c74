"""A run that is entered from the user's own loop, with `act` and `observe`.

The ordinary loop steps a `Puppet` env, which returns what the caller has just passed in.
"""

import time
from contextlib import ExitStack
from pathlib import Path
from types import TracebackType
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces

from .config.flags import parse_mapping
from .envs.given import flags_for
from .envs.layout import Layout
from .errors import Diverged, UserError
from .ipc.stop import Stop
from .log import afresh, hushed, warn
from .realtime.loop import RealtimeLoop
from .realtime.waits import Waits
from .session import build_supervisor
from .train.builders import Builders
from .train.launch import open_folder
from .train.sync import Stretch, SyncLoop

# These change how an env is stepped or scored, which is up to the caller.
NEED_AN_ENV = (
    "env", "wrappers", "action_repeat", "pixels", "her", "eval_runs", "stop_at", "episodes",
    "saved_model",
)  # fmt: skip
FEWEST_UPDATES = 500  # in which the actor learns to copy a controller
TOO_SOON = (
    "The agent takes over before it has learned to copy the controller, so its actions are nearly "
    "random. Let it watch for {} updates, which begin after learning_starts={} steps."
)


class Puppet(gym.Env[Any, Any]):
    spec = gym.envs.registration.EnvSpec("Agent")  # which names the run

    def __init__(self, observation_space: Any, action_space: Any) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.first: Any = None
        self.outcome: Any = None

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.first, {}

    def step(self, action: Any) -> Any:
        return self.outcome


class Agent:
    """Learns inside your own loop. Leaving its `with` block saves the run in `folder`.

    It takes the flags of `train`, and `max_episode_steps` if you know it, for a preset to go by.
    Observations, actions and rewards are in the env's own units.
    """

    builders: ClassVar[Builders]  # run.py's
    folder: Path

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        max_episode_steps: int | None = None,
        **flags: Any,
    ) -> None:
        typed = parse_mapping(flags)
        for name in (name for name in NEED_AN_ENV if typed.get(name)):
            raise UserError(f"{name} is for a run that steps the env itself. Leave it out.")
        self._puppet = Puppet(observation_space, action_space)
        self._proposed: Any = None  # what `act` has returned, until it is observed
        self._is_open = False
        has_mask = "action_mask" in getattr(observation_space, "spaces", ())
        typed = {"masks": has_mask} | typed | {"eval_runs": 0, "origin": {}}
        typed = flags_for(_with_limit(self._puppet, max_episode_steps), typed)

        with afresh(), ExitStack() as stack, ExitStack() as while_building:
            self._supervisor = build_supervisor(self.builders, stack, typed, Stop(), while_building)
            assert isinstance(self._supervisor.loop, SyncLoop)
            self._loop = self._supervisor.loop
            self._loop.collector.replays = False
            self._waits = self._loop.waits if isinstance(self._loop, RealtimeLoop) else Waits()
            self._task = self._loop.collector.task
            self._layout = Layout(observation_space, {"images": "none"})
            self.folder = open_folder(stack, self._supervisor).absolute()
            stack.enter_context(self._supervisor.running(self.folder))
            if self._supervisor.status.saved < 0:
                self._save()
                (self.folder / "policy.pt").unlink()  # untrained, and so not to be loaded
            self._stack = stack.pop_all()
        self._is_open = True

    def act(self, observation: Any) -> Any:
        """Returns an exploring action. Follow it with `observe`, whichever action you apply."""
        self._check_open()
        if self._proposed is not None:
            raise UserError(
                "act was called twice. Call observe after each act, or cut_episode if the step "
                "gave no usable reading."
            )
        with self._waits.counting():
            self._check("observation", observation)
            self._see(observation)
            if self._loop.trainer.is_watching and self._loop.updates < FEWEST_UPDATES:
                warn(TOO_SOON.format(FEWEST_UPDATES, self._loop.learning_starts))
            [action] = self._loop.decide()
            if self._loop.trainer.allowed is not None:  # it began by watching a controller
                numbers = action[: self._task.continuous]
                numbers.clip(*self._loop.trainer.allowed, out=numbers)
            self._proposed = self._task.actions.from_env(self._task.actions.to_env(action))
            return self._task.actions.to_env(action)

    def observe(
        self,
        observation: Any,
        action: Any,
        reward: float,
        next_observation: Any,
        terminated: bool,
        truncated: bool,
        info: dict[str, Any] | None = None,
    ) -> None:
        """Stores a step and learns. `action` is the one that was applied, whoever chose it."""
        self._check_open()
        with self._waits.counting(ends_step=True):
            self._check("observation", observation)
            self._check("next_observation", next_observation)
            if np.size(reward) != 1 or not abs(float(np.squeeze(reward))) < 3e38:
                raise UserError(f"The reward is {reward}. Give one finite number.")
            self._apply(observation, self._task.actions.checked(action))
            ends = bool(terminated), bool(truncated)
            self._puppet.outcome = next_observation, reward, *ends, info or {}
            self._advance()

    def cut_episode(self) -> None:
        """Ends the episode at the last reading that was stored, and forgets any action since."""
        self._check_open()
        self._proposed = None
        self._loop.cut_episodes()

    def save(self) -> None:
        """Writes the policy and a checkpoint to `folder`, and returns when they are there."""
        self._check_open()
        self._save()

    def _save(self) -> None:
        self._supervisor.checkpoint()
        if isinstance(self._loop, RealtimeLoop):
            self._loop.trainer.read(waits=True)

    def _apply(self, observation: Any, applied: np.ndarray) -> None:
        """Makes `applied` the action of the loop's next step."""
        self._loop.trainer.is_watching = self._proposed is None
        if self._proposed is None:  # another controller is in charge
            self._see(observation)
            self._loop.decide()
        if self._proposed is None or not np.array_equal(applied, self._proposed):
            self._loop.unanswered = applied[None]
        self._proposed = None

    def _advance(self) -> None:
        loop = self._loop
        supervisor = self._supervisor
        start = time.perf_counter()
        until = loop.frames + 1
        with hushed(supervisor.settings.quiet), torch.inference_mode(False), torch.enable_grad():
            loop.advance(Stretch(until, until, supervisor.schedule, supervisor.stop))
            supervisor.status.train_s += time.perf_counter() - start
            supervisor.attend()

    def _see(self, observation: Any) -> None:
        """Begins an episode with it, or lets it replace the last reading, which may be older."""
        collector = self._loop.collector
        if collector.due:
            self._puppet.first = observation
            collector.ready()
        elif not self._task.shaping.keys() & {"frame_stack", "action_history"}:
            collector.observations = self._task.observation(observation)[None]

    def _check(self, name: str, observation: Any) -> None:
        try:
            numbers = self._layout.vector(observation)
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(f"The {name} does not fit {self._layout.space}: {error}.") from None
        if not np.isfinite(numbers).all():
            place = int(np.isfinite(numbers).argmin())
            raise UserError(
                f"The {name} has {numbers[place]} at position {place}. Give a finite one, or call "
                "cut_episode to go on with a new episode."
            )

    def _check_open(self) -> None:
        if not self._is_open:
            raise UserError(f"The agent is closed. Make one with resume={str(self.folder)!r}.")

    def __enter__(self) -> "Agent":
        return self

    def __exit__(
        self, kind: Any, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close(saves=not isinstance(error, Diverged))

    def close(self, saves: bool = True) -> None:
        """Saves the run. A `with` block does this for you."""
        if self._is_open:
            self._is_open = False
            with self._stack:
                if saves:
                    self._supervisor.checkpoint()


def _with_limit(env: gym.Env[Any, Any], steps: int | None) -> gym.Env[Any, Any]:
    """A limit that is only declared: the caller says when an episode ends."""
    if steps is None:
        return env
    limited = gym.wrappers.TimeLimit(env, steps)
    limited.step = env.step  # type: ignore[method-assign]
    return limited
