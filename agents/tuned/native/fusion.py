"""Joins each kernel to the one that feeds it, so that values pass in registers and not in memory.

A loop moves up to the latest kernel that it depends on. It joins that one if both run over the
same shape, and each element needs only the same element of the other.
"""

import math
from dataclasses import replace

from ..slot import Slot
from .inlining import inlined
from .kernels import InTorch, Kernel, Loop, Product

LONGEST_ENDING = 12  # the cost of what follows a product, which is written out for a whole tile
LONGEST_LOOP = 600  # beyond which registers run out


class Placed:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.writes = {slot.block for slot in kernel.writes()}
        self.blocks = self.writes | {slot.block for slot in kernel.reads()}
        if isinstance(kernel, InTorch) and kernel.operation.is_random():
            self.writes.add(-2)  # the generators, so that draws keep their order
            self.blocks.add(-2)

    def must_follow(self, earlier: "Placed") -> bool:
        return bool(self.writes & earlier.blocks or self.blocks & earlier.writes)


def fused(kernels: list[Kernel], results: set[int]) -> list[Kernel]:
    """`results` are the blocks that are seen after the run."""
    row: list[Placed] = []
    kernels = inlined(without_dead_stores(kernels, results), results)
    for kernel in without_dead_stores(kernels, results):
        new, index = Placed(kernel), len(row)
        while True:
            before = next((i for i in range(index - 1, -1, -1) if new.must_follow(row[i])), -1)
            joined = _joined(row[before].kernel, new.kernel) if before >= 0 else None
            if joined is None:
                break
            del row[before]
            new, index = Placed(joined), before
        # Torch's calls go early, where random draws gather in front of one long native segment.
        row.insert(before + 1 if isinstance(new.kernel, InTorch) else index, new)
    return without_dead_stores([placed.kernel for placed in row], results)


def _joined(first: Kernel, second: Kernel) -> Loop | None:
    if not isinstance(first, Loop) or type(second) is not Loop or first.shape != second.shape:
        return None
    stores = first.stores + second.stores
    cost = sum(store.cost for store in stores)
    whole: list[Slot] = [slot for store in stores for slot in store.fetched]  # read out of step
    whole += [store.slot for store in stores if store.combine]
    if isinstance(first, Product):
        slots = [slot for store in second.stores for slot in (store.slot, *store.sources)]
        if second.reduced or cost > LONGEST_ENDING or any(s.strides[-1] > 1 for s in slots):
            return None
        whole += [first.left, first.right]
    elif cost > LONGEST_LOOP or len({first.reduced, second.reduced} - {frozenset()}) > 1:
        return None
    for writer, other in ((first, second), (second, first)):
        touched = [*other.reads(), *other.writes()]
        for slot in writer.writes():
            meeting = [s for s in touched if s.block == slot.block]
            if meeting and any(s.block == slot.block for s in whole):
                return None
            if not all(s == slot or are_other_columns(s, slot) for s in meeting):
                return None
    return replace(first, stores=stores, reduced=first.reduced | second.reduced)


def are_other_columns(one: Slot, other: Slot) -> bool:
    """Says whether two slots are separate ranges of a table's columns, as the parts of a `cat`."""
    is_alike = replace(one, offset=other.offset) == other
    if not is_alike or len(one.shape) < 2 or one.strides[-1] != 1:
        return False
    row, columns = math.gcd(*one.strides[:-1]), one.shape[-1]
    return row > 0 and columns <= (one.offset - other.offset) % row <= row - columns


def without_dead_stores(kernels: list[Kernel], results: set[int]) -> list[Kernel]:
    needed, kept = set(results), []
    for kernel in reversed(kernels):
        if isinstance(kernel, Loop):
            passed_on: set[Slot] = set()
            overwritten: set[Slot] = set()
            stores = []
            for store in reversed(kernel.stores):
                store.in_memory = store.slot.block in needed and store.slot not in overwritten
                if store.in_memory or store.slot in passed_on:
                    passed_on = passed_on - {store.slot} | set(store.sources)
                    overwritten.add(store.slot)
                    stores.append(store)
            if not stores:
                continue
            reduced = kernel.reduced if any(store.combine for store in stores) else frozenset()
            kernel = replace(kernel, stores=stores[::-1], reduced=reduced)
        needed |= {slot.block for slot in kernel.reads()}
        kept.append(kernel)
    return kept[::-1]
