"""The sum tree of prioritized replay as three native functions, with the methods of numpy's.

With numpy, a batch's walk through the tree takes dozens of small calls, which on small networks
cost as much as the whole update. Each node has 16 children, and is recomputed from them.
"""

import ctypes
from collections.abc import Callable
from itertools import accumulate

import numpy as np

from ..recording import NotRecordable
from .compiler import Compiler, host_compiler
from .ir import Index
from .vectors import Kernel

FANOUT = 16
PARAMETERS = "ptr %sums, ptr %maxima, ptr %indices, ptr %values, i64 %count"


class NativeSumTree:
    def __init__(self, capacity: int, compiler: Compiler) -> None:
        sizes = [capacity + 1]  # of the levels, leaves first; one more, to ask for the mass before
        while sizes[-1] > 1:
            sizes[-1] += -sizes[-1] % FANOUT
            sizes.append(sizes[-1] // FANOUT)
        *self.starts, end = accumulate(sizes, initial=0)
        self.sums, self.maxima = np.zeros(end), np.zeros(end)  # the leaves are their own maxima
        self.leaves = self.sums[:capacity]
        texts = [self.text(write) for write in (self.write_set, self.write_find, self.write_before)]
        kind = ctypes.PYFUNCTYPE(None, *[ctypes.c_void_p] * 4, ctypes.c_int64)
        self.setter, self.finder, self.adder = map(kind, compiler.functions(texts))
        self.make_room(1)

    def total(self) -> float:
        return self.sums.item(-1)

    def largest(self) -> float:
        return self.maxima.item(-1)

    def set(self, indices: np.ndarray, values: np.ndarray | float) -> None:
        self.leaves[indices] = values  # which also refuses an index out of range
        count = self.make_room(len(indices))
        np.remainder(indices, len(self.leaves), out=self.indices[:count])
        if count:
            self.setter(*self.addresses, count)

    def mass_before(self, index: int) -> float:
        self.indices[0] = min(max(index, 0), len(self.leaves))
        self.adder(*self.addresses, 1)
        return self.values.item(0)

    def find(self, masses: np.ndarray) -> np.ndarray:
        count = self.make_room(len(masses))
        self.values[:count] = masses
        if count:
            self.finder(*self.addresses, count)
        return self.indices[:count].copy()

    def make_room(self, count: int) -> int:
        if count > len(getattr(self, "values", ())):
            self.indices, self.values = np.zeros(count, np.int64), np.zeros(count)
            arrays = self.sums, self.maxima, self.indices, self.values
            self.addresses = [array.ctypes.data for array in arrays]
        return count

    def text(self, write: Callable[[Kernel, str, str], None]) -> str:
        code = Kernel()

        def one(item: Index, _: object) -> None:
            write(code, code.at("%indices", "i64", item), code.at("%values", "double", item))

        code.repeat(0, "%count", one)
        return code.text(PARAMETERS)

    def children(self, code: Kernel, tree: str, level: int, parent: Index) -> list[str]:
        first = code.at(tree, "double", code.mul(parent, FANOUT), self.starts[level])
        return [
            code.fresh(f"load double, ptr {code.at(first, 'double', i)}") for i in range(FANOUT)
        ]

    def write_set(self, code: Kernel, index: str, value: str) -> None:
        def larger(a: str, b: str) -> str:
            return code.pure(
                f"select i1 {code.pure(f'fcmp ogt double {a}, {b}')}, double {a}, double {b}"
            )

        node: Index = code.fresh(f"load i64, ptr {index}")
        for level, above in enumerate(self.starts[1:]):
            node = code.divmod(node, FANOUT)[0]
            for tree, join in (("%sums", lambda a, b: _add(code, a, b)), ("%maxima", larger)):
                parts = self.children(code, tree if level else "%sums", level, node)
                while len(parts) > 1:
                    parts = list(map(join, parts[::2], parts[1::2]))
                code.do(f"store double {parts[0]}, ptr {code.at(tree, 'double', node, above)}")

    def write_find(self, code: Kernel, index: str, value: str) -> None:
        """On each level, the last child that is not empty and does not start past the mass."""
        node: Index = 0
        mass = code.fresh(f"load double, ptr {value}")
        for level in reversed(range(len(self.starts) - 1)):
            before = skipped = "0.0"
            chosen: Index = 0
            is_first = code.pure(f"fcmp olt double {mass}, 0.0")  # only through rounding
            mass = code.pure(f"select i1 {is_first}, double 0.0, double {mass}")
            for place, child in enumerate(self.children(code, "%sums", level, node)):
                tests = f"ogt double {child}, 0.0", f"ule double {before}, {mass}"
                takes = code.pure(
                    f"and i1 {', '.join(code.pure(f'fcmp {test}') for test in tests)}"
                )
                chosen = code.choose(takes, place, chosen)
                skipped = code.pure(f"select i1 {takes}, double {before}, double {skipped}")
                before = _add(code, before, child)
            node, mass = (
                code.add(code.mul(node, FANOUT), chosen),
                code.pure(f"fsub double {mass}, {skipped}"),
            )
        code.do(f"store i64 {node}, ptr {index}")

    def write_before(self, code: Kernel, index: str, value: str) -> None:
        node: Index = code.fresh(f"load i64, ptr {index}")
        mass = "0.0"
        for level in range(len(self.starts) - 1):
            node, own = code.divmod(node, FANOUT)
            for place, child in enumerate(self.children(code, "%sums", level, node)):
                counted = code.pure(
                    f"select i1 {code.less(place, own)}, double {child}, double 0.0"
                )
                mass = _add(code, mass, counted)
        code.do(f"store double {mass}, ptr {value}")


def _add(code: Kernel, first: str, second: str) -> str:
    return code.pure(f"fadd double {first}, {second}")


def native_sum_tree(capacity: int) -> NativeSumTree | None:
    """None where the back end cannot load."""
    try:
        return NativeSumTree(capacity, host_compiler())
    except NotRecordable:
        return None
