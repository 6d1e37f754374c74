"""Gives every tensor of a recording a fixed place, reusing memory so that it stays in cache.

Copy with recording.py.
"""

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from .recording import Operation, Recording, Slot, slots_in

CACHE_LINE, HUGE_PAGE = 64, 2**21
# Element i of the result depends only on element i of each argument, so it may overwrite one.
ELEMENT_WISE = {"add", "sub", "mul", "div", "neg", "abs", "exp", "relu", "threshold_backward"}


def without_unused(recording: Recording) -> list[Operation]:
    """Drops operations whose results reach neither the outputs nor anything outside."""
    needed = recording.outside | {slot.block for slot in slots_in(recording.outputs)}
    kept = []
    for operation in reversed(recording.operations):
        if operation.is_random() or any(slot.block in needed for slot in operation.writes()):
            needed |= {slot.block for slot in operation.reads()}
            kept.append(operation)
    return kept[::-1]


def split_constants(operations: list[Operation]) -> tuple[set[int], list[Operation]]:
    """Blocks that hold the same values after every call, and the operations that remain."""
    changed = {slot.block for operation in operations for slot in operation.changes}
    constant: set[int] = set()
    remaining = []
    for operation in operations:
        written = {slot.block for slot in operation.writes()}
        only_shapes = operation.name in ("ones_like", "zeros_like", "new_zeros")
        fixed = only_shapes or all(slot.block in constant for slot in operation.reads())
        if fixed and not operation.is_random() and not written & changed:
            constant |= written
        else:
            remaining.append(operation)
    return constant, remaining


class Memory:
    def __init__(self, recording: Recording, operations: list[Operation], constant: set[int]):
        self.blocks = recording.blocks
        kept = recording.outside | constant | {s.block for s in slots_in(recording.outputs)}
        self.starts, size = _plan(operations, kept, [block.nbytes() for block in self.blocks])
        # One allocation, aligned and large enough for numpy to ask the system for huge pages.
        arena = np.empty(size + 2 * HUGE_PAGE, np.uint8)
        arena = arena[-arena.ctypes.data % HUGE_PAGE :]
        self.arena = torch.from_numpy(arena).untyped_storage()

    def tensor(self, slot: Slot) -> Tensor:
        storage, offset = self.blocks[slot.block], slot.offset
        if slot.block in self.starts:
            storage, offset = self.arena, offset + self.starts[slot.block] // slot.dtype.itemsize
        return torch.empty(0, dtype=slot.dtype).set_(storage, offset, slot.shape, slot.strides)


def _plan(
    operations: list[Operation], kept: set[int], sizes: list[int]
) -> tuple[dict[int, int], int]:
    """Where each block that is not `kept` starts in one arena, and the arena's size, in bytes."""
    last_use = {
        slot.block: index
        for index, operation in enumerate(operations)
        for slot in operation.reads() + operation.writes()
        if slot.block not in kept
    }
    starts: dict[int, int] = {}
    free: dict[int, list[int]] = defaultdict(list)  # starts, by size
    end = 0
    for index, operation in enumerate(operations):
        slots = operation.reads() + operation.writes()
        ending = {slot.block for slot in slots if last_use.get(slot.block) == index}
        for result in slots_in(operation.results):
            if result.block in kept or result.block in starts:
                continue
            size, donor = sizes[result.block], _overwritable(operation, result, ending)
            if donor is not None:
                ending.remove(donor)
                starts[result.block] = starts[donor]
            elif free[size]:
                starts[result.block] = free[size].pop()  # the one most likely to be in cache
            else:
                starts[result.block], end = end, end + size + -size % CACHE_LINE
        for block in sorted(ending):
            free[sizes[block]].append(starts[block])
    return starts, end


def _overwritable(operation: Operation, result: Slot, ending: set[int]) -> int | None:
    """A block whose last use is this operation, and which the result can replace as it goes."""
    if operation.name not in ELEMENT_WISE:
        return None
    layout = (result.dtype, result.shape, result.strides, result.offset)
    for block in dict.fromkeys(slot.block for slot in operation.reads()):
        uses = [slot for slot in operation.reads() if slot.block == block]
        if block in ending and all((s.dtype, s.shape, s.strides, s.offset) == layout for s in uses):
            return block
    return None
