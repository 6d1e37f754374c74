"""Reads arrays from a zip, so that no damaged byte passes and no header claims memory falsely."""

import math
import zipfile

import numpy as np

from ..limits import usable_memory


def check_size(archive: zipfile.ZipFile) -> None:
    if (size := sum(member.file_size for member in archive.infolist())) > usable_memory():
        raise ValueError(f"it unpacks to {size / 1e9:,.1f} GB, more than this machine's memory")


def read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    npy = np.lib.format
    with archive.open(name) as member:
        is_first = npy.read_magic(member) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_first else npy.read_array_header_2_0)(
            member
        )
        if dtype.hasobject:
            raise ValueError(f"{name} holds pickled objects, which are never opened")
        # Only a member that is read to its end has its checksum compared.
        if member.tell() + math.prod(shape) * dtype.itemsize != archive.getinfo(name).file_size:
            raise ValueError(f"{name} is not as long as its header says")
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)
