"""Computes a cheap value again wherever it is used, so that it never goes through memory.

Autograd keeps many such values for the backward pass, as `2 * x` for `x.square()`. Writing one and
reading it back takes longer than the arithmetic, and pushes more useful data out of the cache.
"""

from collections import defaultdict
from dataclasses import replace

from ..slot import Slot
from .kernels import Kernel, Loop, Product, Store

CHEAP = 12  # the cost of a value, in instructions


def inlined(kernels: list[Kernel], results: set[int]) -> list[Kernel]:
    """Takes kernels that have not been fused. A store that is no longer read is left in place.

    `results` are the blocks that are seen after the run.
    """
    writers: dict[int, list[int]] = defaultdict(list)  # each block's, by position
    readers: dict[int, list[int]] = defaultdict(list)
    for position, kernel in enumerate(kernels):
        for block in {slot.block for slot in kernel.writes()}:
            writers[block].append(position)
        for block in {slot.block for slot in kernel.reads()}:
            readers[block].append(position)

    products = {kernel.stores[0].slot for kernel in kernels if isinstance(kernel, Product)}
    kernels = list(kernels)
    for position, kernel in enumerate(kernels):
        if type(kernel) is not Loop:
            continue
        [store] = kernel.stores
        users = readers[store.slot.block]
        if store.slot.block in results or writers[store.slot.block] != [position] or not users:
            continue
        if not is_worth_repeating(store, len(users)):
            continue
        if len(users) == 1 and adds_to_a_product(store, products):
            continue
        changes = (writer for source in store.sources for writer in writers[source.block])
        if any(position < writer <= users[-1] for writer in changes):
            continue
        if all(reads_in_step(kernels[user], store.slot) for user in users):
            for user in users:
                kernels[user] = with_formula(kernels[user], store)  # type: ignore[arg-type]
    return kernels


def is_worth_repeating(store: Store, users: int) -> bool:
    """A source that is broadcast is small, so reading it again costs next to nothing."""
    large_sources = {source for source in store.sources if all(source.strides)}
    is_cheap = store.cost <= CHEAP and not store.combine
    return is_cheap and (users == 1 or len(large_sources) <= 1)


def adds_to_a_product(store: Store, products: set[Slot]) -> bool:
    """Such a sum is better made as the product ends, which then need not be stored by itself."""
    return store.value.op == "add" and not products.isdisjoint(store.sources)


def reads_in_step(kernel: Kernel, slot: Slot) -> bool:
    """Says whether each element of the kernel needs only the same element of `slot`."""
    if type(kernel) is not Loop:
        return False
    [store] = kernel.stores
    is_fetched = any(fetched.block == slot.block for fetched in store.fetched)
    return not is_fetched and {own for own in store.sources if own.block == slot.block} == {slot}


def with_formula(user: Loop, store: Store) -> Loop:
    [own] = user.stores
    value = own.value.with_formula(store.slot, store.value)
    return replace(user, stores=[Store(own.slot, value, own.combine)])
