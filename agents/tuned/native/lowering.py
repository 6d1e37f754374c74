"""The few steps in which every operation is written: assign, reduce and multiply."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import reduce

import torch

from ..slot import Slot, dense_strides
from . import bfloat16
from .expressions import Expr, Unsupported, Value, as_expr, larger, load, maximum, minimum
from .kernels import Kernel, Loop, Product, Store

COMBINE = {"sum": Expr.__add__, "max": maximum, "min": minimum, "largest": larger}
WRITTEN_OUT = 3  # a reduction over this few elements is a formula, which can fuse with others
OFTEN = 3  # uses of a transposed right side, at which it is copied
DEEPEST = 1024  # of a product whose right side should stay in cache


class Lowering:
    def __init__(self, sizes: list[int], lanes: int, bf16: bool = False) -> None:
        """`sizes` are the bytes of each block. Temporaries are added to it.

        With `bf16`, large products round their operands to bfloat16.
        """
        self.sizes, self.lanes, self.bf16 = sizes, lanes, bf16
        self.kernels: list[Kernel] = []
        self.transposed: Counter[Slot] = Counter()  # right sides, and how often each was used
        self.copies: dict[Slot, Slot] = {}
        self.faults: list[Slot] = []  # each is true after a run in which an index was out of range

    def temporary(self, shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Slot:
        self.sizes.append(math.prod(shape) * dtype.itemsize)
        return Slot(len(self.sizes) - 1, dtype, tuple(shape), dense_strides(shape), 0)

    def assign(self, out: Slot | None, value: Value) -> None:
        """Nothing is done for an `out` that is None, as unwanted results are."""
        if out is not None and out.size:
            self.loop(out, as_expr(value, out.dtype), out.shape, out)

    def stored(self, value: Expr) -> Expr:
        """Computed once, for a value that is about to be broadcast."""
        self.assign(out := self.temporary(value.shape, value.dtype), value)
        return load(out)

    def reduce(self, combine: str, value: Expr, axes: Iterable[int]) -> Expr:
        """The reduced axes stay, with a size of 1."""
        shape = value.shape
        reduced = {axis for axis in axes if shape[axis] != 1}
        if 0 in shape or value.dtype == torch.bool:
            raise Unsupported
        if math.prod(shape[axis] for axis in reduced) <= WRITTEN_OUT:
            for axis in reduced:
                whole = value.with_slots(lambda slot, s=value.shape: slot.expand(s))  # type: ignore[misc]
                parts = [
                    whole.with_slots(lambda slot, a=axis, i=i: slot.narrow(a, i, 1))  # type: ignore[misc]
                    for i in range(shape[axis])
                ]
                value = reduce(COMBINE[combine], parts)
            return value
        out = self.temporary([1 if i in reduced else n for i, n in enumerate(shape)], value.dtype)
        largest = max(value.slots(), key=lambda slot: slot.size)
        self.loop(out, value, shape, largest, combine, reduced)
        return load(out)

    def mean(self, value: Expr, axes: Sequence[int]) -> Expr:
        return self.reduce("sum", value, axes) / math.prod(value.shape[axis] for axis in axes)

    def loop(
        self,
        out: Slot,
        value: Expr,
        shape: Sequence[int],
        guide: Slot,
        combine: str | None = None,
        reduced: Iterable[int] = (),
    ) -> None:
        """The axes go in the order in which `guide` lies in memory, without those of size 1."""
        steps = guide.expand(shape).strides
        order = [axis for axis, size in enumerate(shape) if size > 1]
        if all(steps[axis] for axis in order):
            order.sort(key=lambda axis: -steps[axis])

        def arranged(slot: Slot) -> Slot:
            return slot.expand(shape).axes(*order)

        store = Store(arranged(out), value.with_slots(arranged), combine)
        if any(slot.block == out.block and slot != store.slot for slot in store.sources):
            raise Unsupported  # it might read an element that it has already changed
        self.kernels.append(Loop(store.slot.shape, [store], frozenset(map(order.index, reduced))))

    def check_index(self, index: Expr, low: int, size: int) -> None:
        bad = ((index < low) | (index >= size)).to(torch.int32)
        self.faults.append(fault := self.temporary([1] * len(bad.shape), torch.int32))
        self.assign(fault, self.reduce("max", bad, range(len(bad.shape))))

    def multiply(self, out: Slot, left: Slot, right: Slot, bias: Slot | None = None) -> None:
        """`out` is `(*batch, *rows, columns)`. `Product` has the other shapes."""
        if {out.dtype, left.dtype, right.dtype} != {torch.float32} or not left.size * right.size:
            raise Unsupported
        *batch, depth, columns = right.shape
        first_depth = len(out.shape) - 1
        if len(left.shape) == len(out.shape) and self.is_narrow(columns, depth):
            total = self.dot_products(left, right)
        elif (chunk := _chunk(left.shape[first_depth:])) and len(batch) < 2:
            # In pieces of the depth, whose results are added up.
            pieces = left.split(first_depth, chunk)
            order = [*range(len(batch)), first_depth]
            pieces = pieces.axes(*order, *(i for i in range(len(pieces.shape)) if i not in order))
            count = pieces.shape[len(batch)]
            parts = self.temporary([*batch, count, *out.shape[len(batch) :]])
            self.product(parts, pieces, right.split(len(batch), depth // count), None)
            total = self.reduce("sum", load(parts), [len(batch)])
            kept = [axis for axis in range(len(parts.shape)) if axis != len(batch)]
            total = total.with_slots(lambda slot: slot.axes(*kept))
        elif out.strides[-1] == 1 or columns == 1:
            self.product(out, left, right, bias)
            return
        else:
            self.product(dense := self.temporary(out.shape), left, right, None)
            total = load(dense)
        self.assign(out, total if bias is None else total + bias)

    def is_narrow(self, columns: int, depth: int) -> bool:
        """Whether dot products beat a tile in which most lanes would be idle."""
        return columns <= 2 or (4 * columns <= self.lanes and depth >= 128)

    def dot_products(self, left: Slot, right: Slot) -> Expr:
        rank, batch = len(left.shape), len(right.shape) - 2
        right = right.axes(*range(batch), batch + 1, batch)
        if left.strides[-1] == 1 and right.strides[-1] != 1 and right.shape[-1] > WRITTEN_OUT:
            right = self.stored(load(right)).args[0]
        terms = load(left.unsqueeze(rank - 1)) * right.unsqueeze(*range(batch, rank - 1))
        return self.reduce("sum", terms, [rank]).with_slots(lambda slot: slot.axes(*range(rank)))

    def product(self, out: Slot, left: Slot, right: Slot, bias: Slot | None) -> None:
        rank, batch = len(out.shape), len(right.shape) - 2
        is_convolution = len(left.shape) > rank
        shortest = min(left.shape[-2], *right.shape[-2:])
        if self.bf16 and not is_convolution and shortest >= bfloat16.SHORTEST_SIDE:
            left, right = self.in_pairs(left, rank - 1), self.in_pairs(right, batch)
        right = self.by_rows(right)
        order = [axis for axis in range(rank - 1) if out.shape[axis] > 1]
        value = Expr("product", torch.float32)
        if bias is not None:
            value += bias.expand(out.shape).axes(*order, rank - 1)
        left = left.axes(*order, *range(rank - 1, len(left.shape)))
        right = right.axes(*(axis for axis in order if axis < batch), batch, batch + 1)
        out = out.axes(*order, rank - 1)
        self.kernels.append(Product(out.shape, [Store(out, value)], left=left, right=right))

    def by_rows(self, right: Slot) -> Slot:
        """Returns a dense copy of a transposed right side, once several products have used it.

        Each product would otherwise transpose it anew, as at every step of an unrolled memory.
        """
        if right.strides[-1] == 1:
            return right
        self.transposed[right] += 1
        if self.transposed[right] == OFTEN:
            self.copies[right] = self.stored(load(right)).args[0]
        return self.copies.get(right, right)

    def forget_copies(self, changed: set[int]) -> None:
        """Call this when those blocks have been written."""
        for right in [right for right in self.transposed if right.block in changed]:
            del self.transposed[right]
            self.copies.pop(right, None)

    def in_pairs(self, operand: Slot, axis: int) -> Slot:
        """A copy in bfloat16 that is half as long on `axis`. It keeps the operand's layout."""
        half, is_odd = divmod(operand.shape[axis], 2)
        order = sorted(range(len(operand.shape)), key=lambda other: -operand.strides[other])
        shape = operand.narrow(axis, 0, half + is_odd).axes(*order).shape
        words = self.temporary(shape, torch.int32).axes(*map(order.index, range(len(order))))
        first, second = operand.narrow(axis, 0, half), operand.narrow(axis, half, half)
        self.assign(words.narrow(axis, 0, half), bfloat16.packed(load(first), load(second)))
        if is_odd:
            last = operand.narrow(axis, 2 * half, 1)
            self.assign(words.narrow(axis, half, 1), bfloat16.packed(load(last), None))
        return words


def _chunk(depth: Sequence[int]) -> int | None:
    """How much of the first of these axes a piece gets, if the whole is too deep and divides."""
    inner = math.prod(depth[1:])
    if depth[0] * inner <= DEEPEST:
        return None
    most = max(1, DEEPEST // inner)
    chunk = next(size for size in range(most, 0, -1) if depth[0] % size == 0)
    return chunk if chunk * inner >= DEEPEST // 16 and chunk < depth[0] else None
