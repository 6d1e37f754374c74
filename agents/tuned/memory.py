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
    """Those that can be seen after a call."""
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


def split_constants(operations: list[Operation]) -> tuple[list[Operation], list[Operation]]:
    """Those whose results are the same in every call, and those that remain."""
    changed = {slot.block for operation in operations for slot in operation.changes}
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
    """Operations are reordered by the blocks that they touch, so blocks must not overlap."""
    written = {slot.block for operation in recording.operations for slot in operation.changes}
    spans = sorted((b.data_ptr(), b.nbytes(), i) for i, b in recording.outside.items())
    for (start, size, first), (following, _, second) in pairwise(s for s in spans if s[1]):
        if following < start + size and {first, second} & written:
            raise NotRecordable("it changes memory that two separate tensors share")


def aligned_bytes(size: int) -> np.ndarray:
    """Large enough for numpy to ask the system for huge pages, if it is large at all."""
    alignment = HUGE_PAGE if size > HUGE_PAGE // 8 else CACHE_LINE
    memory = np.zeros(size + 2 * alignment, np.uint8)
    return memory[-memory.ctypes.data % alignment :]


class Placement:
    def __init__(
        self, recording: Recording, uses: Sequence[set[int]], sizes: list[int], kept: set[int]
    ) -> None:
        """`uses` are the blocks of each step, and `sizes` their bytes. The `kept` stay apart."""
        self.sizes = sizes
        self.blocks = dict(recording.outside)
        for block in kept - self.blocks.keys():
            self.blocks[block] = torch.zeros(sizes[block], dtype=torch.uint8).untyped_storage()
        for tensor, slot in recording.gradients:
            self.keep_gradient(tensor, slot, recording)
        self.starts, size = _plan(uses, kept, sizes)
        self.arena = aligned_bytes(size)
        for block, start in self.starts.items():
            # A storage of its own, which cannot grow: so torch can write to no neighbour.
            own = torch.from_numpy(self.arena[start : start + sizes[block]])
            self.blocks[block] = own.untyped_storage()

    def keep_gradient(self, tensor: Tensor, slot: Slot, recording: Recording) -> None:
        """`.grad` shows the latest gradient. Tapes that train the same weight share its place."""
        if (old := tensor.grad) is not None and slot.block not in recording.outside:
            layout = old.stride(), old.storage_offset(), old.untyped_storage().nbytes()
            read = any(old.data_ptr() == block.data_ptr() for block in recording.outside.values())
            if layout == (slot.strides, slot.offset, self.sizes[slot.block]) and not read:
                self.blocks[slot.block] = old.untyped_storage()
        tensor.grad = self.tensor(slot)

    def span(self, block: int) -> tuple[int, int]:
        """The addresses at which it starts and ends."""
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
    """Where each block that is not `kept` starts in one arena, and the arena's size, in bytes."""
    lives: dict[int, range] = {}
    for index, blocks in enumerate(uses):
        for block in sorted(blocks - kept):
            lives[block] = range(lives[block].start if block in lives else index, index + 1)
    # The spare lines keep blocks of equal size from competing for the same cache sets.
    room = {block: sizes[block] + -sizes[block] % CACHE_LINE + 3 * CACHE_LINE for block in lives}
    starts: dict[int, int] = {}
    # Large blocks, the largest first, each take the lowest place that is free for all their life.
    for block in sorted((b for b in lives if sizes[b] > LARGE), key=lambda b: -sizes[b]):
        start = 0
        life = lives[block]
        for other in sorted(starts, key=starts.__getitem__):
            meet = lives[other].start < life.stop and life.start < lives[other].stop
            if meet and starts[other] < start + room[block]:
                start = max(start, starts[other] + room[other])
        starts[block] = start
    end = max((start + room[block] for block, start in starts.items()), default=0)
    # A small one takes the place that one of its size has left last, which is likely in cache.
    free: dict[int, list[int]] = defaultdict(list)
    for index, blocks in enumerate(uses):
        small = [block for block in sorted(blocks - kept) if sizes[block] <= LARGE]
        for block in (block for block in small if block not in starts):
            if not free[sizes[block]]:
                free[sizes[block]] = [end]
                end = end + room[block]
            starts[block] = free[sizes[block]].pop()
        for block in (block for block in small if lives[block][-1] == index):
            free[sizes[block]].append(starts[block])
    return starts, end
