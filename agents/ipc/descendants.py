"""Finds and ends the processes that a run's envs have started."""

from contextlib import suppress

import psutil


def descendants() -> set[psutil.Process]:
    return set(psutil.Process().children(recursive=True))


def end_all_but(kept: set[psutil.Process]) -> None:
    spared = set(kept)
    for process in kept:
        with suppress(psutil.Error):
            spared.update(process.children(recursive=True))
    others = descendants() - spared
    for process in others:
        with suppress(psutil.Error):
            process.kill()
    psutil.wait_procs(others, timeout=1)
