"""Compiled kernels on disk, a file each, named by a hash of all that went into them.

A file is code that will be run, so the folder must belong to the user and be closed to others.
Files appear in one step and carry a checksum. Whatever goes wrong, the kernel is compiled again.
"""

import hashlib
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

FOLDER_VARIABLE = "SACKIT_CACHE"
MOST_FILES = 20_000  # of about 3 KB each; beyond that, the older half goes


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder: Path | None = None
        with suppress(OSError):
            folder.mkdir(0o700, parents=True, exist_ok=True)
            about = folder.stat()
            if os.name != "posix" or (about.st_uid == os.getuid() and not about.st_mode & 0o022):
                self.folder = folder.resolve()
        self.is_trimmed = False

    @classmethod
    def of_user(cls) -> "Cache":
        return cls(Path(os.environ.get(FOLDER_VARIABLE) or user_cache_path("sackit"), "kernels"))

    def get(self, name: str) -> bytes | None:
        with suppress(OSError):
            content = (self.folder / name).read_bytes() if self.folder else b""
            if content[:32] == _checksum(name, content[32:]):
                return content[32:]
        return None

    def put(self, name: str, code: bytes) -> None:
        if self.folder is None:
            return
        with suppress(OSError):
            self.trim(self.folder)
            with tempfile.NamedTemporaryFile(dir=self.folder, prefix="k", delete=False) as file:
                file.write(_checksum(name, code) + code)
            os.replace(file.name, self.folder / name)

    def trim(self, folder: Path) -> None:
        files, self.is_trimmed = [] if self.is_trimmed else list(folder.glob("k*")), True
        if len(files) > MOST_FILES:
            for file in sorted(files, key=os.path.getmtime)[: len(files) // 2]:
                file.unlink(missing_ok=True)


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()
