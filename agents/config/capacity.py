"""The cores and memory that this process may use, and the refusal of flags that need more.

It counts the limits of a container or a job. It needs no torch, so it answers at once.
"""

import math
import os
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import psutil

from ..errors import UserError
from .settings import Settings

CGROUPS = Path("/sys/fs/cgroup")
MEMBERSHIP = Path("/proc/self/cgroup")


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


# All sizes are on the low side, so that what is refused could not have run.
WORKER_BYTES = 150e6
ENV_PROCESS_BYTES = 25e6
FRAME_BYTES = 200


def hidden_layers(settings: Settings) -> list[int]:
    size = settings.layer_size
    return [size] * (4 if settings.d2rl else 2) if isinstance(size, int) else size


def critic_layers(settings: Settings) -> list[int]:
    return hidden_layers(replace(settings, layer_size=settings.critic_size or settings.layer_size))


def check_capacity(
    settings: Settings,
    observation_size: int = 1,
    action_size: int = 1,
    image_bytes: int = 0,
    choices: int = 1,
    row_bytes: int = 4,
) -> None:
    """`image_bytes` are those that each step adds to replay, and `choices` a critic's outputs.

    `row_bytes` are those of one whole observation.
    """
    rows = settings.replay_memory
    workers = max(1, settings.hogwild)
    columns = 2 * observation_size + action_size + 2 + settings.memory_columns(action_size)
    replay = rows * (4 * columns + 9 * settings.prioritized)
    # Frames take their memory as they come, so a short run need not lower the default.
    filled = rows if "replay_memory" in settings.changed() else min(rows, settings.frames)
    replay += filled * (image_bytes + FRAME_BYTES) * bool(image_bytes)
    # Weights with gradients and moments, and kept activations.
    pairs = pairwise(
        [observation_size + action_size, *critic_layers(settings), choices * (settings.bins or 1)]
    )
    update = sum(28 * a * b + 20 * settings.batch * b for a, b in pairs) * settings.critics // 2
    update += 32 * settings.batch * settings.quantiles**2 * settings.distributional
    update += 8 * settings.batch * (observation_size + image_bytes)
    update += 3 * settings.batch * settings.sequence * (settings.recurrent or 0)
    if settings.recurrent:  # 8 transitions share a sequence, which is gathered and then copied
        steps = math.ceil(settings.batch / 8) * (settings.sequence + settings.n_step - 1)
        update += steps * 4 * row_bytes
    update += 16 * sum(a * b for a, b in pairwise(hidden_layers(settings)))
    apart = settings.worker * (settings.vector == "process")
    own = usable_memory()
    shared = shared_memory()
    longer = ", --sequence" if settings.recurrent else ""
    needs = [
        (f"A replay of {rows} rows", replay, min(shared, own * workers), "-repm"),
        ("One update", update, own, f"-layer_size, -bs{longer} or -w"),
        (f"A run of {apart} env processes", apart * ENV_PROCESS_BYTES, shared, "-w"),
        (f"A run of {workers} workers", settings.hogwild * WORKER_BYTES, shared, "--hogwild"),
    ]
    for what, size, room, flags in needs:
        refuse_beyond(room, size, what, flags)
    if (files := 2 * (apart + settings.hogwild) + 16) > own_limit("NOFILE"):
        raise UserError(
            f"Its processes need {files} open files, and the limit is {own_limit('NOFILE')}. Lower "
            "-w or --hogwild, or raise `ulimit -n`."
        )


def refuse_beyond(room: float, size: float, what: str, flags: str) -> None:
    if size > room:
        raise UserError(
            f"{what} needs {size / 1e9:,.1f} GB, and this machine has {room / 1e9:,.1f} GB of "
            f"memory for it. Lower {flags}."
        )
