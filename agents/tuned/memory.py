"""Gives every tensor of a recording a fixed place, reusing memory so that it stays in cache."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from .recording import NotRecordable, Operation, Recording, slots_in
from .slot import Slot

CACHE_LINE = 64
HUGE_PAGE = 2**21
LARGE = 2**20  # bytes of a block that would not stay in cache anyway


def lasting_blocks(recording: Recording) -> set[int]:
    """Returns the blocks that remain visible after a call."""
    results = slots_in([recording.outputs, [slot for _, slot in recording.gradients]])
    return recording.outside.keys() | {slot.block for slot in results}


def without_unused(recording: Recording) -> list[Operation]:
    """Drops operations whose results reach neither the outputs nor anything outside."""
    needed = lasting_blocks(recording)
    kept = []
    for operation in reversed(recording.operations):
        if operation.is_random() or any(slot.block in needed for slot in operation.writes()):
            needed |= {slot.block for slot in operation.reads()}
            kept.append(operation)
    return kept[::-1]


def _changed_blocks(operations: list[Operation]) -> set[int]:
    """Returns the blocks that the operations change in place."""
    changed: set[int] = set()
    for operation in operations:
        changed.update(slot.block for slot in operation.changes)
    return changed


def split_constants(operations: list[Operation]) -> tuple[list[Operation], list[Operation]]:
    """Returns the operations whose results are the same in every call, and then the others."""
    changed = _changed_blocks(operations)
    constant: set[int] = set()
    once = []
    remaining = []
    for operation in operations:
        written = {slot.block for slot in operation.writes()}
        only_shapes = operation.name in ("ones_like", "zeros_like", "new_zeros")
        fixed = only_shapes or all(slot.block in constant for slot in operation.reads())
        if fixed and not operation.is_random() and not written & changed:
            constant |= written
            once.append(operation)
        else:
            remaining.append(operation)
    return once, remaining


def refuse_aliases(recording: Recording) -> None:
    """Raises `NotRecordable` if a block that the call changes overlaps another.

    Operations are reordered by the blocks that they touch, so an overlap would hide a dependency.
    """
    written = _changed_blocks(recording.operations)
    spans = []
    for block, storage in recording.outside.items():
        if storage.nbytes():
            spans.append((storage.data_ptr(), storage.nbytes(), block))
    for (start, size, first), (following, _, second) in pairwise(sorted(spans)):
        if following < start + size and {first, second} & written:
            raise NotRecordable("it changes memory that two separate tensors share")


def aligned_bytes(size: int) -> np.ndarray:
    """Returns at least `size` zero bytes, aligned to a cache line or, if large, to a huge page.

    A large allocation is padded enough for numpy to ask the system for huge pages.
    """
    alignment = HUGE_PAGE if size > HUGE_PAGE // 8 else CACHE_LINE
    memory = np.zeros(size + 2 * alignment, np.uint8)
    return memory[-memory.ctypes.data % alignment :]


class Placement:
    def __init__(
        self, recording: Recording, uses: Sequence[set[int]], sizes: list[int], kept: set[int]
    ) -> None:
        """Gives each block its memory. The blocks in `kept` share theirs with no other.

        `uses` lists the blocks that each step touches, and `sizes` gives each block's bytes.
        """
        self.sizes = sizes
        self.blocks = dict(recording.outside)
        for block in kept - self.blocks.keys():
            self.blocks[block] = torch.zeros(sizes[block], dtype=torch.uint8).untyped_storage()
        for tensor, slot in recording.gradients:
            self.keep_gradient(tensor, slot, recording)
        self.starts, size = _plan(uses, kept, sizes)
        self.arena = aligned_bytes(size)
        for block, start in self.starts.items():
            # Each block gets a storage that cannot grow, so torch cannot write to a neighbour.
            own = torch.from_numpy(self.arena[start : start + sizes[block]])
            self.blocks[block] = own.untyped_storage()

    def keep_gradient(self, tensor: Tensor, slot: Slot, recording: Recording) -> None:
        """Makes `tensor.grad` show the latest gradient.

        Compiled updates that train the same weight share the memory of its gradient.
        """
        old = tensor.grad
        if old is not None and slot.block not in recording.outside:
            layout = old.stride(), old.storage_offset(), old.untyped_storage().nbytes()
            read = any(old.data_ptr() == block.data_ptr() for block in recording.outside.values())
            if layout == (slot.strides, slot.offset, self.sizes[slot.block]) and not read:
                self.blocks[slot.block] = old.untyped_storage()
        tensor.grad = self.tensor(slot)

    def span(self, block: int) -> tuple[int, int]:
        """Returns the addresses at which a block starts and ends."""
        start = self.blocks[block].data_ptr()
        return start, start + self.sizes[block]

    def address(self, slot: Slot) -> int:
        return self.span(slot.block)[0] + slot.offset * slot.dtype.itemsize

    def tensor(self, slot: Slot) -> Tensor:
        if slot.block not in self.blocks:  # nothing reads its values
            return torch.empty_strided(slot.shape, slot.strides, dtype=slot.dtype)
        empty = torch.empty(0, dtype=slot.dtype)
        return empty.set_(self.blocks[slot.block], slot.offset, slot.shape, slot.strides)


def _plan(uses: Sequence[set[int]], kept: set[int], sizes: list[int]) -> tuple[dict[int, int], int]:
    """Returns where each block not in `kept` starts in one arena, and its total size, in bytes."""
    lives: dict[int, range] = {}
    for index, blocks in enumerate(uses):
        for block in sorted(blocks - kept):
            first_use = lives[block].start if block in lives else index
            lives[block] = range(first_use, index + 1)
    # The spare lines keep blocks of equal size from competing for the same cache sets.
    room = {block: sizes[block] + -sizes[block] % CACHE_LINE + 3 * CACHE_LINE for block in lives}
    starts: dict[int, int] = {}
    # Large blocks, the largest first, each take the lowest place that is free for all their life.
    large = [block for block in lives if sizes[block] > LARGE]
    for block in sorted(large, key=lambda block: -sizes[block]):
        start = 0
        life = lives[block]
        for other in sorted(starts, key=starts.__getitem__):
            meet = lives[other].start < life.stop and life.start < lives[other].stop
            if meet and starts[other] < start + room[block]:
                start = max(start, starts[other] + room[other])
        starts[block] = start
    end = max((start + room[block] for block, start in starts.items()), default=0)
    # A small block takes the most recently freed place of its size, which is likely in cache.
    free: dict[int, list[int]] = defaultdict(list)
    for index, blocks in enumerate(uses):
        small = [block for block in sorted(blocks - kept) if sizes[block] <= LARGE]
        for block in small:
            if block in starts:
                continue
            if not free[sizes[block]]:
                free[sizes[block]] = [end]
                end = end + room[block]
            starts[block] = free[sizes[block]].pop()
        for block in small:
            if lives[block][-1] == index:
                free[sizes[block]].append(starts[block])
    return starts, end
