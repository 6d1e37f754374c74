"""A matrix product as LLVM IR: a tile of results stays in registers while the depth runs by.

The right side is copied, a panel of columns at a time, so that it lies in the order of use. The
left side is read one number at a time, so its strides are free. The stores that fusion has added,
such as bias and ReLU, are applied to the tile before it leaves the registers.

Each result is added up in the order of the depth, whichever tile or thread it falls to.
"""

import math
from functools import partial

import torch

from ..memory import CACHE_LINE
from ..slot import Slot
from .compiler import Target
from .ir import Index
from .kernels import Loop, Product
from .loop_code import merged_axes
from .vectors import STORED, Code, Kernel, Lanes

AHEAD = 10  # steps of the depth, by which a far-flung left side is fetched early
WORTH_PREFETCHING = 30_000  # elements of a tensor that is unlikely to be in the nearest cache
WORTH_PACKING = 4  # tiles that read the same panel


class ProductWriter:
    def __init__(self, product: Product, target: Target) -> None:
        self.kernel, self.product, self.lanes = Kernel(), product, target.lanes
        *self.batch, self.depth, self.columns = product.right.shape
        self.row_axes = slice(len(self.batch), len(product.shape) - 1)
        self.rows = math.prod(product.shape[self.row_axes])
        most_vectors = 4 if target.registers >= 32 else 2
        needed = -(-self.columns // self.lanes)
        self.panels = -(-needed // most_vectors)
        self.vectors = -(-needed // self.panels)
        self.width = self.vectors * self.lanes
        self.panels = -(-self.columns // self.width)
        # NEON keeps several numbers of the left side in registers too.
        spare = self.vectors + (6 if self.lanes == 4 else 2)
        self.height = min(self.rows, (target.registers - spare) // self.vectors, 8)
        self.tiles = -(-self.rows // self.height)
        down, across = product.right.strides[-2:]
        is_panel = down == self.width == self.columns
        self.packs = across != 1 or (self.tiles >= WORTH_PACKING and not is_panel)

    def code(self) -> Code:
        kernel = self.kernel
        first = kernel.divmod("%first", self.tiles)[0]
        last = kernel.divmod(kernel.add("%last", self.tiles - 1), self.tiles)[0]
        kernel.repeat(first, last, self.panel_of_batch)
        pieces = math.prod(self.batch) * self.panels * self.tiles
        scratch = 4 * (self.depth + self.lanes) * self.width * self.packs
        # A thread that keeps to its rows finds them in its own cache at the next layer.
        by_rows = not self.batch and self.tiles >= 2 * self.panels
        return kernel.code(pieces, scratch, self.panels if by_rows else 1)

    def panel_of_batch(self, flat: Index, _: object) -> None:
        kernel = self.kernel
        *self.member, panel = kernel.unravel(flat, [*self.batch, self.panels])
        self.column = kernel.mul(panel, self.width)
        done = kernel.mul(flat, self.tiles)
        first, last = (kernel.arithmetic("sub", end, done) for end in ("%first", "%last"))
        first = kernel.choose(kernel.less(first, 0), 0, first)
        last = kernel.choose(kernel.less(last, self.tiles), last, self.tiles)
        kernel.either(
            panel, self.columns // self.width, self.panels, partial(self.panel, first, last)
        )

    def panel(self, first: Index, last: Index, whole: bool) -> None:
        kernel, right = self.kernel, self.product.right
        width = self.width if whole else self.columns % self.width
        sizes = [min(self.lanes, width - start) for start in range(0, width, self.lanes)]
        steps = [*right.strides[:-2], right.strides[-1]]
        source = kernel.at(
            kernel.pointer(right), "float", kernel.offset([*self.member, self.column], steps)
        )
        if self.packs:
            (self.transpose if right.strides[-2] == 1 != right.strides[-1] else self.copy)(
                source, sizes
            )

        def tile(index: Index, _: object) -> None:
            row = kernel.mul(index, self.height)
            full, rest = divmod(self.rows, self.height)
            kernel.either(
                index,
                full,
                self.tiles,
                lambda whole: self.tile(source, sizes, row, self.height if whole else rest),
            )

        kernel.repeat(first, last, tile)

    def packed(self, depth: Index, vector: Index) -> str:
        offsets = self.kernel.mul(depth, self.width), self.kernel.mul(vector, self.lanes)
        return self.kernel.at("%scratch", "float", *offsets)

    def right_vector(self, source: str, depth: Index, vector: int, size: int) -> str:
        kernel, (down, across) = self.kernel, self.product.right.strides[-2:]
        place = kernel.at(source, "float", kernel.mul(depth, down), vector * self.lanes * across)
        return kernel.resized("float", kernel.read("float", place, across, size), size, self.lanes)

    def copy(self, source: str, sizes: list[int]) -> None:
        def line(depth: Index, _: object) -> None:
            for vector, size in enumerate(sizes):
                value = self.right_vector(source, depth, vector, size)
                self.kernel.write("float", value, self.packed(depth, vector), 1, self.lanes)

        self.kernel.repeat(0, self.depth, line)

    def transpose(self, source: str, sizes: list[int]) -> None:
        """A square at a time, by interleaving its halves until rows have become columns."""
        kernel, lanes, across = self.kernel, self.lanes, self.product.right.strides[-1]
        low = [lane // 2 + lanes * (lane % 2) for lane in range(lanes)]
        halves = low, [lane + lanes // 2 for lane in low]

        def square(vector: Index, columns: int, chunk: Index, deep: int) -> None:
            corner = kernel.at(
                source, "float", kernel.offset([vector, chunk], [lanes * across, lanes])
            )
            lines = [
                kernel.read("float", kernel.at(corner, "float", i * across), 1, deep)
                for i in range(columns)
            ]
            lines = [kernel.resized("float", line, deep, lanes) for line in lines]
            lines += ["zeroinitializer"] * (lanes - columns)
            for _ in range(lanes.bit_length() - 1):
                pairs = zip(lines[: lanes // 2], lines[lanes // 2 :], strict=True)
                lines = [
                    kernel.shuffle("float", lanes, *pair, half) for pair in pairs for half in halves
                ]
            for i, line in enumerate(lines[:deep]):
                place = kernel.at(
                    self.packed(kernel.mul(chunk, lanes), vector), "float", i * self.width
                )
                kernel.write("float", line, place, 1, lanes)

        def strip(vector: Index, columns: int) -> None:
            full, rest = divmod(self.depth, lanes)
            kernel.repeat(0, full, lambda chunk, _: square(vector, columns, chunk, lanes))
            if rest:
                square(vector, columns, full, rest)

        kernel.repeat(0, sizes.count(lanes), lambda vector, _: strip(vector, lanes))
        if sizes[-1] < lanes:
            strip(len(sizes) - 1, sizes[-1])

    def row_offsets(self, slot: Slot, first: Index, row: int) -> tuple[Index, int]:
        """To row `first + row` of this member of the batch: a part that varies, and a constant."""
        kernel, steps = self.kernel, slot.strides[self.row_axes]
        member = kernel.offset(self.member, slot.strides[: len(self.batch)])
        merged = merged_axes(self.product.shape[self.row_axes], [steps])
        steps = tuple(steps[axis] for _, axis in merged)
        if len(merged) == 1:
            return kernel.add(member, kernel.mul(first, steps[0])), row * steps[0]
        indices = kernel.unravel(kernel.add(first, row), [size for size, _ in merged])
        return kernel.add(member, kernel.offset(indices, steps)), 0

    def tile(self, source: str, sizes: list[int], first: Index, height: int) -> None:
        kernel, left, lanes = self.kernel, self.product.left, self.lanes
        starts = [self.row_offsets(left, first, row) for row in range(height)]
        rows = [(kernel.at(kernel.pointer(left), "float", start), more) for start, more in starts]
        steps = left.strides[self.row_axes.stop :]
        nest = [
            (size, steps[axis])
            for size, axis in merged_axes(left.shape[self.row_axes.stop :], [steps])
        ]
        kinds = [f"<{lanes} x float>"] * (height * len(sizes))

        def loops(level: int, depth: Index, offset: Index, totals: list[str]) -> list[str]:
            if level < len(nest):
                size, step = nest[level]

                def inner(i: Index, totals: list[str]) -> list[str]:
                    further = kernel.add(offset, kernel.mul(i, step))
                    return loops(level + 1, kernel.add(kernel.mul(depth, size), i), further, totals)

                return kernel.repeat(0, size, inner, list(zip(kinds, totals, strict=True)))
            rights = [
                kernel.read("float", self.packed(depth, vector), 1, lanes)
                if self.packs
                else self.right_vector(source, depth, vector, size)
                for vector, size in enumerate(sizes)
            ]
            if ahead := _far_ahead(nest):
                for row, more in (rows[0], rows[-1]):
                    kernel.prefetch(kernel.at(row, "float", offset, more + ahead))
            later: list[str] = []
            for row, more in rows:
                number = kernel.read("float", kernel.at(row, "float", offset, more), 0, lanes)
                for right in rights:
                    later.append(self.multiply_add(number, right, totals[len(later)]))
            return later

        self.prefetch_ending(first, height, len(sizes))
        totals = iter(loops(0, 0, 0, ["zeroinitializer"] * len(kinds)))
        for row in range(height):
            for vector, size in enumerate(sizes):
                total = kernel.resized("float", next(totals), lanes, size)
                ending = Lanes(kernel, size, partial(self.place, first, row, vector), total)
                for store in self.product.stores:
                    ending.store(store.slot, ending.value(store.value), store.in_memory)

    def prefetch_ending(self, first: Index, height: int, vectors: int) -> None:
        """Asks for what the tile's stores will touch, which then arrives during the sums."""
        kernel, product = self.kernel, self.product
        for slot in dict.fromkeys([*Loop.reads(product), *product.writes()]):
            if all(slot.strides) and slot.size >= WORTH_PREFETCHING:
                for row in range(height):
                    for vector in range(0, vectors, CACHE_LINE // (4 * self.lanes)):
                        *offsets, _ = self.place(first, row, vector, slot)
                        kernel.prefetch(
                            kernel.at(kernel.pointer(slot), STORED[slot.dtype], *offsets)
                        )

    def multiply_add(self, left: str, right: str, total: str) -> str:
        if self.product.is_bf16:
            return self.kernel.dot_of_pairs(left, right, total)
        return self.kernel.intrinsic("fmuladd", torch.float32, self.lanes, left, right, total)

    def place(self, first: Index, row: int, vector: int, slot: Slot) -> tuple[Index, int, int]:
        (start, more), step = self.row_offsets(slot, first, row), slot.strides[-1]
        start = self.kernel.add(start, self.kernel.mul(self.column, step))
        return start, more + vector * self.lanes * step, step


def _far_ahead(nest: list[tuple[int, int]]) -> int:
    """Returns how far ahead to fetch the left side, or 0 if the CPU can foresee that by itself.

    `nest` has the size and the step of each loop over the depth.
    """
    *outer, (_, step) = nest
    if abs(step) * 4 > CACHE_LINE:  # each step is in another line
        return AHEAD * step
    if outer and abs(step) > 1:  # it runs along a line of an image, and then jumps to the next
        return 2 * outer[-1][1]
    return 0
