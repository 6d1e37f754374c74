"""Ends the simulators that a failed env could not."""

from contextlib import suppress

import psutil


def descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def end_all_but(kept: set[psutil.Process]) -> None:
    for process in (others := descendants() - kept):
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(others, timeout=1)
