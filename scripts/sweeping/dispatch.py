"""Works through a sweep's runs, a few at a time, each in a child process unless Ray takes it."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Protocol

from tqdm import tqdm

from ..project import Channel, Child, Stop, UserError, folder, has_finished, load_run, say
from ..reporting.curves import read_curve
from .grid import PlannedRun

BAR = "{percentage:3.0f}%|{bar}| {n:.1f}/{total} runs [{elapsed}, {remaining} left]"


class Job(Protocol):
    def status(self) -> int | None: ...

    def stop(self) -> None: ...


def log_of(run: PlannedRun) -> Path:
    return run.folder.with_name(f"{run.folder.name}.log")


def latest(run: PlannedRun) -> tuple[float, float]:
    """The frame and the return of the last evaluation."""
    try:
        curve = read_curve(run.folder / "progress.csv")
        return curve["frame"][-1], curve["eval_return"][-1]
    except (UserError, IndexError):
        return 0, float("nan")


def why_it_failed(run: PlannedRun, status: int) -> str:
    log = log_of(run)
    lines = log.read_text(errors="replace").splitlines() if log.exists() else []
    errors = [line for line in lines[-100:] if line.startswith("error: ")]
    ending = f"killed by signal {-status}" if status < 0 else f"status {status}"
    return f"{errors[-1] if errors and status > 0 else ending} (see {log})"


def work_through(
    runs: list[PlannedRun], start: Callable[[PlannedRun], Job], at_once: int, stop: Stop
) -> int:
    """Returns how many failed."""
    waiting = list(runs)
    running: list[tuple[PlannedRun, Job, ExitStack]] = []
    ended = failed = 0
    quiet = not sys.stdout.isatty()
    with tqdm(total=len(runs), bar_format=BAR, file=sys.stdout, disable=quiet, leave=False) as bar:
        while running or (waiting and not stop.signal):
            while waiting and len(running) < at_once and not stop.signal:
                run = waiting.pop(0)
                claim = ExitStack()
                is_ours = claim.enter_context(folder.locked(run.lock))
                if is_ours and not has_finished(run.folder, run.settings):
                    say(f"{'resuming' if run.started() else 'starting'} {run.folder.name}")
                    run.clear_false_start()
                    running.append((run, start(run), claim))
                else:
                    claim.close()
                    ended += 1
                    say(f"[{ended}/{len(runs)}] another job has taken {run.folder.name}")
            time.sleep(0.25)
            for run, job, claim in list(running):
                if stop.signal:
                    job.stop()
                if (status := job.status()) is None:
                    continue
                running.remove((run, job, claim))
                claim.close()
                ended += 1
                if status == 0:
                    news = f"finished {run.folder.name}: return {latest(run)[1]:.2f}"
                elif stop.signal:
                    news = f"stopped {run.folder.name}"
                else:
                    news = f"FAILED {run.folder.name}: {why_it_failed(run, status)}"
                    failed += 1
                say(f"[{ended}/{len(runs)}] {news}")
            if not quiet:
                parts = (latest(run)[0] / max(run.settings.frames, 1) for run, *_ in running)
                bar.n = ended + sum(min(1, part) for part in parts)
                bar.refresh()
    return failed


def train(channel: Channel) -> None:
    order = channel.receive()
    log = os.open(order["log"], os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
    for stream in (1, 2):
        os.dup2(log, stream)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # until the run has something to save
    pipe = os.dup(channel.reader.fileno())

    def stop_on_hang_up() -> None:
        with suppress(OSError):
            os.read(pipe, 1)
        signal.raise_signal(signal.SIGTERM)  # on Windows, os.kill would not run the handler

    threading.Thread(target=stop_on_hang_up, daemon=True).start()
    sys.exit(load_run().main(order["argv"]))


class LocalJob:
    def __init__(self, argv: list[str], log: Path) -> None:
        self.child = Child(train)
        self.child.channel.send({"argv": argv, "log": str(log)})

    def status(self) -> int | None:
        """The exit status, once there is one."""
        if self.child.process.poll() is not None:
            self.child.close()
        return self.child.process.returncode

    def stop(self) -> None:
        """Asks for a checkpoint and an end."""
        self.child.hang_up()
