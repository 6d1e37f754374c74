"""Plays whole episodes with the mean action, on an env of its own and the same seeds each time."""

from collections.abc import Callable

import numpy as np

from ..collectors.group import Group, Start
from ..collectors.tally import Tally
from ..errors import Diverged
from ..records.progress import say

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
        group, returns = self.group, list[float]()
        for episode in range(self.episodes):
            start, tally = Start.of(group.task, episode), Tally()
            [(observation, total)] = group.begin(self.seed, "evaluation", [start])
            for _ in range(self.max_steps):
                if before_step():
                    return None
                actions = self.act(observation[None])
                if np.isnan(actions).any():
                    raise Diverged("an action became non-finite")
                group.send(actions)
                [(observation, reward, terminated, truncated, _, info)] = group.receive()
                tally.add(info)
                total += reward
                if terminated or truncated:
                    break
            else:
                if self.mention_cut:
                    say(
                        f"Evaluation episodes are cut at {self.max_steps} steps (--eval_max_steps)."
                    )
                    self.mention_cut = False
            returns.append(tally.finish(total))
        return returns
