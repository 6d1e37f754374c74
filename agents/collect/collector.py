"""Steps groups of envs in lockstep, wherever they run, and gives each step as arrays."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from .group import Group, Outcomes, Start
from .tally import Rounds, Tally

LONGEST_HISTORY = 100_000  # steps; a longer episode is not rebuilt when a run resumes


class Steps(NamedTuple):
    """Holds one step of every env. `Outcomes` describes all fields but the first two."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    valid: np.ndarray
    info: dict[str, Any]


class Collector:
    def __init__(self, groups: list[Group], seed: int, first_env: int = 0) -> None:
        self.groups = groups
        self.seed = seed
        self.first_env = first_env
        self.task = groups[0].task
        self.batched = groups[0].batched
        self.replays = not self.batched  # whether resuming may play an episode's actions again
        ends = np.cumsum([group.count for group in groups]).tolist()
        self.shares = [slice(end - g.count, end) for g, end in zip(groups, ends, strict=True)]
        self.count: int = ends[-1]
        self.finished: list[float] = []  # episode returns, until somebody takes them
        # A lone env that evaluation may borrow starts each episode only when it is needed.
        self.lazy = not groups[0].recipe.auto_reset
        self.stored_states: list[Any] = []  # from a checkpoint, until the envs are given them
        self.restart([0] * self.count)

    def restart(self, episodes: list[int]) -> None:
        self.episodes = episodes
        self.due = True
        if not self.lazy:
            self.ready()

    def ready(self) -> None:
        """Starts the episodes that are due. `observations` then holds what to act on."""
        if self.due:
            self.rebuild(self.episodes, [Start.of(self.task).actions] * self.count)

    def rebuild(self, episodes: list[int], histories: list[np.ndarray]) -> None:
        states = self.stored_states or [None] * self.count
        self.stored_states = []
        starts = [
            Start(self.first_env + env, episodes[env], histories[env], states[env])
            for env in range(self.count)
        ]
        places = []
        for group, share in zip(self.groups, self.shares, strict=True):
            places += group.begin(self.seed, "training", starts[share])
        self.first = self.observations = np.array([observation for observation, _ in places])
        self.episodes = episodes
        self.due = False
        self.tally = Tally(self.count)
        self.rounds = Rounds(self.count, getattr(self.groups[0], "is_staggered", False))
        self.tally.returns[:] = [total for _, total in places]
        self.tally.lengths[:] = list(map(len, histories))
        # `past` holds recent actions as [steps, envs, ...]. Each column ends with its episode's.
        past = np.zeros((self.tally.lengths.max(), self.count, self.task.action_size), np.float32)
        for env, history in enumerate(histories):
            past[len(past) - len(history) :, env] = history
        self.past = deque(past, maxlen=LONGEST_HISTORY if self.replays else 0)

    def send(self, actions: np.ndarray) -> None:
        """Starts a step. Envs in other processes work on it until `receive`."""
        self.actions = actions.copy()
        for group, share in zip(self.groups, self.shares, strict=True):
            group.send(self.actions[share])

    def receive(self) -> Steps:
        """Finishes the step and returns it. If it raises, the collector is as before `send`."""
        step = Outcomes.joined([group.receive() for group in self.groups])
        before = self.observations
        self.observations = step.observations
        self.past.append(self.actions)
        if self.count_ends(step):
            for _ in range(len(self.past) - self.tally.lengths.max()):
                self.past.popleft()
            self.due = self.lazy
        return Steps(before, self.actions, *step[:-1])

    def count_ends(self, step: Outcomes) -> bool:
        """Adds the step to the episode statistics, and returns whether an episode has ended."""
        ended = self.tally.add(step)
        self.finished += ended.values()
        for env in ended:
            self.episodes[env] += 1
        if self.batched:
            self.rounds.add(ended)
        return bool(ended)

    def settle(self) -> None:
        """Brings `finished` up to date, in a collector that lets it fall behind."""

    def abandon(self) -> None:
        """Makes a run that resumes from here start new episodes."""
        if self.due:
            self.episodes = [episode + 1 for episode in self.episodes]
        else:
            self.tally.returns[:] = math.nan

    def env_states(self) -> list[Any]:
        """Returns each env's own state, or None."""
        if self.stored_states:
            return self.stored_states
        states = []
        for group in self.groups:
            states += group.states()
        return states

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {"episodes": list(self.episodes), "env states": self.env_states()}
        if self.due:
            return state | {"due": True}
        state["observations"] = self.observations
        if not self.replays:
            return state
        past = np.array(self.past, np.float32).reshape(-1, self.count, self.task.action_size)
        kept = [length if length <= len(past) else 0 for length in self.tally.lengths]
        return state | {
            "histories": [past[len(past) - length :, env] for env, length in enumerate(kept)],
            "returns": self.tally.returns.tolist(),
            "tallies": self.tally.state(),
            "first": self.first if self.lazy else None,
        }

    def load_state(self, state: dict[str, Any]) -> bool:
        """Restores the envs and returns whether that was exact. If not, all start new episodes."""
        self.stored_states = state["env states"]
        if state.get("due"):
            self.restart(list(state["episodes"]))
            return True
        if self.lazy and self.replays and state["first"] is not None:
            self.restart(list(state["episodes"]))
            self.ready()
            if not np.array_equal(self.first, state["first"]):
                # Replay no action on an env that does not repeat, such as a physical robot.
                return False
            for action in state["histories"][0]:
                if not self.due:
                    self.send(action[None])
                    self.receive()
            self.finished.clear()
        elif self.replays:
            self.rebuild(list(state["episodes"]), state["histories"])
        same = self.replays and np.array_equal(self.observations, state["observations"])
        if same and self.tally.returns.tolist() == state["returns"] and not self.due:
            self.tally.load_state(state["tallies"])
            return True
        self.restart([episode + 1 for episode in state["episodes"]])
        return False
