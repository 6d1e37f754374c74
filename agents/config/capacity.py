"""Finds the cores and memory that this process may use, and refuses flags that need more.

The limits of a container or a job count too. Nothing here needs torch, so it answers at once.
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
    """Returns the numbers in the named files, for each cgroup of this process that sets them.

    The ancestors of its cgroups are included, since their limits apply too.
    """
    if not MEMBERSHIP.exists():
        return []
    groups: set[Path] = set()
    for line in MEMBERSHIP.read_text().splitlines():
        own = Path(line.split(":", 2)[2].lstrip("/"))
        groups.update([own, *own.parents])
    found = []
    for group in groups:
        with suppress(OSError, ValueError):  # a file is missing, or says "max"
            texts = [(CGROUPS / controller / group / name).read_text() for name in names]
            found.append([float(word) for word in " ".join(texts).split()])
    return found


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    quotas = _cgroups("", "cpu.max") + _cgroups("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    limits = [time / period for time, period in quotas if time > 0]
    return max(1, int(min([cores or 1, *limits])))


def shared_memory() -> float:
    """Returns the bytes that all the processes of a run may use together."""
    limits = _cgroups("", "memory.max") + _cgroups("memory", "memory.limit_in_bytes")
    return min([psutil.virtual_memory().total, *(limit for [limit] in limits)])


def usable_memory() -> float:
    """Returns the bytes that this process may claim, also under `ulimit -v` and `ulimit -d`."""
    used = psutil.Process().memory_info()
    address_space_left = own_limit("AS") - used.vms
    data_left = own_limit("DATA") - getattr(used, "data", 0)
    return min(shared_memory(), address_space_left, data_left)


def own_limit(name: str) -> float:
    if os.name != "posix":
        return math.inf
    import resource

    soft, _ = resource.getrlimit(getattr(resource, f"RLIMIT_{name}"))
    return math.inf if soft == resource.RLIM_INFINITY else soft


# All sizes are underestimates, so that a run is refused only if it could not have fitted.
WORKER_BYTES = 150e6
ENV_PROCESS_BYTES = 25e6
FRAME_BYTES = 200


def hidden_layers(settings: Settings) -> list[int]:
    size = settings.layer_size
    if not isinstance(size, int):
        return size
    depth = 4 if settings.d2rl else 2
    return [size] * depth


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
    """Raises UserError if the run would need more memory or open files than it may have.

    `image_bytes` is what each step's images add to replay, `choices` is the number of a critic's
    outputs, and `row_bytes` is the size of one whole observation.
    """
    replay = _replay_bytes(settings, observation_size, action_size, image_bytes)
    update = _update_bytes(settings, observation_size, action_size, image_bytes, choices, row_bytes)
    capacity = settings.replay_memory
    workers = max(1, settings.hogwild)
    processes = settings.worker if settings.vector == "process" else 0
    own = usable_memory()
    shared = shared_memory()
    longer = ", --sequence" if settings.recurrent else ""
    needs = [
        (f"A replay of {capacity} rows", replay, min(shared, own * workers), "-repm"),
        ("One update", update, own, f"-layer_size, -bs{longer} or -w"),
        (f"A run of {processes} env processes", processes * ENV_PROCESS_BYTES, shared, "-w"),
        (f"A run of {workers} workers", settings.hogwild * WORKER_BYTES, shared, "--hogwild"),
    ]
    for what, size, room, flags in needs:
        refuse_beyond(room, size, what, flags)
    files = 2 * (processes + settings.hogwild) + 16
    if files > own_limit("NOFILE"):
        raise UserError(
            f"Its processes need {files} open files, and the limit is {own_limit('NOFILE')}. Lower "
            "-w or --hogwild, or raise `ulimit -n`."
        )


def _replay_bytes(
    settings: Settings, observation_size: int, action_size: int, image_bytes: int
) -> int:
    capacity = settings.replay_memory
    columns = 2 * observation_size + action_size + 2 + settings.memory_columns(action_size)
    transition_bytes = 4 * columns
    if settings.prioritized:
        transition_bytes += 9
    total = capacity * transition_bytes
    if image_bytes:
        # Images take memory only as they arrive, so a short run need not lower the default size.
        is_default = "replay_memory" not in settings.changed()
        filled = min(capacity, settings.frames) if is_default else capacity
        total += filled * (image_bytes + FRAME_BYTES)
    return total


def _update_bytes(
    settings: Settings,
    observation_size: int,
    action_size: int,
    image_bytes: int,
    choices: int,
    row_bytes: int,
) -> int:
    outputs = choices * (settings.bins or 1)
    widths = [observation_size + action_size, *critic_layers(settings), outputs]
    # Each layer holds its weights with their gradients and moments, and its saved activations.
    two_critics = sum(28 * a * b + 20 * settings.batch * b for a, b in pairwise(widths))
    total = two_critics * settings.critics // 2
    if settings.distributional:
        total += 32 * settings.batch * settings.quantiles**2
    total += 8 * settings.batch * (observation_size + image_bytes)
    if settings.recurrent:
        total += 3 * settings.batch * settings.sequence * settings.recurrent
        # 8 transitions share a sequence, which is gathered and then copied.
        steps = math.ceil(settings.batch / 8) * (settings.sequence + settings.n_step - 1)
        total += steps * 4 * row_bytes
    total += 16 * sum(a * b for a, b in pairwise(hidden_layers(settings)))
    return total


def refuse_beyond(room: float, size: float, what: str, flags: str) -> None:
    if size > room:
        raise UserError(
            f"{what} needs {size / 1e9:,.1f} GB, and this machine has {room / 1e9:,.1f} GB of "
            f"memory for it. Lower {flags}."
        )
