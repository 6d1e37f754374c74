"""Drives a training loop, and does the periodic work: evaluation, logs and checkpoints."""

import math
import statistics
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Protocol

import torch

from ..collect.tally import SUCCESS_KEYS, averaged, facts_of
from ..config.conflicts import refuse_changes
from ..config.flags import parse_mapping
from ..config.settings import Settings
from ..envs.guard import Guard
from ..errors import (
    ContactLost,
    Diverged,
    EnvError,
    FolderLost,
    RunError,
    UserError,
    headline,
    quoted,
)
from ..ipc.stop import Stop
from ..log import say, warn
from ..records.atomic import WriteFailed, retried
from ..records.checkpoint import reading_checkpoint, remedies, save_checkpoint
from ..records.folder import LiveFolder, stored_flags
from ..records.logs import Logs
from ..records.policy_file import read_policy, save_policy
from ..records.progress import Progress
from ..records.status import RunStatus
from ..sac import SAC
from ..state import as_arrays
from .evaluation import Evaluator
from .examiner import Examiner
from .isolation import in_turn, others_turn
from .sync import Schedule, Stretch, SyncLoop


class TrainingLoop(Protocol):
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


def finite_state(learner: SAC) -> dict[str, Any]:
    """A learner that has diverged must not replace the last good checkpoint."""
    state = learner.state_dict()
    if any(value.isnan().any() for value in state.values() if torch.is_tensor(value)):
        raise Diverged("a weight became non-finite")
    return as_arrays(state)


class Supervisor:
    def __init__(
        self, settings: Settings, loop: TrainingLoop, learner: SAC, evaluator: Evaluator, stop: Stop
    ) -> None:
        self.settings = settings
        self.loop = loop
        self.learner = learner
        self.evaluator = evaluator
        self.task = evaluator.group.task
        self.stop = stop
        self.status = RunStatus()
        self.schedule = Schedule(settings.frames)
        self.log_state: dict[str, Any] | None = None
        self.best = -math.inf
        self.saving = threading.RLock()
        # It gets each row of progress.csv and the latest scalars. True ends the run.
        self.callback: Callable[[dict[str, float]], object] | None = None
        self.for_the_caller: Callable[[], AbstractContextManager[None]] = nullcontext
        self.called_off = False
        collector = loop.collector if isinstance(loop, SyncLoop) else None
        self.examiner = Examiner(settings, learner, evaluator, collector, stop)

    def restore(self, folder: Path) -> None:
        """A run that was killed before its first checkpoint simply starts again."""
        path = folder / "checkpoint.npz"
        settings = self.settings
        if not path.exists():
            if (folder / "policy.pt").exists():
                raise UserError(f"{path} is missing. {remedies(folder)}")
            return
        with reading_checkpoint(path) as state:
            refuse_changes(Settings(**parse_mapping(state["flags"])), settings)
            self.status = RunStatus(**state["ledger"])
            if settings.frames < min(self.status.saved, state["schedule"]["total"]):
                raise UserError(
                    f"{folder} is at frame {self.status.saved}, past -frames {settings.frames}. "
                    "Give a larger -frames."
                )
            self.learner.load_state_dict(state["learner"])
            self.loop.load_state(state["loop"], folder)
            self.log_state = state["logs"]
        if (folder / "best.pt").exists():  # it may be newer than the checkpoint
            try:
                best = read_policy(folder / "best.pt").eval_return
            except UserError:
                raise UserError(f"{folder / 'best.pt'} is damaged. Restore or remove it.") from None
            self.best = -math.inf if best is None else best

    @contextmanager
    def running(self, folder: Path) -> Iterator[None]:
        """Keeps the run's logs open."""
        self.started = time.perf_counter() - self.status.wall_s
        self.live = LiveFolder(folder)
        self.speed_mark = (self.loop.frames, self.loop.updates, self.status.train_s)
        self.resumed_at = self.status.saved
        self.kept_at = self.loop.frames
        with (
            closing(self.live),
            closing(Logs(folder, self.log_state)) as self.logs,
            closing(Progress(self.loop.frames, self.expected_frames())) as self.progress,
        ):
            self.logs.settings(self.loop.frames, stored_flags(self.settings))
            yield

    def run(self, folder: Path) -> None:
        with self.running(folder):
            try:
                self.train()
            except (EnvError, Diverged, ContactLost, FolderLost) as error:
                message = self.wind_up(error)
                if not self.stop.signal or isinstance(error, Diverged):
                    raise RunError(message) from error
                warn(message)  # the signal may well be why the env failed

    @property
    def folder(self) -> Path:
        self.logs.folder = self.live.path()
        return self.logs.folder

    def wind_up(self, error: RunError) -> str:
        """Saves the run after a failure, unless it is the learner's, and says what happened."""
        loop = self.loop
        if not hasattr(self, "logs"):  # it has not begun
            return str(error)
        if self.live.find() is None:
            self.live.start_anew()
            self.status.saved = -1
        if isinstance(error, Diverged):
            ending = ". Lower the learning rates, or scale the env's numbers down."
        else:
            ending = "."
            fails_again = loop.frames == self.resumed_at and not self.stop.signal
            if fails_again and isinstance(error, EnvError) and isinstance(loop, SyncLoop):
                loop.collector.abandon()  # or it would fail at this step for ever
            with suppress(RunError):
                self.checkpoint()
        message = f"{self.task.name} at frame {loop.frames}: {headline(error, ending)}"
        if self.status.saved >= 0:
            folder = quoted(self.live.last)
            message += f"\nThe checkpoint of frame {self.status.saved} is kept: --resume {folder}"
        return message

    def train(self) -> None:
        """Advances the loop from one piece of periodic work to the next, until the run ends."""
        loop = self.loop
        status = self.status
        settings = self.settings
        if status.saved < 0:
            self.checkpoint()
        while not self.stop.signal and not self.called_off:
            self.keep_policy()
            end = status.last_frame(settings, loop.frames)
            evaluation = min(next_multiple(status.evaluated, settings.eval_every), end)
            checkpoint = next_multiple(status.saved, settings.checkpoint_every)
            is_due = loop.frames >= evaluation and loop.frames > status.evaluated
            if is_due and (loop.frames >= end or not self.waits_for_env()):
                self.evaluate()
            elif loop.frames >= end:
                break
            elif loop.frames >= checkpoint:
                self.checkpoint()
            else:
                log = next_multiple(status.logged, settings.log_every)
                # An evaluation that is due now waits for the end of the episode.
                until = min(log, checkpoint, self.next_to_keep(), end if is_due else evaluation)
                one_episode = is_due or bool(settings.episodes)
                if settings.episodes:
                    self.schedule.by_episodes = min(1.0, status.episodes / settings.episodes)
                self.advance(Stretch(int(until), evaluation, self.schedule, self.stop, one_episode))
                self.log()
        self.checkpoint()

    def advance(self, stretch: Stretch) -> None:
        start = time.perf_counter()
        with in_turn(self.examiner.draws):
            self.loop.advance(stretch)
            self.status.train_s += time.perf_counter() - start

    def attend(self) -> None:
        """Logs and saves what is due, for a caller that advances the loop itself."""
        frames = self.loop.frames
        status = self.status
        settings = self.settings
        self.keep_policy()
        if status.saved < 0 or frames >= next_multiple(status.saved, settings.checkpoint_every):
            self.checkpoint()
        elif self.loop.episodes or frames >= next_multiple(status.logged, settings.log_every):
            self.log()

    def next_to_keep(self) -> float:
        every = self.settings.keep_every
        return next_multiple(self.kept_at, every) if every else math.inf

    def keep_policy(self) -> None:
        if self.loop.frames >= self.next_to_keep():
            self.kept_at = self.loop.frames
            self.save_policy(f"policy-{self.kept_at}.pt")

    def waits_for_env(self) -> bool:
        waits = self.settings.eval_runs > 0 and getattr(self.loop, "holds_env", False)
        if waits and self.loop.frames > self.status.evaluated + self.settings.eval_every + 10_000:
            warn("Evaluation waits for the episode to end. Give the env a time limit.")
        return waits

    def log(self) -> None:
        loop = self.loop
        status = self.status
        settings = self.settings
        averages = {}  # by frame, so that envs which end together give one point
        for frame, total in loop.episodes:
            averages[frame] = status.add_episode(total)
            if settings.print_every and status.episodes % settings.print_every == 0:
                say(f"episode {status.episodes}  average of the last 100: {averages[frame]:.2f}")
        loop.episodes.clear()
        for frame, average in averages.items():
            self.logs.scalars(frame, {"Average100": average})
        if loop.frames >= next_multiple(status.logged, settings.log_every):
            frames, updates, seconds = self.speed_mark
            seconds = max(status.train_s - seconds, 1e-9)
            speeds = {
                "speed/frames_per_s": (loop.frames - frames) / seconds,
                "speed/updates_per_s": (loop.updates - updates) / seconds,
            }
            facts = {f"train/{k}": v for k, v in averaged(status.recent_facts).items()}
            self.logs.scalars(loop.frames, loop.scalars() | facts | speeds)
            status.logged = loop.frames
            self.speed_mark = (loop.frames, loop.updates, status.train_s)
        self.progress.advance(loop.frames, self.expected_frames())

    def expected_frames(self) -> int:
        """Returns the progress bar's length. With -ep, it assumes that episodes stay as long."""
        episodes = self.settings.episodes
        done = self.status.episodes
        if episodes is None:
            return self.settings.frames
        length = self.loop.frames / done if done else self.task.max_steps or 1000
        return min(self.settings.frames, max(self.loop.frames, int(episodes * length)))

    def evaluate(self) -> None:
        frames = self.loop.frames
        returns = self.examiner.returns()
        if returns is None:
            return  # still due when the run resumes
        self.save_policy("policy.pt")
        self.status.evaluated = frames
        if not returns:
            return
        row = self.log_evaluation(returns)
        mean = row["eval_return"]
        self.status.last_return = mean
        if mean > self.best:
            self.best = mean
            self.save_policy("best.pt", eval_return=mean)
        if frames >= self.status.last_frame(self.settings, frames) and self.loop.updates:
            self.examiner.compare_with_sampling(mean, self.status.recent_returns[-20:])
        if self.callback is not None:
            self.call_back(self.callback, row)

    def log_evaluation(self, returns: list[float]) -> dict[str, float]:
        """Writes it to TensorBoard, progress.csv and the console. Returns the row of the CSV."""
        frames = self.loop.frames
        facts = averaged(map(facts_of, returns))
        for key in filter(None, (self.settings.log_info or "").split(",")):
            if f"info_{key}" not in facts and key not in SUCCESS_KEYS:
                warn(f"--log_info: no evaluation step had a number as info[{key!r}].")
        scalars = {f"eval/{name}": value for name, value in facts.items()}
        self.logs.scalars(frames, scalars | self.examiner.scalars())
        row: dict[str, float] = {
            "frame": frames,
            "updates": self.loop.updates,
            "eval_return": statistics.fmean(returns),
            "eval_std": statistics.pstdev(map(float, returns)),
            "wall_s": round(time.perf_counter() - self.started, 3),
            "train_s": round(self.status.train_s, 3),
            "eval_episodes": len(returns),
        }
        row |= {f"eval_{name}": value for name, value in facts.items()}
        self.logs.evaluation(**row)
        self.progress.evaluated(frames, row["eval_return"], row["eval_std"], facts)
        return row

    def call_back(self, callback: Callable[..., object], row: dict[str, float]) -> None:
        """What the callback draws or sets stays out of the run. If it raises, the run saves."""
        gpus = range(len(torch.cuda.default_generators))
        try:
            with torch.random.fork_rng(devices=gpus), others_turn(), Guard(), self.for_the_caller():
                self.called_off = bool(callback(self.logs.latest | row))
        except BaseException:
            self.checkpoint()
            raise

    def save_policy(self, name: str, **facts: float) -> None:
        """Writes a policy file. The checkpoint has the weights too, so a failure only warns."""
        path = self.folder / name
        actor = self.learner.whole_actor
        frame = self.loop.frames
        try:
            retried(
                lambda: save_policy(path, actor, self.settings, self.task, frame=frame, **facts)
            )
        except WriteFailed as error:
            warn(f"The run goes on without this policy. {error}")

    def state(self, folder: Path) -> dict[str, Any]:
        loop_state = self.loop.state(folder)  # first, so that the weights hold still
        return {
            "flags": stored_flags(self.settings),
            "schedule": {"total": self.schedule.total},
            "learner": self.learner_state(),
            "loop": loop_state,
        }

    def learner_state(self) -> dict[str, Any]:
        return finite_state(self.learner)

    def checkpoint(self) -> None:
        with self.saving:  # the watchdog's thread may be at it too
            state = self.state(self.folder)
            self.log()
            now = {"saved": self.loop.frames, "wall_s": time.perf_counter() - self.started}
            state |= {"ledger": asdict(self.status) | now, "logs": self.logs.state()}
            self.write(state)

    def write(self, state: dict[str, Any]) -> None:
        retried(lambda: save_checkpoint(self.folder / "checkpoint.npz", state))
        self.status.saved = self.loop.frames
        if hasattr(self.loop, "settle"):  # it has files of its own
            self.loop.settle(self.folder)
        self.save_policy("policy.pt")
