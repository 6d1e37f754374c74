"""A loop nest as LLVM IR. One axis runs across the lanes of a vector.

Its pieces are along axes that are not reduced, so a sum is added up in one fixed order however
the pieces are shared out.
"""

import math
from collections.abc import Sequence
from functools import partial

import torch

from ..slot import Slot
from .expressions import POSITIONS
from .ir import Index
from .kernels import Loop, Store
from .lowering import COMBINE
from .vectors import TYPES, Code, Kernel, Lanes, constant, register

SHORT = 12  # the cost of a formula whose elements the CPU overlaps by itself
MANY = 1024  # elements, from which longer code is worth its time to compile


def merged_axes(
    shape: Sequence[int], strides: Sequence[Sequence[int]], apart: frozenset[int] = frozenset()
) -> list[tuple[int, int]]:
    """Neighbours that every tensor steps through evenly become one: its size, and its last axis."""
    merged: list[tuple[int, int]] = []
    for axis, size in enumerate(shape):
        same_kind = axis and (axis in apart) == (axis - 1 in apart)
        if same_kind and all(steps[axis - 1] == size * steps[axis] for steps in strides):
            size *= merged.pop()[0]
        merged.append((size, axis))
    return merged


def _start_value(store: Store) -> str:
    dtype = store.slot.dtype
    low, high = (
        (-math.inf, math.inf)
        if dtype.is_floating_point
        else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    )
    return constant({"sum": 0, "max": low, "largest": low, "min": high}[str(store.combine)], dtype)


class LoopWriter:
    def __init__(self, loop: Loop, lanes: int) -> None:
        self.kernel, self.stores = Kernel(), loop.stores
        self.totals = [store for store in loop.stores if store.combine]
        self.slots = [*loop.reads(), *loop.writes()]
        self.counters = [
            s for store in loop.stores for s in store.value.slots() if s.block == POSITIONS
        ]
        strides = [slot.strides for slot in self.slots + self.counters]
        merged = merged_axes(loop.shape, strides, loop.reduced)
        self.sizes = {axis: size for size, axis in merged} or {-1: 1}
        self.reduced = [axis for axis in self.sizes if axis in loop.reduced]
        self.cost = sum(store.cost for store in loop.stores)
        self.across = min(reversed(self.sizes), key=partial(self.price, lanes))
        self.lanes = lanes * self.side_by_side(lanes)
        if self.across in self.reduced:
            self.lanes = min(self.lanes, 1 << (self.sizes[self.across] - 1).bit_length())
        self.full, self.rest = divmod(self.sizes[self.across], self.lanes)

    @staticmethod
    def step(slot: Slot, axis: int) -> int:
        return slot.strides[axis] if axis >= 0 else 0

    def side_by_side(self, lanes: int) -> int:
        """Returns the number of vectors to work on at once.

        In a sum or a long formula, each instruction waits for the one before. The CPU fills those
        waits with the other vectors' instructions.
        """
        if any(self.step(slot, self.across) > 1 for slot in self.slots):
            return 1
        if self.cost <= SHORT:
            return 4 if self.totals else 1
        if math.prod(self.sizes.values()) < MANY:
            return 1
        return next((count for count in (4, 2) if count * lanes <= self.sizes[self.across]), 1)

    def price(self, lanes: int, axis: int) -> float:
        """Instructions per element, with this axis across the lanes."""
        size = self.sizes[axis]
        scattered = sum(self.step(slot, axis) not in (0, 1) for slot in set(self.slots))
        folding = 10 * len(self.totals) / math.prod(self.sizes[a] for a in self.reduced)
        ragged = 2 * len(set(self.slots)) * (size % lanes).bit_count()
        per_row = -(-size // lanes) * self.cost + ragged
        return per_row / size + 2 * scattered + folding * (axis in self.reduced)

    def code(self) -> Code:
        kernel = self.kernel
        outer = [axis for axis in self.sizes if axis not in self.reduced and axis != self.across]
        if outer or self.across in self.reduced:
            sizes = [self.sizes[axis] for axis in outer]

            def piece(flat: Index, _: object) -> None:
                self.row(dict(zip(outer, kernel.unravel(flat, sizes), strict=True)))

            pieces = math.prod(sizes)
        else:
            pieces = self.full + bool(self.rest)

            def piece(flat: Index, _: object) -> None:
                kernel.either(flat, self.full, pieces, partial(self.vector, {}, flat))

        kernel.repeat("%first" if pieces > 1 else 0, "%last" if pieces > 1 else 1, piece)
        return kernel.code(pieces)

    def row(self, indices: dict[int, Index]) -> None:
        if self.across in self.reduced:
            self.fold(indices)
            return
        self.kernel.repeat(0, self.full, lambda chunk, _: self.vector(indices, chunk, True))
        if self.rest:
            self.vector(indices, self.full, False)

    def at(self, indices: dict[int, Index], size: int) -> Lanes:
        def place(slot: Slot) -> tuple[Index, int, int]:
            steps = [self.step(slot, axis) for axis in indices]
            return (
                self.kernel.offset(list(indices.values()), steps),
                0,
                self.step(slot, self.across),
            )

        return Lanes(self.kernel, size, place)

    def vector(self, indices: dict[int, Index], chunk: Index, whole: bool) -> None:
        """Each lane has its own results."""
        size = self.lanes if whole else self.rest
        indices = indices | {self.across: self.kernel.mul(chunk, self.lanes)}
        totals = self.nest(self.reduced, indices, size, [_start_value(s) for s in self.totals])
        for store, total in zip(self.totals, totals, strict=True):
            self.at(indices, size).store(store.slot, total)

    def fold(self, indices: dict[int, Index]) -> None:
        """The lanes hold parts of one result."""
        order = sorted(self.reduced, key=lambda axis: axis == self.across)
        totals = self.nest(order, indices, self.lanes, [_start_value(s) for s in self.totals])
        for store, total in zip(self.totals, totals, strict=True):
            size, kind = self.lanes, TYPES[store.slot.dtype]
            while size > 1:
                halves = (range(size // 2), range(size // 2, size))
                parts = [self.kernel.shuffle(kind, size, total, "poison", half) for half in halves]
                size //= 2
                total = self.combined(store, size, *parts)
            self.at(indices, 1).store(store.slot, total)

    def combined(self, store: Store, size: int, *parts: str) -> str:
        first, second = (register(part, store.slot.dtype) for part in parts)
        return self.at({}, size).value(COMBINE[str(store.combine)](first, second))

    def nest(
        self, axes: list[int], indices: dict[int, Index], size: int, totals: list[str]
    ) -> list[str]:
        """The loops over the reduced `axes`."""
        if not axes:
            return self.elements(indices, size, size, totals)
        axis, *inner = axes
        scale, count = (self.lanes, self.full) if axis == self.across else (1, self.sizes[axis])

        def body(index: Index, totals: list[str]) -> list[str]:
            return self.nest(inner, indices | {axis: self.kernel.mul(index, scale)}, size, totals)

        kinds = [f"<{size} x {TYPES[store.slot.dtype]}>" for store in self.totals]
        totals = self.kernel.repeat(0, count, body, list(zip(kinds, totals, strict=True)))
        if axis == self.across and self.rest:
            return self.elements(indices | {axis: count * scale}, self.rest, size, totals)
        return totals

    def elements(
        self, indices: dict[int, Index], size: int, wide: int, totals: list[str]
    ) -> list[str]:
        lanes, earlier, later = self.at(indices, size), iter(totals), []
        for store in self.stores:
            value = lanes.value(store.value)
            if store.combine:
                kind = TYPES[store.slot.dtype]
                value = self.kernel.resized(kind, value, size, wide, _start_value(store))
                later.append(self.combined(store, wide, next(earlier), value))
            else:
                lanes.store(store.slot, value, store.in_memory)
        return later
