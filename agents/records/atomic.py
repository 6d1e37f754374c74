"""Replaces a file in one step, so that a kill or a full disk leaves the old one whole."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ..errors import RunError, UserError

PAUSES = (0.5, 2.0)  # seconds before a failed write is tried again


class WriteFailed(RunError):
    """A write failed, and left the file as it was before."""


def write_failure(path: Path, error: OSError) -> RunError:
    held = os.name == "nt" and isinstance(error, PermissionError)
    remedy = "Close the program that has it open" if held else "Free some space"
    return WriteFailed(f"Cannot write {path}: {error.strerror}. {remedy}, or allow writing.")


def refuse_to_overwrite(path: Path) -> None:
    """Refuses a user's path that exists or is not writable. Call it before the work to be saved."""
    if os.path.lexists(path):
        raise UserError(f"{path} exists, and is left as it is. Remove it, or choose another name.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot write in {path.parent}. Create that folder, or choose another.")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        move(partial, path)
    except OSError as error:
        raise write_failure(path, error) from None
    finally:
        with suppress(OSError):
            partial.unlink()


def retried(write: Callable[[], object]) -> None:
    """Calls `write`, and retries if it fails, since a network drive may be gone for a moment."""
    for pause in PAUSES:
        with suppress(WriteFailed):
            write()
            return
        time.sleep(pause)
    write()


def move(source: Path, target: Path) -> None:
    """Renames `source` over `target`.

    It retries on Windows, which refuses while somebody, such as a sweep, is reading the target.
    """
    if os.name == "nt":
        for _ in range(100):
            with suppress(PermissionError):
                source.replace(target)
                return
            time.sleep(0.05)
    source.replace(target)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="surrogateescape"))
