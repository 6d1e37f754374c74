"""The cores and memory that this process may use, counting the limits of a container."""

import math
import os
from pathlib import Path


def _cgroup(*names: str) -> list[float]:
    """The numbers in these control-group files; none if a file is missing or says "max"."""
    try:
        texts = [Path("/sys/fs/cgroup", name).read_text() for name in names]
        return [float(word) for text in texts for word in text.split()]
    except (OSError, ValueError):
        return []


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quota = _cgroup("cpu.max") or _cgroup("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    allowed = quota[0] / quota[1] if quota and quota[0] > 0 else math.inf
    return max(1, int(min(cores or 1, allowed)))


def usable_memory() -> float:
    limits = _cgroup("memory.max") + _cgroup("memory/memory.limit_in_bytes")
    if hasattr(os, "sysconf"):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    return min(limits, default=math.inf)
