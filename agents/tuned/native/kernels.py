"""What a recording becomes: loop nests, matrix products, and the operations left to torch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Self

import torch

from ..recording import Operation
from ..slot import Slot
from .expressions import POSITIONS, Expr
from .functions import FUNCTIONS


@dataclass
class Store:
    """For each element in turn, `slot` gets `value`, or combines it with what it has got so far."""

    slot: Slot
    value: Expr
    combine: str | None = None  # a key of lowering.COMBINE, over the loop's reduced axes
    in_memory: bool = True  # or else only later stores of the same kernel use it
    sources: list[Slot] = field(init=False)
    cost: int = field(init=False)  # in instructions, roughly

    def __post_init__(self) -> None:
        nodes = self.value.nodes()
        self.sources = [slot for slot in self.value.slots() if slot.block != POSITIONS]
        self.fetched = [node.args[0] for node in nodes if node.op == "fetch"]
        costs = {"constant": 0, "div": 6, "sqrt": 8, "fetch": 40} | dict.fromkeys(FUNCTIONS, 30)
        self.cost = sum(costs.get(node.op, 1) for node in nodes)


@dataclass
class Loop:
    """Every slot in `stores` has this `shape`. A store's value is passed on to those after it."""

    shape: tuple[int, ...]
    stores: list[Store]
    reduced: frozenset[int] = frozenset()

    def reads(self) -> list[Slot]:
        """From memory."""
        found, stored = [], set()
        for store in self.stores:
            found += [slot for slot in store.sources if slot not in stored]
            stored.add(store.slot)
        return found

    def writes(self) -> list[Slot]:
        return [store.slot for store in self.stores if store.in_memory]

    def with_slots(self, change: Callable[[Slot], Slot]) -> Self:
        stores = [
            Store(change(s.slot), s.value.with_slots(change), s.combine, s.in_memory)
            for s in self.stores
        ]
        sides = {name: change(slot) for name, slot in vars(self).items() if isinstance(slot, Slot)}
        return replace(self, stores=stores, **sides)  # type: ignore[arg-type]

    def describe(self) -> object:
        """Equal for two kernels exactly when they do the same."""
        stores = [(s.slot, s.value.describe(), s.combine, s.in_memory) for s in self.stores]
        return *stores, *(value for name, value in vars(self).items() if name != "stores")

    def work(self) -> int:
        """In instructions on one element each."""
        return math.prod(self.shape) * sum(store.cost + 1 for store in self.stores)


@dataclass
class Product(Loop):
    """A loop over `(*batch, *rows, columns)` whose first store can use `Expr("product")`.

    `left` is `(*batch, *rows, *depth)`, with any strides, and `right` is
    `(*batch, depth, columns)`. With several axes of rows and depth, it is a convolution.
    """

    left: Slot = field(kw_only=True)
    right: Slot = field(kw_only=True)

    @property
    def is_bf16(self) -> bool:
        """Whether each element of the two sides is a pair of numbers, as in bfloat16.py."""
        return self.right.dtype == torch.int32

    @property
    def steps(self) -> int:
        """The multiply-add instructions, counted for one lane."""
        return math.prod(self.shape) * self.right.shape[-2]

    @property
    def flops(self) -> int:
        return self.steps * (4 if self.is_bf16 else 2)

    def reads(self) -> list[Slot]:
        return [self.left, self.right, *super().reads()]

    def work(self) -> int:
        return self.steps + super().work()


@dataclass
class InTorch:
    operation: Operation

    def reads(self) -> list[Slot]:
        return self.operation.reads()

    def writes(self) -> list[Slot]:
        return self.operation.writes()


Kernel = Loop | InTorch
