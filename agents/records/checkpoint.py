"""A checkpoint file: a zip of `state.json` and one `.npy` per array. Nothing in it is pickled."""

import json
import shlex
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..config.formats import check_stamp, stamp
from ..errors import RunError, UserError
from ..ipc.trees import array_hook, split_arrays
from .archive import read_array
from .atomic import replacing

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
    path: Path, arrays: bool = True, only: str | None = None
) -> Iterator[dict[str, Any]]:
    """A state that does not fit what loads it, inside the block, counts as damage too."""
    try:
        with zipfile.ZipFile(path) as archive:

            def array_at(index: int) -> np.ndarray:
                return read_array(archive, f"{index}.npy")

            if archive.getinfo("state.json").file_size > LARGEST_STATE:
                raise ValueError("its state.json is over the limit")
            text = archive.read("state.json")
            check_stamp(json.loads(text), "checkpoint", path)
            if only is not None:
                text = json.dumps({only: json.loads(text)[only]}).encode()
            state = json.loads(text, object_hook=array_hook(array_at) if arrays else None)
        yield state
    except (UserError, RunError):
        raise
    except Exception as error:
        raise UserError(
            f"{path} is damaged, or is not this run's ({type(error).__name__}: {error}). "
            f"{remedies(path.parent)}"
        ) from None


def remedies(folder: Path) -> str:
    """For a run whose checkpoint cannot be used."""
    ways = ["Nothing was changed. Restore it from a copy"]
    for policy in (folder / "policy.pt", folder / "best.pt"):
        with suppress(Exception), zipfile.ZipFile(policy) as archive:
            if archive.testzip() is None:
                ways.append(f"go on from the policy with --init_from {shlex.quote(str(policy))}")
                break
    return f"{', '.join(ways)}, or start again with --config {shlex.quote(str(folder))}."
