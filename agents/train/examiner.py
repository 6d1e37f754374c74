"""Scores the policy during a run, and says what its episodes show. It changes no weight."""

import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ..collect.collector import Collector
from ..config.settings import Settings
from ..envs.guard import random_streams_kept
from ..ipc.stop import Stop
from ..log import say, warn
from ..sac import SAC
from .diagnosis import Diagnosis
from .evaluation import Evaluator
from .isolation import in_turn

SAMPLING_IS_BETTER = (
    "With sampled actions the policy scores {sampled:.4g}, and with its mean action {mean:.4g}. It "
    "depends on its noise, as when different states look alike. Add --eval_sampled, or give it a "
    "memory with --frame_stack or --recurrent."
)


def is_far_better(score: float, other: float) -> bool:
    return score - other > 0.5 * max(abs(score), abs(other))


class Examiner:
    def __init__(
        self,
        settings: Settings,
        learner: SAC,
        evaluator: Evaluator,
        collector: Collector | None,
        stop: Stop,
    ) -> None:
        """`collector` has the training envs, if they are in reach of this process."""
        self.settings = settings
        self.evaluator = evaluator
        self.collector = collector
        self.stop = stop
        self.task = evaluator.group.task
        self.diagnosis = Diagnosis(learner, bool(self.task.choices), bool(settings.recurrent))
        self.evaluator.keeps = 1  # the episode that is diagnosed
        self.sampling_evaluator: Callable[[], Evaluator] | None = None
        # Dropout and image shifts draw from torch's global generator.
        self.draws = settings.has_own_parts or bool(self.task.images)

    @contextmanager
    def without_a_trace(self) -> Iterator[None]:
        with random_streams_kept(), in_turn(self.draws):
            yield

    def returns(self) -> list[float] | None:
        """Returns each episode's return, or None if a signal has stopped the evaluation."""
        if not (self.evaluator.group.batched and self.settings.shares_env):
            return self.played(self.evaluator)
        if not self.settings.eval_runs:
            return []
        say("There is one simulator, so a score is of the latest training episode of each env.")
        assert self.collector is not None
        return self.collector.rounds.latest()

    def played(self, evaluator: Evaluator) -> list[float] | None:
        if self.collector is not None:
            evaluator.env_state = self.collector.env_states()[0]
        with self.without_a_trace():
            return evaluator(lambda: self.stop.signal)

    def scalars(self) -> dict[str, float]:
        """Returns the numbers that explain the first episode of the latest evaluation."""
        scalars: dict[str, float] = {}
        with self.without_a_trace():
            for episode in self.evaluator.kept:
                if not self.settings.realtime:  # or else the trained critics are in the child
                    scalars |= self.diagnosis.value_scalars(episode, self.settings.gamma)
                if self.task.continuous:
                    scalars |= self.diagnosis.action_scalars(episode, self.task.continuous)
        return scalars

    def compare_with_sampling(self, mean: float, training_returns: list[float]) -> None:
        """If training scores far better, the same episodes show whether sampling is why."""
        if self.settings.eval_sampled or self.settings.shares_env or not self.sampling_evaluator:
            return
        if training_returns and is_far_better(statistics.fmean(training_returns), mean):
            sampled = self.played(self.sampling_evaluator())
            if sampled and is_far_better(statistics.fmean(sampled), mean):
                warn(SAMPLING_IS_BETTER.format(sampled=statistics.fmean(sampled), mean=mean))
