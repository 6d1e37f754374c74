"""Creates a run's folder under a new name, allows it one writer, and writes its config.json."""

import errno
import itertools
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..config.files import stamp
from ..config.secrets import without_secrets
from ..config.settings import Settings
from ..config.text import LARGEST_JSON
from ..errors import FolderLost, UserError
from ..log import warn
from .atomic import write_text
from .sources import keep_sources

WITHOUT_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def new_folder(runs_dir: str, name: str, reuse: bool = False) -> Path:
    """Creates the folder `name`. If it exists and `reuse` is off, creates `name_2` and so on."""
    root = Path(runs_dir).expanduser()
    wanted = root / name
    try:
        if not wanted.parent.resolve().is_relative_to(root.resolve()):
            raise UserError(f"-info {name} leaves {root} through a link. Use --runs_dir instead.")
        wanted.parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = wanted if number == 1 else wanted.with_name(f"{wanted.name}_{number}")
            try:
                folder.mkdir(exist_ok=reuse)
                break
            except FileExistsError:
                continue
    except OSError as error:
        message = f"Cannot create {wanted}: {error.strerror}. Choose another --runs_dir or -info."
        raise UserError(message) from None
    return folder


@contextmanager
def locked(path: Path, timeout: float = 0) -> Iterator[bool]:
    """Yields False if another process holds the lock, which is freed however a process ends."""
    lock = FileLock(path)
    is_ours = True
    try:
        lock.acquire(timeout=timeout)
    except Timeout:
        is_ours = False
    except (OSError, NotImplementedError) as error:
        if isinstance(error, OSError) and error.errno not in WITHOUT_LOCKS:
            message = f"Cannot write in {path.parent}: {error.strerror}. Copy it elsewhere."
            raise UserError(message) from None
        warn("This file system has no locks, so see to it that no two processes write one run.")
    try:
        yield is_ours
    finally:
        lock.release()


@contextmanager
def only_writer(folder: Path) -> Iterator[None]:
    with locked(folder / ".lock") as is_ours:
        if not is_ours:
            raise UserError(f"Another process is writing {folder}. Stop it, or wait for it.")
        yield


class LiveFolder:
    """Follows a run's folder when it is moved, since another run may then take its old name."""

    def __init__(self, path: Path) -> None:
        self.last = path
        self.identity = path.stat()
        self.descriptor = os.open(path, os.O_RDONLY) if os.name == "posix" else None
        self.config = "".join(file.read_text() for file in path.glob("config.json"))

    def find(self) -> Path | None:
        """Returns the folder's path, or None if it is deleted or this system cannot trace it."""
        for path in (self.last, Path(f"/proc/self/fd/{self.descriptor}")):
            with suppress(OSError):
                path = path if path == self.last else path.readlink()
                if os.path.samestat(path.stat(), self.identity):
                    return path
        return None

    def path(self) -> Path:
        """Returns the path to write to now, and restores config.json there if it is missing."""
        found = self.find()
        if found is None:
            raise FolderLost(f"{self.last} has been deleted or moved")
        if found != self.last:
            warn(f"{self.last} has moved to {found}.")
        if self.config and not (found / "config.json").exists():
            write_text(found / "config.json", self.config)
        self.last = found
        return found

    def start_anew(self) -> None:
        """Creates a new folder, under the old name if that is free, or else under the next one."""
        self.last = new_folder(str(self.last.parent), self.last.name)
        self.identity = self.last.stat()

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)


def stored_flags(settings: Settings) -> dict[str, Any]:
    """Returns the flags that describe the run, and not the command that started it this time."""
    return without_secrets(settings.flags()) | {"resume": None, "config": None}


def write_config(path: Path, settings: Settings, machine: dict[str, Any]) -> None:
    versions = {"python": sys.version.split()[0]}
    for package in ("sackit", "torch", "numpy", "gymnasium", "pybullet"):
        for distribution in metadata.distributions(name=package):
            versions.setdefault(package, distribution.version)
    config = stamp("config") | stored_flags(settings) | {"machine": machine, "versions": versions}
    config["sources"] = keep_sources(path.parent, settings)
    text = json.dumps(config, indent=2) + "\n"
    if len(text) > LARGEST_JSON:
        raise UserError("The flags are too large to store. Let the env read its data from a file.")
    write_text(path, text)
