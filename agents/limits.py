"""The cores and memory that this process may use, counting the limits of a container or a job."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def _cgroups(controller: str, *names: str) -> list[list[float]]:
    """The numbers in these files, for each group above this process that sets them."""
    found = []
    lines = MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else []
    own = [Path(line.split(":", 2)[2].lstrip("/")) for line in lines]
    for group in {above for path in own for above in (path, *path.parents)}:
        with suppress(OSError, ValueError):  # it is missing, or says "max"
            texts = [(CGROUPS / controller / group / name).read_text() for name in names]
            found.append([float(word) for text in texts for word in text.split()])
    return found


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = _cgroups("", "cpu.max") + _cgroups("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return max(1, int(min([cores or 1, *(time / period for time, period in quotas if time > 0)])))


def shared_memory() -> float:
    """For all the processes of a run together."""
    limits = _cgroups("", "memory.max") + _cgroups("memory", "memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(limit for [limit] in limits)])


def usable_memory() -> float:
    """For this process to claim, also under `ulimit -v` and `ulimit -d`."""
    used = psutil.Process().memory_info()
    left = own_limit("AS") - used.vms, own_limit("DATA") - getattr(used, "data", 0)
    return min(shared_memory(), *left)


def own_limit(name: str) -> float:
    if os.name != "posix":
        return math.inf
    import resource

    soft, _ = resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))
    return math.inf if soft == resource.RLIM_INFINITY else soft
