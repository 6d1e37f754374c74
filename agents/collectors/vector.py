"""The vector collector: steps groups of envs in lockstep, and yields only real transitions."""

import math
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np

from .group import Group, Info, Outcome, Start
from .tally import Tally

LONGEST_HISTORY = 100_000  # steps; a longer episode is not rebuilt when a run resumes


class Transition(NamedTuple):
    observation: np.ndarray
    action: np.ndarray
    reward: float
    next_observation: np.ndarray
    terminated: bool
    truncated: bool
    info: Info | None = None


class Collector:
    def __init__(self, groups: list[Group], seed: int, first_env: int = 0) -> None:
        self.groups, self.seed, self.first_env = groups, seed, first_env
        self.task = groups[0].task
        ends = np.cumsum([group.count for group in groups]).tolist()
        self.shares = [slice(end - g.count, end) for g, end in zip(groups, ends, strict=True)]
        self.count: int = ends[-1]
        self.finished: list[float] = []  # episode returns, until somebody takes them
        self.ahead: list[Outcome] | Exception | None = None
        # A lone env that evaluation may borrow starts each episode only when it is needed.
        self.lazy = not groups[0].recipe.auto_reset
        self.restart([0] * self.count)

    def restart(self, episodes: list[int]) -> None:
        self.episodes, self.due = episodes, True
        if not self.lazy:
            self.ready()

    def ready(self) -> None:
        """Starts the episodes that are due. `observations` then holds what to act on."""
        if self.due:
            self.rebuild(self.episodes, [Start.of(self.task).actions] * self.count)

    def rebuild(self, episodes: list[int], histories: list[np.ndarray]) -> None:
        starts = [
            Start(self.first_env + env, episodes[env], histories[env]) for env in range(self.count)
        ]
        places = [
            place
            for group, share in zip(self.groups, self.shares, strict=True)
            for place in group.begin(self.seed, "training", starts[share])
        ]
        self.observations = np.array([observation for observation, _ in places])
        self.returns = [total for _, total in places]
        self.episodes, self.histories = episodes, [list(history) for history in histories]
        self.tallies, self.due, self.first = [Tally() for _ in places], False, self.observations

    def send(self, actions: np.ndarray) -> None:
        """Starts a step. Envs in other processes work on it until `receive`."""
        self.actions = actions.copy()
        for group, share in zip(self.groups, self.shares, strict=True):
            group.send(self.actions[share])

    def step_ahead(self) -> None:
        """Does the envs' part of `receive` now. What goes wrong is kept for then."""
        try:
            self.ahead = [outcome for group in self.groups for outcome in group.receive()]
        except Exception as error:
            self.ahead = error

    def receive(self) -> list[Transition]:
        """One transition per env. If it raises, the collector is as it was before `send`."""
        if self.ahead is None:
            self.step_ahead()
        outcomes, self.ahead = self.ahead or [], None
        if isinstance(outcomes, Exception):
            raise outcomes
        transitions = []
        before, self.observations = self.observations, np.empty_like(self.observations)
        for env, (following, reward, terminated, truncated, first, info) in enumerate(outcomes):
            action = self.actions[env]
            transitions.append(
                Transition(before[env], action, reward, following, terminated, truncated, info)
            )
            self.returns[env] += reward
            self.tallies[env].add(info)
            self.observations[env] = following if first is None else first
            if terminated or truncated:
                self.finished.append(self.tallies[env].finish(self.returns[env]))
                self.returns[env], self.histories[env], self.tallies[env] = 0.0, [], Tally()
                self.episodes[env] += 1
                self.due = self.lazy
            elif len(self.histories[env]) <= LONGEST_HISTORY:
                self.histories[env].append(action)
        return transitions

    def abandon(self) -> None:
        """Makes a run that resumes from here start new episodes."""
        if self.due:
            self.episodes = [episode + 1 for episode in self.episodes]
        self.returns = [math.nan] * self.count

    def state(self) -> dict[str, Any]:
        if self.due:
            return {"episodes": list(self.episodes), "due": True}
        histories = [
            np.array(history if len(history) <= LONGEST_HISTORY else [], np.float32)
            for history in self.histories
        ]
        return {
            "episodes": list(self.episodes),
            "histories": [history.reshape(-1, self.task.action_size) for history in histories],
            "observations": self.observations,
            "returns": list(self.returns),
            "tallies": list(map(asdict, self.tallies)),
            "first": self.first if self.lazy else None,
        }

    def load_state(self, state: dict[str, Any]) -> bool:
        """Whether the envs came back exactly. If not, they all start new episodes."""
        if state.get("due"):
            self.restart(list(state["episodes"]))
            return True
        if self.lazy and state.get("first") is not None:
            self.restart(list(state["episodes"]))
            self.ready()
            if not np.array_equal(self.first, state["first"]):
                return False  # no action is replayed on an env that does not repeat, such as a rig
            for action in state["histories"][0]:
                if not self.due:
                    self.send(action[None])
                    self.receive()
            self.finished.clear()
        else:
            self.rebuild(list(state["episodes"]), state["histories"])
        exact = np.array_equal(self.observations, state["observations"])
        if exact and self.returns == state["returns"] and not self.due:
            unknown = [{"steps": len(history)} for history in self.histories]
            self.tallies = [Tally(**tally) for tally in state.get("tallies", unknown)]
            return True
        self.restart([episode + 1 for episode in state["episodes"]])
        return False
