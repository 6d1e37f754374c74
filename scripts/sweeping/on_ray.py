"""One run of a sweep, on a node of a Ray cluster. The nodes need no shared disk.

The run's folder goes out with it, and each file comes back whenever it has changed. So TensorBoard
can watch from here, and a lost node costs only the frames since the last checkpoint.
"""

import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..project import Settings, UserError, atomic
from .dispatch import LocalJob
from .grid import PlannedRun

Files = dict[str, bytes | None]  # by name; None for one that has not changed


def check(runs: list[Settings]) -> None:
    """Refuses what would fail on every node."""
    for settings in runs:
        if settings.actors:
            raise UserError("A sweep on a cluster cannot use --actors. Leave one of them out.")
        for flag, name in {"demos": settings.demos, "init_from": settings.init_from}.items():
            is_a_file = name and (flag == "init_from" or Path(name).exists())
            if is_a_file and not Path(str(name)).is_absolute():
                raise UserError(
                    f"--{flag} {name} is not sent to the cluster. Put it on a disk that every node "
                    "has, and give its absolute path."
                )


def read_files(folder: Path, seen: dict[str, Any]) -> Files:
    """Checkpoints are read first, so that the logs are never older than they are."""
    files: Files = {}
    for path in sorted(folder.glob("[!.]*"), key=lambda path: "checkpoint" not in path.name):
        with suppress(FileNotFoundError, IsADirectoryError):
            version = path.stat().st_mtime_ns, path.stat().st_size
            files[path.name] = None if seen.get(path.name) == version else path.read_bytes()
            seen[path.name] = version
    return files


def write_files(folder: Path, files: Files) -> None:
    """In the opposite order, for the same reason. Nothing is written before there is a config."""
    if "config.json" not in files:
        return
    folder.mkdir(exist_ok=True)
    for name, content in reversed(files.items()):
        path = folder / Path(name).name
        if content is None:
            continue
        if name.startswith("events.") and path.exists():  # TensorBoard keeps the file open
            with path.open("r+b") as file:
                file.truncate(file.write(content))
        else:
            with atomic.replacing(path) as file:
                file.write(content)
    for path in folder.glob("events.*.sackit"):
        if path.name not in files:  # resuming has dropped it
            path.unlink()


class Host:
    """The Ray actor."""

    def __init__(self, name: str, argv: list[str], files: Files) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="sackit-sweep-")
        self.folder, self.log = Path(self.scratch.name, name), Path(self.scratch.name, ".log")
        write_files(self.folder, files)
        self.log.touch()
        self.output = self.log.open("rb")
        self.seen: dict[str, Any] = {}
        where = f"--resume={self.folder}" if files else f"--runs_dir={self.scratch.name}"
        self.job = LocalJob([*argv, where], self.log)

    def news(self, stop: bool) -> tuple[int | None, Files, bytes]:
        if stop:
            self.job.stop()
        status = self.job.status()
        started = (self.folder / "config.json").exists()
        news = status, read_files(self.folder, self.seen) if started else {}, self.output.read()
        if status is not None:
            self.scratch.cleanup()
        return news


class RayJob:
    def __init__(self, ray: Any, run: PlannedRun, log: Path) -> None:
        self.ray, self.folder, self.log = ray, run.folder, log
        self.stopping = self.placed = False
        files = read_files(run.folder, {}) if run.started() else {}
        remote = ray.remote(num_cpus=run.cores, num_gpus=run.gpus, scheduling_strategy="SPREAD")(
            Host
        )
        self.host = remote.remote(run.folder.name, run.command(), files)
        self.asked = self.host.news.remote(False)

    def status(self) -> int | None:
        if self.ray.wait([self.asked], timeout=0)[0]:
            try:
                status, files, output = self.ray.get(self.asked)
            except self.ray.exceptions.RayError as error:
                status, files, output = 1, {}, f"error: Ray lost the run. {error}\n".encode()
            self.placed = True
            write_files(self.folder, files)
            with self.log.open("ab") as log:
                log.write(output)
            if status is None:
                self.asked = self.host.news.remote(self.stopping)
        else:
            status = 130 if self.stopping and not self.placed else None
        if status is not None:
            self.ray.kill(self.host)
        return status

    def stop(self) -> None:
        self.stopping = True
