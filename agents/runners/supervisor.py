"""Drives a training loop, and does the periodic work: evaluation, logs and checkpoints."""

import math
import statistics
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import torch

from ..config.flags import parse_mapping
from ..config.request import refuse_changes
from ..config.settings import Settings
from ..errors import ContactLost, Diverged, EnvError, RunError, UserError
from ..records.checkpoint import reading_checkpoint, save_checkpoint
from ..records.logs import Logs
from ..records.policy_file import read_policy, save_policy
from ..records.progress import Progress, say
from ..records.run_config import stored_flags
from ..records.status import RunStatus
from ..sac import SAC
from ..state import as_arrays
from .evaluation import Evaluator
from .schedule import Schedule
from .stop import Stop
from .stretch import Stretch


class Loop(Protocol):
    kind: str  # for the user: where the envs run
    frames: int
    episodes: list[tuple[int, float]]  # frame and return of training episodes, until taken

    @property
    def updates(self) -> int: ...

    def advance(self, stretch: Stretch) -> None: ...

    def scalars(self) -> dict[str, float]: ...

    def state(self, folder: Path) -> dict[str, Any]:
        """Other processes are brought to a halt, and may write their own files in `folder`."""

    def load_state(self, state: dict[str, Any], folder: Path) -> None: ...


def next_multiple(frames: int, every: int) -> int:
    return (frames // every + 1) * every


class Supervisor:
    def __init__(
        self, settings: Settings, loop: Loop, learner: SAC, evaluator: Evaluator, stop: Stop
    ) -> None:
        self.settings, self.loop, self.learner = settings, loop, learner
        self.evaluator, self.task, self.stop = evaluator, evaluator.group.task, stop
        self.status, self.schedule = RunStatus(), Schedule(settings.frames)
        self.log_state: dict[str, Any] | None = None
        self.best = -math.inf

    def restore(self, folder: Path) -> None:
        """A run that was killed before its first checkpoint simply starts again."""
        path, settings = folder / "checkpoint.npz", self.settings
        if not path.exists():
            if (folder / "policy.pt").exists():
                raise UserError(f"{path} is missing. Restore it, or start anew: --config {folder}")
            return
        with reading_checkpoint(path) as state:
            refuse_changes(Settings(**parse_mapping(state["flags"])), settings)
            self.status, self.schedule = RunStatus(**state["ledger"]), Schedule(**state["schedule"])
            if settings.frames < min(self.status.saved, self.schedule.total):
                raise UserError(
                    f"{folder} is at frame {self.status.saved}, past -frames {settings.frames}. "
                    "Give a larger -frames."
                )
            self.schedule.retarget(self.status.saved, settings.frames)
            self.learner.load_state_dict(state["learner"])
            self.loop.load_state(state["loop"], folder)
            self.log_state = state["logs"]
        if (folder / "best.pt").exists():  # it may be newer than the checkpoint
            best = read_policy(folder / "best.pt").eval_return
            self.best = -math.inf if best is None else best

    def run(self, folder: Path) -> None:
        self.folder, self.started = folder, time.perf_counter() - self.status.wall_s
        self.speed_mark = (self.loop.frames, self.loop.updates, self.status.train_s)
        with (
            closing(Logs(folder, self.log_state)) as self.logs,
            closing(Progress(self.loop.frames, self.expected_frames())) as self.progress,
        ):
            self.logs.settings(self.loop.frames, stored_flags(self.settings))
            try:
                self.train()
            except (EnvError, Diverged, ContactLost) as error:
                if isinstance(error, ContactLost):
                    self.checkpoint()
                hint = " Lower the learning rates, or scale the env's numbers down."
                raise RunError(
                    f"{self.task.name} at frame {self.loop.frames}: {error}."
                    f"{hint if isinstance(error, Diverged) else ''}\n"
                    f"The checkpoint of frame {self.status.saved} is kept: --resume {folder}"
                ) from error

    def train(self) -> None:
        loop, status, settings = self.loop, self.status, self.settings
        if status.saved < 0:
            self.checkpoint()
        while not self.stop.signal:
            end = status.last_frame(settings, loop.frames)
            evaluation = min(next_multiple(status.evaluated, settings.eval_every), end)
            checkpoint = next_multiple(status.saved, settings.checkpoint_every)
            if loop.frames >= evaluation and loop.frames > status.evaluated:
                self.evaluate()
            elif loop.frames >= end:
                break
            elif loop.frames >= checkpoint:
                self.checkpoint()
            else:
                log = next_multiple(status.logged, settings.log_every)
                start, until = time.perf_counter(), min(log, checkpoint, evaluation)
                loop.advance(
                    Stretch(until, evaluation, self.schedule, self.stop, bool(settings.episodes))
                )
                status.train_s += time.perf_counter() - start
                self.log()
        self.checkpoint()

    def log(self) -> None:
        loop, status, settings = self.loop, self.status, self.settings
        averages = {}  # by frame, so that envs which end together give one point
        for frame, total in loop.episodes:
            averages[frame] = status.add_episode(total)
            if settings.print_every and status.episodes % settings.print_every == 0:
                say(f"episode {status.episodes}  average of the last 100: {averages[frame]:.2f}")
        loop.episodes.clear()
        if settings.episodes:
            done = min(1.0, status.episodes / settings.episodes)
            self.schedule.by_episodes = max(self.schedule.by_episodes, done)
        for frame, average in averages.items():
            self.logs.scalars(frame, {"Average100": average})
        if loop.frames >= next_multiple(status.logged, settings.log_every):
            frames, updates, seconds = self.speed_mark
            seconds = max(status.train_s - seconds, 1e-9)
            speeds = {
                "speed/frames_per_s": (loop.frames - frames) / seconds,
                "speed/updates_per_s": (loop.updates - updates) / seconds,
            }
            self.logs.scalars(loop.frames, loop.scalars() | speeds)
            status.logged = loop.frames
            self.speed_mark = (loop.frames, loop.updates, status.train_s)
        self.progress.advance(loop.frames, self.expected_frames())

    def expected_frames(self) -> int:
        """For the progress bar. With -ep, it assumes that episodes stay as long as they were."""
        episodes, done = self.settings.episodes, self.status.episodes
        if episodes is None:
            return self.settings.frames
        length = self.loop.frames / done if done else self.task.max_steps or 1000
        return min(self.settings.frames, max(self.loop.frames, int(episodes * length)))

    def evaluate(self) -> None:
        frames, updates = self.loop.frames, self.loop.updates
        with torch.random.fork_rng(devices=[]):  # how often it evaluates must change no weight
            returns = self.evaluator(lambda: self.stop.signal)
        if returns is None:
            return  # still due when the run resumes
        mean, std = statistics.fmean(returns), statistics.pstdev(returns)
        self.logs.evaluation(
            frame=frames, updates=updates, eval_return=mean, eval_std=std,
            wall_s=round(time.perf_counter() - self.started, 3),
            train_s=round(self.status.train_s, 3), eval_episodes=len(returns),
        )  # fmt: skip
        self.status.evaluated = frames
        self.progress.evaluated(frames, mean, std)
        self.save_policy("policy.pt")
        if mean > self.best:
            self.best = mean
            self.save_policy("best.pt", eval_return=mean)

    def save_policy(self, name: str, **facts: float) -> None:
        actor, frame = self.learner.whole_actor, self.loop.frames
        save_policy(self.folder / name, actor, self.settings, self.task, frame=frame, **facts)

    def state(self, folder: Path) -> dict[str, Any]:
        loop_state = self.loop.state(folder)  # first, so that the weights hold still
        learner = self.learner.state_dict()
        if any(value.isnan().any() for value in learner.values() if torch.is_tensor(value)):
            raise Diverged("a weight became non-finite")
        return {
            "flags": stored_flags(self.settings),
            "schedule": asdict(self.schedule),
            "learner": as_arrays(learner),
            "loop": loop_state,
        }

    def checkpoint(self) -> None:
        state = self.state(self.folder)
        self.log()
        now = {"saved": self.loop.frames, "wall_s": time.perf_counter() - self.started}
        state |= {"ledger": asdict(self.status) | now, "logs": self.logs.state()}
        save_checkpoint(self.folder / "checkpoint.npz", state)
        self.status.saved = self.loop.frames
        self.save_policy("policy.pt")
