"""A checkpoint is a zip of `state.json` and one `.npy` per array. Nothing in it is pickled."""

import json
import math
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..config.capacity import usable_memory
from ..config.files import check_stamp, stamp
from ..config.migrations import upgraded_checkpoint
from ..errors import RunError, UserError, quoted
from ..ipc.wire import array_hook, split_arrays
from .atomic import replacing


def check_size(archive: zipfile.ZipFile) -> None:
    size = sum(member.file_size for member in archive.infolist())
    if size > usable_memory():
        raise ValueError(f"it unpacks to {size / 1e9:,.1f} GB, more than this machine's memory")


class Pickled(ValueError):
    """An array holds Python objects, which could be read only by unpickling them."""


def read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    npy = np.lib.format
    with archive.open(name) as member:
        if npy.read_magic(member) == (1, 0):
            shape, _, dtype = npy.read_array_header_1_0(member)
        else:
            shape, _, dtype = npy.read_array_header_2_0(member)
        if dtype.hasobject:
            raise Pickled(f"{name} holds pickled objects, which are never opened")
        # Only a member that is read to its end has its checksum compared.
        if member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
            raise ValueError(f"{name} is not as long as its header says")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


LARGEST_STATE = 2**28  # bytes of JSON


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    arrays: list[np.ndarray] = []
    skeleton = split_arrays(stamp("checkpoint") | state, arrays)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("state.json", json.dumps(skeleton))
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


@contextmanager
def reading_checkpoint(
    path: Path, arrays: bool = True, without: str | None = None
) -> Iterator[dict[str, Any]]:
    """Yields a checkpoint's state, and reports a damaged file as a UserError.

    An error inside the block counts as damage too, since the state did not fit what loaded it.
    The arrays under the key `without` are not read.
    """
    try:
        with zipfile.ZipFile(path) as archive:

            def array_at(index: int) -> np.ndarray:
                return read_array(archive, f"{index}.npy")

            if archive.getinfo("state.json").file_size > LARGEST_STATE:
                raise ValueError("its state.json is over the limit")
            text = archive.read("state.json")
            skeleton = json.loads(text)
            version = check_stamp(skeleton, "checkpoint", path)
            if without is not None:
                text = json.dumps(skeleton | {without: {}}).encode()
            state = json.loads(text, object_hook=array_hook(array_at) if arrays else None)
            state = upgraded_checkpoint(state, version)
        yield state
    except (UserError, RunError):
        raise
    except Exception as error:
        if isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError":
            raise UserError(
                f"{path} does not fit into the free memory. Free some, or use another --device."
            ) from None
        raise UserError(
            f"{path} is damaged, or is not this run's ({type(error).__name__}: {error}). "
            f"{remedies(path.parent)}"
        ) from None


def remedies(folder: Path) -> str:
    """Returns advice on how to continue a run whose checkpoint cannot be used."""
    ways = ["Nothing was changed. Restore it from a copy"]
    for policy in (folder / "policy.pt", folder / "best.pt"):
        with suppress(Exception), zipfile.ZipFile(policy) as archive:
            if archive.testzip() is None:
                ways.append(f"go on from the policy with --init_from {quoted(policy)}")
                break
    return f"{', '.join(ways)}, or start again with --config {quoted(folder)}."
