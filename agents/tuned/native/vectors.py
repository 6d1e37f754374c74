"""Expressions as instructions on vectors.

The end of a row gets a vector of exactly its length. LLVM turns that into whatever the CPU has,
and never touches memory beyond it. So only `dot_of_pairs` depends on the instruction set.
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ..slot import Slot
from .expressions import POSITIONS, Expr
from .functions import FUNCTIONS
from .ir import Function, Index

TYPES = {torch.bool: "i1", torch.uint8: "i8", torch.int32: "i32", torch.int64: "i64"}
TYPES |= {torch.float32: "float", torch.float64: "double"}
STORED = TYPES | {torch.bool: "i8"}
PARAMETERS = "ptr noalias %arguments, i64 %first, i64 %last, ptr %scratch"


class Code(NamedTuple):
    """A kernel. A call does the pieces from `first` up to `last`, in any order with other calls."""

    text: str
    arguments: list[Slot]  # whose addresses it is given
    pieces: int
    scratch: int = 0  # bytes
    rounds: int = 1  # equal runs of pieces, of each of which a thread should get the same part


class Kernel(Function):
    def __init__(self) -> None:
        super().__init__()
        self.arguments: dict[tuple[int, int], Slot] = {}

    def pointer(self, slot: Slot) -> str:
        """Addresses are data, so that one piece of code serves every kernel of the same shapes."""
        key = slot.block, slot.offset * slot.dtype.itemsize
        if key not in self.arguments:
            index = len(self.arguments)
            self.entry.append(f"%q{index} = getelementptr ptr, ptr %arguments, i64 {index}")
            self.entry.append(f"%p{index} = load ptr, ptr %q{index}")
            self.arguments[key] = slot
        return f"%p{list(self.arguments).index(key)}"

    def code(self, pieces: int, scratch: int = 0, rounds: int = 1) -> Code:
        return Code(self.text(PARAMETERS), list(self.arguments.values()), pieces, scratch, rounds)

    def shuffle(self, kind: str, size: int, first: str, second: str, lanes: Sequence[int]) -> str:
        order, vector = ", ".join(f"i32 {lane}" for lane in lanes), f"<{size} x {kind}>"
        return self.pure(
            f"shufflevector {vector} {first}, {vector} {second}, <{len(lanes)} x i32> <{order}>"
        )

    def resized(
        self, kind: str, value: str, size: int, wanted: int, filling: str = "zeroinitializer"
    ) -> str:
        lanes = [min(lane, size) for lane in range(wanted)]
        return value if size == wanted else self.shuffle(kind, size, value, filling, lanes)

    def splat(self, kind: str, scalar: Index, size: int) -> str:
        single = self.pure(f"insertelement <1 x {kind}> poison, {kind} {scalar}, i32 0")
        return self.shuffle(kind, 1, single, "poison", [0] * size)

    def read(self, kind: str, pointer: str, step: int, size: int) -> str:
        if step == 1 or size == 1:
            return self.fresh(f"load <{size} x {kind}>, ptr {pointer}, align 1")
        if step == 0:
            return self.splat(kind, self.fresh(f"load {kind}, ptr {pointer}, align 1"), size)
        return self.gathered(kind, [self.at(pointer, kind, lane * step) for lane in range(size)])

    def intrinsic(self, name: str, dtype: torch.dtype, size: int, *args: str) -> str:
        vector = f"<{size} x {TYPES[dtype]}>"
        name = f"{vector} @llvm.{name}.v{size}f{8 * dtype.itemsize}"
        self.declarations[f"declare {name}({', '.join([vector] * len(args))})"] = None
        return self.pure(f"call {name}({vector} {f', {vector} '.join(args)})")

    def dot_of_pairs(self, left: str, right: str, total: str) -> str:
        """Adds two products of bfloat16 numbers to each lane. Only AVX-512 BF16 has this."""
        sums, pairs = "<16 x float>", "<32 x bfloat>"
        name = f"{sums} @llvm.x86.avx512bf16.dpbf16ps.512"
        self.declarations[f"declare {name}({sums}, {pairs}, {pairs})"] = None
        left = self.pure(f"bitcast {sums} {left} to {pairs}")
        right = self.pure(f"bitcast {sums} {right} to {pairs}")
        return self.pure(f"call {name}({sums} {total}, {pairs} {left}, {pairs} {right})")

    def prefetch(self, pointer: str) -> None:
        """A hint, which is harmless at any address."""
        self.declarations["declare void @llvm.prefetch.p0(ptr, i32, i32, i32)"] = None
        self.do(f"call void @llvm.prefetch.p0(ptr {pointer}, i32 0, i32 3, i32 1)")

    def gathered(self, kind: str, pointers: list[str]) -> str:
        vector = "poison"
        for lane, pointer in enumerate(pointers):
            scalar = self.fresh(f"load {kind}, ptr {pointer}, align 1")
            vector = self.fresh(
                f"insertelement <{len(pointers)} x {kind}> {vector}, {kind} {scalar}, i32 {lane}"
            )
        return vector

    def write(self, kind: str, value: str, pointer: str, step: int, size: int) -> None:
        if step == 1 or size == 1:
            self.do(f"store <{size} x {kind}> {value}, ptr {pointer}, align 1")
            return
        for lane in range(size):
            scalar = self.fresh(f"extractelement <{size} x {kind}> {value}, i32 {lane}")
            self.do(f"store {kind} {scalar}, ptr {self.at(pointer, kind, lane * step)}, align 1")


def constant(value: float, dtype: torch.dtype) -> str:
    if dtype.is_floating_point:
        with np.errstate(over="ignore"):
            exact = float(np.float32(value)) if dtype == torch.float32 else float(value)
        return f"splat ({TYPES[dtype]} 0x{struct.pack('>d', exact).hex()})"
    return f"splat ({TYPES[dtype]} {int(bool(value) if dtype == torch.bool else value)})"


def register(name: str, dtype: torch.dtype) -> Expr:
    return Expr("register", dtype, name)


Place = Callable[[Slot], tuple[Index, int, int]]  # two offsets to the first lane, and the step


class Lanes:
    """`size` elements that are worked on together. `place` says where they lie in each slot."""

    def __init__(self, kernel: Kernel, size: int, place: Place, product: str = "") -> None:
        self.kernel, self.size, self.place, self.product = kernel, size, place, product
        self.held: dict[Slot, str] = {}

    def vector(self, dtype: torch.dtype) -> str:
        return f"<{self.size} x {TYPES[dtype]}>"

    def address(self, slot: Slot) -> tuple[str, int]:
        *offsets, step = self.place(slot)
        return self.kernel.at(self.kernel.pointer(slot), STORED[slot.dtype], *offsets), step

    def store(self, slot: Slot, value: str, in_memory: bool = True) -> None:
        self.held[slot] = value
        if in_memory:
            if slot.dtype == torch.bool:
                value = self.cast(value, torch.bool, torch.uint8)
            self.kernel.write(STORED[slot.dtype], value, *self.address(slot), self.size)

    def load(self, slot: Slot) -> str:
        kernel = self.kernel
        if slot.block == POSITIONS:
            first, more, step = self.place(slot)
            start = kernel.pure(f"trunc i64 {kernel.add(first, more + slot.offset)} to i32")
            steps = ", ".join(f"i32 {lane * step}" for lane in range(self.size))
            return kernel.pure(
                f"add <{self.size} x i32> {kernel.splat('i32', start, self.size)}, <{steps}>"
            )
        if slot not in self.held:
            value = kernel.read(STORED[slot.dtype], *self.address(slot), self.size)
            self.held[slot] = self.as_loaded(value, slot.dtype)
        return self.held[slot]

    def as_loaded(self, value: str, dtype: torch.dtype) -> str:
        return self.cast(value, torch.uint8, dtype) if dtype == torch.bool else value

    def fetch(self, slot: Slot, offsets: str, alike: bool) -> str:
        """`alike` says that every lane has the same offset."""
        kernel, kind, (first, step) = self.kernel, STORED[slot.dtype], self.address(slot)

        def pointer(lane: int) -> str:
            offset = kernel.pure(f"extractelement <{self.size} x i64> {offsets}, i32 {lane}")
            return kernel.at(first, kind, offset, lane * step)

        if alike:
            return self.as_loaded(kernel.read(kind, pointer(0), step, self.size), slot.dtype)
        pointers = [pointer(lane) for lane in range(self.size)]
        return self.as_loaded(kernel.gathered(kind, pointers), slot.dtype)

    def value(self, expr: Expr) -> str:
        values: dict[int, str] = {}
        for node in expr.nodes():
            args = [values[id(arg)] if isinstance(arg, Expr) else arg for arg in node.args]
            values[id(node)] = self.instruction(node, args)
        return values[id(expr)]

    def instruction(self, node: Expr, args: list[Any]) -> str:
        op, pure, vector = node.op, self.kernel.pure, self.vector(node.dtype)
        real = node.dtype.is_floating_point
        match op:
            case "constant":
                return constant(args[0], node.dtype)
            case "register":
                return args[0]
            case "product":
                return self.product
            case "load":
                return self.load(args[0])
            case "fetch":
                steps = (self.place(slot)[2] for slot in node.args[1].slots())
                return self.fetch(args[0], args[1], not any(steps))
            case "cast":
                return self.cast(args[0], node.args[0].dtype, node.dtype)
            case "bitcast":
                return pure(f"bitcast {self.vector(node.args[0].dtype)} {args[0]} to {vector}")
            case "select":
                return pure(
                    f"select <{self.size} x i1> {args[0]}, {vector} {args[1]}, {vector} {args[2]}"
                )
            case "neg":
                return pure(
                    f"fneg {vector} {args[0]}"
                    if real
                    else f"sub {vector} zeroinitializer, {args[0]}"
                )
            case "add" | "sub" | "mul" | "div" | "and" | "or" | "shl" | "ashr":
                return pure(f"{'f' * real}{op} {vector} {args[0]}, {args[1]}")
            case "eq" | "ne" | "lt" | "le" | "gt" | "ge":
                return self.compare(op, node.args[0].dtype, *args)
            case "sqrt" | "fabs" | "copysign" | "fmuladd":
                return self.kernel.intrinsic(op, node.dtype, self.size, *args)
        return self.value(FUNCTIONS[op](register(args[0], node.dtype)))

    def compare(self, op: str, dtype: torch.dtype, first: str, second: str) -> str:
        if dtype.is_floating_point:
            test = f"fcmp {'u' if op == 'ne' else 'o'}{op}"
        else:
            test = f"icmp {'' if op in ('eq', 'ne') else 's' if dtype.is_signed else 'u'}{op}"
        return self.kernel.pure(f"{test} {self.vector(dtype)} {first}, {second}")

    def cast(self, value: str, old: torch.dtype, new: torch.dtype) -> str:
        if new == torch.bool:
            return self.compare("ne", old, value, "zeroinitializer")
        wider = old == torch.bool or new.itemsize > old.itemsize
        if old.is_floating_point and new == torch.uint8:  # as C does it: by way of a wide integer
            return self.cast(self.cast(value, old, torch.int64), torch.int64, new)
        if old.is_floating_point:
            op = ("fpext" if wider else "fptrunc") if new.is_floating_point else "fptosi"
        elif new.is_floating_point:
            op = "sitofp" if old.is_signed else "uitofp"
        else:
            op = ("sext" if old.is_signed else "zext") if wider else "trunc"
        value = self.kernel.pure(f"{op} {self.vector(old)} {value} to {self.vector(new)}")
        # NaN has no whole number. Any will do, as long as later checks see the same one.
        return self.kernel.pure(f"freeze {self.vector(new)} {value}") if op == "fptosi" else value
