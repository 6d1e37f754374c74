"""Tracks what a run has done so far. The status is part of the checkpoint."""

import statistics
from dataclasses import dataclass, field
from pathlib import Path

from ..collect.tally import Facts, facts_of
from ..config.settings import Settings
from ..errors import UserError
from .checkpoint import reading_checkpoint


@dataclass
class RunStatus:
    evaluated: int = -1  # frames
    logged: int = 0
    saved: int = -1
    wall_s: float = 0.0
    train_s: float = 0.0  # without evaluations, logs and checkpoints
    episodes: int = 0
    recent_returns: list[float] = field(default_factory=list)
    recent_facts: list[Facts] = field(default_factory=list)
    last_return: float | None = None  # of an evaluation

    def add_episode(self, total: float) -> float:
        """Records an episode's return, and returns the average over the last 100 episodes."""
        self.recent_returns = [*self.recent_returns[-99:], total]
        self.recent_facts = [*self.recent_facts[-99:], facts_of(total)]
        self.episodes += 1
        return statistics.fmean(self.recent_returns)

    def last_frame(self, settings: Settings, frames: int) -> int:
        """Returns the frame at which the run ends, as far as is known at `frames`."""
        enough = settings.episodes is not None and self.episodes >= settings.episodes
        return frames if enough or self.reached(settings) else settings.frames

    def reached(self, settings: Settings) -> bool:
        score = settings.stop_at
        latest = self.last_return
        return score is not None and latest is not None and latest >= score

    def finished(self, settings: Settings) -> bool:
        return self.evaluated >= self.last_frame(settings, self.saved)


def has_finished(folder: Path, settings: Settings) -> bool:
    """Returns whether the run's checkpoint says so. A missing or damaged one gives False."""
    try:
        with reading_checkpoint(folder / "checkpoint.npz", arrays=False) as state:
            return RunStatus(**state["ledger"]).finished(settings)
    except UserError:
        return False
