"""Turns a recording into a flat list of calls on preallocated memory.

Each operation goes to numpy or to torch by its shapes and the thread count alone. Choosing by
timing would round differently from run to run. Copy with the other files of this folder.
"""

import inspect
import math
from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import Tensor

from .memory import Memory, split_constants, without_unused
from .numpy_kernels import KERNELS
from .recording import Operation, Recording, Slot, replace
from .threads import use_threads
from .torch_kernels import Call, general_call, product_calls

LARGE = 30_000  # elements, above which torch's element-wise loops beat numpy's
PRODUCTS = {"mm", "bmm", "addmm", "baddbmm"}


class Program:
    def __init__(self, recording: Recording, threads: int) -> None:
        constant, self.operations = split_constants(without_unused(recording))
        memory = Memory(recording, self.operations, constant)
        self.outputs = replace(recording.outputs, Slot, lambda slot: memory.tensor(slot).numpy())
        self.calls: list[Call] = []
        self.in_torch: list[Operation] = []
        for operation in self.operations:
            calls = _numpy_calls(operation, memory) if _suits_numpy(operation, threads) else None
            if calls is None:
                calls = _torch_calls(operation, memory.tensor)
                self.in_torch.append(operation)
            self.calls += calls

    @np.errstate(all="ignore")  # like torch, overflow without a warning
    def run(self) -> None:
        for call in self.calls:
            call()

    def same_bits(self, *thread_counts: int) -> bool:
        """Whether every operation, tried on random numbers, ignores the number of threads."""
        return all(
            len({_trial(operation, threads) for threads in thread_counts}) == 1
            for operation in self.in_torch
            if not operation.is_random()
        )

    def flops(self) -> int:
        """Of the matrix products in one run."""
        products = [operation for operation in self.operations if operation.name in PRODUCTS]
        return sum(2 * math.prod(p.args[-2].shape) * p.args[-1].shape[-1] for p in products)


def _suits_numpy(operation: Operation, threads: int) -> bool:
    slots = operation.reads() + operation.writes()
    floats = operation.writes() if operation.name == "where" else operation.reads()
    if operation.name != "logical_and_" and any(slot.dtype != torch.float32 for slot in floats):
        return False
    largest = max(math.prod(slot.shape) for slot in slots)
    if operation.name in PRODUCTS and threads == 1 and operation.args[-2].shape[-1] > 1:
        return True  # on one thread numpy's BLAS is as fast, and quicker to call
    return largest < LARGE or (operation.name == "mean" and len(operation.args) == 1)


def _numpy_calls(operation: Operation, memory: Memory) -> list[Call] | None:
    kernel = KERNELS.get(operation.op.__name__)
    if kernel is None:
        return None
    arguments = [*operation.writes(), *operation.args]
    arguments = replace(arguments, Slot, lambda slot: memory.tensor(slot).numpy())
    try:
        inspect.signature(kernel).bind(*arguments, **operation.kwargs)
    except TypeError:
        return None  # an option that the kernel does not have
    return kernel(*arguments, **operation.kwargs)


def _torch_calls(operation: Operation, tensor_at: Callable[[Slot], Tensor]) -> list[Call]:
    parts = [operation.args, operation.kwargs, operation.results]
    args, kwargs, results = replace(parts, Slot, tensor_at)
    if operation.name in PRODUCTS and not kwargs:
        return product_calls(results[0], args[0] if len(args) == 3 else None, *args[-2:])
    return [general_call(operation.op, args, kwargs, results)]


def _trial(operation: Operation, threads: int) -> bytes:
    generator = torch.Generator().manual_seed(0)

    @cache
    def filled(slot: Slot) -> Tensor:
        reach = sum((size - 1) * step for size, step in zip(slot.shape, slot.strides, strict=True))
        block = torch.rand(max(reach + 1, 0), generator=generator).to(slot.dtype)  # indices are 0
        return block.as_strided(slot.shape, slot.strides)

    use_threads(threads)
    for call in _torch_calls(operation, filled):
        call()
    return b"".join(filled(slot).numpy().tobytes() for slot in operation.writes())
