"""Gives every tensor of a recording a fixed place, reusing memory so that it stays in cache."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from .recording import NotRecordable, Operation, Recording, slots_in
from .slot import Slot

CACHE_LINE, HUGE_PAGE = 64, 2**21


def lasting_blocks(recording: Recording) -> set[int]:
    """Those that can be seen after a call."""
    results = slots_in([recording.outputs, [slot for _, slot in recording.gradients]])
    return recording.outside | {slot.block for slot in results}


def without_unused(recording: Recording) -> list[Operation]:
    """Drops operations whose results reach neither the outputs nor anything outside."""
    needed, kept = lasting_blocks(recording), []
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


def refuse_aliases(recording: Recording) -> None:
    """Operations are reordered by the blocks that they touch, so blocks must not overlap."""
    written = {slot.block for operation in recording.operations for slot in operation.changes}
    blocks = recording.blocks
    spans = sorted((blocks[i].data_ptr(), blocks[i].nbytes(), i) for i in recording.outside)
    for (start, size, first), (following, _, second) in pairwise(s for s in spans if s[1]):
        if following < start + size and {first, second} & written:
            raise NotRecordable("it changes memory that two separate tensors share")


def aligned_bytes(size: int) -> np.ndarray:
    """Large enough for numpy to ask the system for huge pages, if it is large at all."""
    alignment = HUGE_PAGE if size > HUGE_PAGE // 8 else CACHE_LINE
    memory = np.zeros(size + 2 * alignment, np.uint8)
    return memory[-memory.ctypes.data % alignment :]


class Memory:
    def __init__(
        self, recording: Recording, uses: Sequence[set[int]], sizes: list[int], kept: set[int]
    ) -> None:
        """`uses` are the blocks of each step, and `sizes` their bytes. The `kept` do not move."""
        self.blocks = dict(enumerate(recording.blocks))
        for tensor, slot in recording.gradients:
            self.keep_gradient(tensor, slot, recording)
        self.starts, size = _plan(uses, kept, sizes)
        self.sizes = sizes
        self.arena = torch.from_numpy(aligned_bytes(size)).untyped_storage()

    def keep_gradient(self, tensor: Tensor, slot: Slot, recording: Recording) -> None:
        """`.grad` shows the latest gradient. Tapes that train the same weight share its place."""
        old, block = tensor.grad, recording.blocks[slot.block]
        if old is not None and slot.block not in recording.outside:
            layout = old.stride(), old.storage_offset(), old.untyped_storage().nbytes()
            read = any(old.data_ptr() == recording.blocks[i].data_ptr() for i in recording.outside)
            if layout == (slot.strides, slot.offset, block.nbytes()) and not read:
                self.blocks[slot.block] = old.untyped_storage()
        tensor.grad = self.view(self.blocks[slot.block], slot.offset, slot)

    def place(self, block: int) -> int:
        if block in self.starts:
            return self.arena.data_ptr() + self.starts[block]
        return self.blocks[block].data_ptr()

    def address(self, slot: Slot) -> int:
        return self.place(slot.block) + slot.offset * slot.dtype.itemsize

    def tensor(self, slot: Slot) -> Tensor:
        if slot.block not in self.starts:
            return self.view(self.blocks[slot.block], slot.offset, slot)
        offset = slot.offset + self.starts[slot.block] // slot.dtype.itemsize
        return self.view(self.arena, offset, slot)

    @staticmethod
    def view(storage: torch.UntypedStorage, offset: int, slot: Slot) -> Tensor:
        return torch.empty(0, dtype=slot.dtype).set_(storage, offset, slot.shape, slot.strides)


def _plan(uses: Sequence[set[int]], kept: set[int], sizes: list[int]) -> tuple[dict[int, int], int]:
    """Where each block that is not `kept` starts in one arena, and the arena's size, in bytes."""
    last_use = {block: index for index, blocks in enumerate(uses) for block in blocks - kept}
    starts: dict[int, int] = {}
    free: dict[int, list[int]] = defaultdict(list)  # starts, by size
    end = 0
    for index, blocks in enumerate(uses):
        for block in sorted(blocks - kept - starts.keys()):
            size = sizes[block]
            if free[size]:
                starts[block] = free[size].pop()  # the one most likely to be in cache
            else:
                # The spare lines keep blocks of equal size from competing for the same cache sets.
                starts[block], end = end, end + size + -size % CACHE_LINE + 3 * CACHE_LINE
        for block in sorted(block for block in blocks if last_use.get(block) == index):
            free[sizes[block]].append(starts[block])
    return starts, end
