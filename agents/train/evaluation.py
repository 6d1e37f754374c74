"""Plays whole episodes with the mean action, on an env of its own and the same seeds each time."""

from collections.abc import Callable

import numpy as np

from ..collect.group import Group, Start
from ..collect.tally import Return, Tally
from ..errors import Diverged
from ..log import warn
from ..refinements.remembering import Remembering

FALLBACK_MAX_STEPS = 10_000  # for an env with no time limit, which might never end


class Evaluator:
    def __init__(
        self,
        group: Group,
        act: Callable[[np.ndarray], np.ndarray],
        seed: int,
        episodes: int,
        max_steps: int | None = None,
    ) -> None:
        self.group, self.act, self.seed, self.episodes = group, act, seed, episodes
        self.max_steps = max_steps or group.task.max_steps or FALLBACK_MAX_STEPS
        self.mention_cut = max_steps is None

    def __call__(self, before_step: Callable[[], object] = bool) -> list[float] | None:
        """The episodes' returns, or None as soon as `before_step` returns something true."""
        returns = list[float]()
        while len(returns) < self.episodes:
            played = self.side_by_side(len(returns), before_step)
            if played is None:
                return None
            returns += played
        return returns

    def side_by_side(self, first: int, before_step: Callable[[], object]) -> list[float] | None:
        """Only the first episode of each env counts, or short ones would count more often."""
        group, tally, ended = self.group, Tally(self.group.count), dict[int, Return]()
        wanted = range(min(group.count, self.episodes - first))
        starts = [Start.of(group.task, first + env) for env in range(group.count)]
        observations = np.array([row for row, _ in group.begin(self.seed, "evaluation", starts)])
        if isinstance(self.act, Remembering):
            self.act.reset()
        for _ in range(self.max_steps):
            if before_step():
                return None
            actions = self.act(observations)
            if np.isnan(actions).any():
                raise Diverged("an action became non-finite")
            group.send(actions)
            observations = (step := group.receive()).observations
            if now := tally.add(step):
                ended = now | ended
                if all(env in ended for env in wanted):
                    break
        else:
            ended = tally.finish(np.array(wanted)) | ended
            if self.mention_cut:
                warn(f"Evaluation episodes are cut at {self.max_steps} steps (--eval_max_steps).")
        return [ended[env] for env in wanted]
