"""The value of one element, as a formula over tensors that broadcast against each other."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch

from ..slot import Slot

POSITIONS = -1  # a block that needs no memory: each element's value is its own place
DTYPES = (torch.bool, torch.uint8, torch.int32, torch.int64, torch.float32, torch.float64)


class Unsupported(Exception):
    """This operation is left to torch."""


class Expr:
    """`load` has a slot, `constant` a number, and `fetch` a slot and an offset from it."""

    __slots__ = ("args", "dtype", "op")

    def __init__(self, op: str, dtype: torch.dtype, *args: Any) -> None:
        if dtype not in DTYPES:
            raise Unsupported
        self.op, self.dtype, self.args = op, dtype, args

    def nodes(self) -> list["Expr"]:
        """Each once, and after its arguments."""
        found: dict[int, Expr] = {}

        def visit(node: Expr) -> None:
            if id(node) not in found:
                for argument in node.args:
                    if isinstance(argument, Expr):
                        visit(argument)
                found[id(node)] = node

        visit(self)
        return list(found.values())

    def slots(self) -> Iterator[Slot]:
        return (node.args[0] for node in self.nodes() if node.op in ("load", "fetch"))

    @property
    def shape(self) -> tuple[int, ...]:
        return np.broadcast_shapes(*(slot.shape for slot in self.slots()))

    def with_slots(self, change: Callable[[Slot], Slot]) -> "Expr":
        new: dict[int, Any] = {}
        for node in self.nodes():
            args = (change(a) if isinstance(a, Slot) else new.get(id(a), a) for a in node.args)
            new[id(node)] = Expr(node.op, node.dtype, *args)
        return new[id(self)]

    def with_formula(self, slot: Slot, formula: "Expr") -> "Expr":
        """Returns this expression with `formula` in place of each load of `slot`."""
        new: dict[int, Any] = {}
        for node in self.nodes():
            if node.op == "load" and node.args[0] == slot:
                new[id(node)] = formula
            else:
                new[id(node)] = Expr(node.op, node.dtype, *(new.get(id(a), a) for a in node.args))
        return new[id(self)]

    def describe(self) -> object:
        numbers = {id(node): number for number, node in enumerate(self.nodes())}
        return tuple(
            (
                node.op,
                node.dtype,
                *(numbers.get(id(a), a) if node.op != "constant" else repr(a) for a in node.args),
            )
            for node in self.nodes()
        )

    def to(self, dtype: torch.dtype) -> "Expr":
        return self if dtype == self.dtype else Expr("cast", dtype, self)

    def bits(self, dtype: torch.dtype) -> "Expr":
        return Expr("bitcast", dtype, self)

    def like(self, value: "Value") -> "Expr":
        return as_expr(value, self.dtype)

    def arithmetic(self, op: str, *others: "Value") -> "Expr":
        if self.dtype == torch.bool:
            raise Unsupported
        return Expr(op, self.dtype, self, *map(self.like, others))

    def bitwise(self, op: str, other: "Value") -> "Expr":
        return Expr(op, self.dtype, self, self.like(other))

    def compare(self, op: str, other: "Value") -> "Expr":
        return Expr(op, torch.bool, self, self.like(other))

    # fmt: off
    def __add__(self, other: "Value") -> "Expr": return self.arithmetic("add", other)
    def __sub__(self, other: "Value") -> "Expr": return self.arithmetic("sub", other)
    def __mul__(self, other: "Value") -> "Expr": return self.arithmetic("mul", other)
    def __truediv__(self, other: "Value") -> "Expr": return self.real("div", other)
    def __radd__(self, other: float) -> "Expr": return self.like(other) + self
    def __rsub__(self, other: float) -> "Expr": return self.like(other) - self
    def __rmul__(self, other: float) -> "Expr": return self.like(other) * self
    def __rtruediv__(self, other: float) -> "Expr": return self.like(other) / self
    def __neg__(self) -> "Expr": return self.arithmetic("neg")
    def __abs__(self) -> "Expr": return self.real("fabs")
    def __lt__(self, other: "Value") -> "Expr": return self.compare("lt", other)
    def __le__(self, other: "Value") -> "Expr": return self.compare("le", other)
    def __gt__(self, other: "Value") -> "Expr": return self.compare("gt", other)
    def __ge__(self, other: "Value") -> "Expr": return self.compare("ge", other)
    def __and__(self, other: "Value") -> "Expr": return self.bitwise("and", other)
    def __or__(self, other: "Value") -> "Expr": return self.bitwise("or", other)
    def __invert__(self) -> "Expr": return self.compare("eq", 0)
    def __lshift__(self, count: int) -> "Expr": return self.arithmetic("shl", count)
    def __rshift__(self, count: int) -> "Expr": return self.arithmetic("ashr", count)
    def equals(self, other: "Value") -> "Expr": return self.compare("eq", other)
    def is_nan(self) -> "Expr": return self.compare("ne", self)
    def sqrt(self) -> "Expr": return self.real("sqrt")
    # fmt: on

    def real(self, op: str, *others: "Value") -> "Expr":
        if not self.dtype.is_floating_point:
            raise Unsupported
        return self.arithmetic(op, *others)

    def call(self, function: str) -> "Expr":
        """One of functions.py."""
        if self.dtype != torch.float32:
            raise Unsupported
        return Expr(function, self.dtype, self)


Value = Expr | Slot | float


def load(slot: Slot) -> Expr:
    return Expr("load", slot.dtype, slot)


def as_expr(value: Value, dtype: torch.dtype) -> Expr:
    if isinstance(value, Expr | Slot):
        return (load(value) if isinstance(value, Slot) else value).to(dtype)
    if not isinstance(value, int | float):
        raise Unsupported
    if not dtype.is_floating_point and dtype != torch.bool:
        info = torch.iinfo(dtype)
        if not info.min <= value <= info.max:
            raise Unsupported
    return Expr("constant", dtype, value)


def positions(shape: tuple[int, ...], axis: int) -> Expr:
    """Each element's index along `axis`."""
    steps = tuple(int(other == axis) for other in range(len(shape)))
    sizes = tuple(size if step else 1 for size, step in zip(shape, steps, strict=True))
    return load(Slot(POSITIONS, torch.int32, sizes, steps, 0))


def where(condition: Expr, chosen: Value, otherwise: Value) -> Expr:
    dtype = next(v.dtype for v in (chosen, otherwise) if isinstance(v, Expr | Slot))
    return Expr("select", dtype, condition, as_expr(chosen, dtype), as_expr(otherwise, dtype))


def at_least(value: Expr, low: float) -> Expr:
    """NaN stays NaN, here and below."""
    return where(value < low, low, value)


def at_most(value: Expr, high: float) -> Expr:
    return where(value > high, high, value)


def maximum(first: Expr, second: Expr) -> Expr:
    return where((first > second) | first.is_nan(), first, second)


def larger(first: Expr, second: Expr) -> Expr:
    """Unlike `maximum` it is one instruction, and may lose a NaN."""
    return where(first > second, first, second)


def minimum(first: Expr, second: Expr) -> Expr:
    return where((first < second) | first.is_nan(), first, second)
