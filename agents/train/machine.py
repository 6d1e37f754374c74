"""Checks that a run fits this machine, and picks the number of threads for its update."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import psutil
import torch
from threadpoolctl import threadpool_limits

from ..collect.placement import Load
from ..config.capacity import check_capacity, critic_layers, hidden_layers, usable_cores
from ..config.settings import Settings
from ..envs.task import Task
from ..errors import UserError
from ..log import warn
from ..tuned.native.compiler import has_bf16
from ..tuned.threads import use_threads

# Multiply-adds of one hidden layer that are worth another thread: natively, and in plain torch.
WORK_PER_THREAD = {True: 2_000_000, False: 4_000_000}
SECONDS_PER_WORK = 3.5e-10  # of a whole update on one thread, per such multiply-add


def check_machine(settings: Settings, task: Task) -> None:
    sizes = task.vector_size, task.action_size, task.image_bytes, task.choices or 1
    check_capacity(settings, *sizes, row_bytes=task.cuts[-1])
    check_device(settings)
    if settings.precision == "bf16" and not uses_bf16(settings):
        needs = "a CPU with AVX-512 BF16" if settings.taped else "--tuned 1 and --device cpu"
        warn(f"--precision bf16 needs {needs}, so this run uses float32.")


def uses_bf16(settings: Settings) -> bool:
    return settings.precision == "bf16" and settings.taped and has_bf16()


def check_device(settings: Settings) -> None:
    try:
        torch.zeros(1, device=settings.device)
    except Exception as error:
        cause = str(error).splitlines()[0][:80]
        message = f"--device {settings.device} is not available ({cause}). Use --device cpu."
        if settings.device.startswith("cuda") and torch.version.cuda is None:
            message += " This build of torch has no CUDA, like pip's default on Windows."
        raise UserError(message) from None


def pick_threads(settings: Settings) -> int:
    if settings.hogwild:
        return 1
    if isinstance(settings.threads, int):
        return settings.threads
    work = settings.batch * max(hidden_layers(settings) + critic_layers(settings)) ** 2
    useful = 1 + work // WORK_PER_THREAD[settings.taped]
    if settings.taped:  # a second thread then pays at any size, as it updates while the env steps
        useful += 1
    real_cores = max(2, psutil.cpu_count(logical=False) or 16)  # hyperthreads add no arithmetic
    cores = usable_cores() - 1 if settings.realtime else usable_cores()  # acting needs one
    threads = min(useful, cores, real_cores, 16)
    return max(1, threads - threads % 2)  # the twin critics split evenly


def learner_load(settings: Settings) -> Load:
    threads = pick_threads(settings)
    work = (
        settings.updates * settings.batch * sum(a * b for a, b in pairwise(critic_layers(settings)))
    )
    if settings.device != "cpu":
        return Load(usable_cores(), 1, 0.0)
    return Load(usable_cores(), threads, work * SECONDS_PER_WORK / threads)


@contextmanager
def using_threads(threads: int) -> Iterator[None]:
    """Torch gets the threads. Numpy's BLAS keeps to one, since two pools fight over the cores."""
    before = torch.get_num_threads()
    with threadpool_limits(1, "blas"):
        use_threads(threads)
        try:
            yield
        finally:
            use_threads(before)
