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
    """The file is as it was before."""


def write_failure(path: Path, error: OSError) -> RunError:
    held = os.name == "nt" and isinstance(error, PermissionError)
    remedy = "Close the program that has it open" if held else "Free some space"
    return WriteFailed(f"Cannot write {path}: {error.strerror}. {remedy}, or allow writing.")


def refuse_to_overwrite(path: Path) -> None:
    """For a file that the user names. Call it before the work that the file is to hold."""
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
    """A network drive may be gone for a moment."""
    for pause in PAUSES:
        with suppress(WriteFailed):
            write()
            return
        time.sleep(pause)
    write()


def move(source: Path, target: Path) -> None:
    """Windows refuses for as long as somebody, such as a sweep, is reading the target."""
    for _ in range(100 if os.name == "nt" else 0):
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.05)
    source.replace(target)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="surrogateescape"))
