"""Plays whole episodes on an env of its own and the same seeds each time."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import torch

from ..collect.group import Group, Start
from ..collect.tally import Return, Tally
from ..errors import Diverged
from ..log import warn

FALLBACK_MAX_STEPS = 10_000  # for an env with no time limit, which might never end


class Episode(NamedTuple):
    """Each array has a row for each step. Observations and actions are as the learner has them."""

    observations: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    terminated: bool


@runtime_checkable
class HasMemory(Protocol):
    def reset(self) -> None: ...


class Evaluator:
    def __init__(
        self,
        group: Group,
        act: Callable[[np.ndarray], np.ndarray],
        seed: int,
        episodes: int,
        max_steps: int | None = None,
        generator: torch.Generator | None = None,
    ) -> None:
        """If `act` draws from a `generator`, each evaluation gets the same random numbers."""
        self.group = group
        self.act = act
        self.seed = seed
        self.episodes = episodes
        self.generator = generator
        self.env_state: Any = None  # the env's own, which each episode starts from
        self.keeps = 0  # how many of the episodes go into `kept`
        self.kept: list[Episode] = []
        self.max_steps = max_steps or group.task.max_steps or FALLBACK_MAX_STEPS
        self.mention_cut = max_steps is None

    def __call__(self, before_step: Callable[[], object] = bool) -> list[float] | None:
        """Returns the episodes' returns, or None as soon as `before_step` is true."""
        if self.generator is not None:
            self.generator.manual_seed(self.generator.initial_seed())
        self.kept = []
        returns = list[float]()
        while len(returns) < self.episodes:
            played = self.side_by_side(len(returns), before_step)
            if played is None:
                return None
            returns += played
        return returns

    def side_by_side(self, first: int, before_step: Callable[[], object]) -> list[float] | None:
        """Only the first episode of each env counts, or short ones would count more often."""
        group = self.group
        tally = Tally(self.group.count)
        ended = dict[int, Return]()
        wanted = range(min(group.count, self.episodes - first))
        starts = [Start.of(group.task, first + env, self.env_state) for env in range(group.count)]
        observations = np.array([row for row, _ in group.begin(self.seed, "evaluation", starts)])
        if isinstance(self.act, HasMemory):
            self.act.reset()
        traces: dict[int, list[tuple]] = {env: [] for env in wanted if first + env < self.keeps}
        for _ in range(self.max_steps):
            if before_step():
                return None
            actions = self.act(observations)
            if np.isnan(actions).any():
                raise Diverged("an action became non-finite")
            group.send(actions)
            step = group.receive()
            for env in traces.keys() - ended.keys():
                taken = observations[env].copy(), actions[env].copy()
                traces[env].append((*taken, step.rewards[env], step.terminated[env]))
            observations = step.observations
            now = tally.add(step)
            if now:
                ended = now | ended
                if all(env in ended for env in wanted):
                    break
        else:
            ended = tally.finish(np.array(wanted)) | ended
            if self.mention_cut:
                warn(f"Evaluation episodes are cut at {self.max_steps} steps (--eval_max_steps).")
        for trace in traces.values():
            seen, actions, rewards, terminations = map(np.array, zip(*trace, strict=True))
            self.kept.append(Episode(seen, actions, rewards, bool(terminations[-1])))
        return [ended[env] for env in wanted]
