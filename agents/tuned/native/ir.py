"""Writes one function of LLVM IR as text: whole-number arithmetic, loops and branches."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

Index = int | str  # a number, or the register of an i64


class Function:
    def __init__(self) -> None:
        self.entry: list[str] = []  # what the whole function can use
        self.lines: list[str] = []
        self.declarations: dict[str, None] = {}
        self.known: dict[str, str] = {}  # the register of each pure instruction in sight
        self.count, self.block = 0, "entry"

    def name(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def do(self, instruction: str) -> None:
        self.lines.append(instruction)

    def fresh(self, instruction: str) -> str:
        register = f"%{self.name()}"
        self.lines.append(f"{register} = {instruction}")
        return register

    def pure(self, instruction: str) -> str:
        if instruction not in self.known:
            self.known[instruction] = self.fresh(instruction)
        return self.known[instruction]

    def arithmetic(self, op: str, first: Index, second: Index) -> Index:
        if isinstance(first, int) and isinstance(second, int):
            return {
                "add": int.__add__,
                "sub": int.__sub__,
                "mul": int.__mul__,
                "udiv": int.__floordiv__,
                "urem": int.__mod__,
            }[op](first, second)
        if (op == "mul" and 0 in (first, second)) or (op, second) == ("urem", 1):
            return 0
        if second == (1 if op in ("mul", "udiv") else 0):
            return first
        return second if (op, first) == ("add", 0) else self.pure(f"{op} i64 {first}, {second}")

    def add(self, first: Index, second: Index) -> Index:
        return self.arithmetic("add", first, second)

    def mul(self, first: Index, second: Index) -> Index:
        return self.arithmetic("mul", first, second)

    def divmod(self, first: Index, second: Index) -> tuple[Index, Index]:
        return self.arithmetic("udiv", first, second), self.arithmetic("urem", first, second)

    def less(self, first: Index, second: Index) -> str:
        return self.pure(f"icmp slt i64 {first}, {second}")

    def choose(self, condition: str, chosen: Index, otherwise: Index) -> Index:
        return self.pure(f"select i1 {condition}, i64 {chosen}, i64 {otherwise}")

    def unravel(self, flat: Index, sizes: Sequence[int]) -> list[Index]:
        indices: list[Index] = []
        for size in sizes[:0:-1]:
            flat, index = self.divmod(flat, size)
            indices.insert(0, index)
        return [flat, *indices][: len(sizes)]

    def offset(self, indices: Sequence[Index], strides: Sequence[int]) -> Index:
        total: Index = 0
        for index, stride in zip(indices, strides, strict=True):
            total = self.add(total, self.mul(index, stride))
        return total

    def at(self, pointer: str, kind: str, *offsets: Index) -> str:
        for offset in (offset for offset in offsets if offset != 0):
            pointer = self.pure(f"getelementptr {kind}, ptr {pointer}, i64 {offset}")
        return pointer

    def start(self, block: str) -> None:
        self.block = block
        self.lines.append(f"{block}:")

    def repeat(
        self,
        start: Index,
        stop: Index,
        body: Callable[[Index, list[str]], list[str] | None],
        carried: Sequence[tuple[str, str]] = (),
    ) -> list[str]:
        """Runs `body` at least once. It gives the next values of the `carried` (type, value)."""
        values = [value for _, value in carried]
        if isinstance(start, int) and isinstance(stop, int) and stop - start <= 1:
            return (body(start, values) or []) if stop > start else values
        before, head, after, known = self.block, self.name(), self.name(), dict(self.known)
        self.do(f"br label %{head}")
        self.start(head)
        index, *values = (f"%{self.name()}" for _ in range(1 + len(carried)))
        place = len(self.lines)
        following = body(index, values) or []
        step = self.fresh(f"add nsw i64 {index}, 1")
        pairs = zip([index, *values], [("i64", start), *carried], [step, *following], strict=True)
        self.lines[place:place] = [
            f"{name} = phi {kind} [{first}, %{before}], [{later}, %{self.block}]"
            for name, (kind, first), later in pairs
        ]
        self.do(f"br i1 {self.less(step, stop)}, label %{head}, label %{after}")
        self.start(after)
        self.known = known
        return following

    @contextmanager
    def when(self, condition: str) -> Iterator[None]:
        inside, after, known = self.name(), self.name(), dict(self.known)
        self.do(f"br i1 {condition}, label %{inside}, label %{after}")
        self.start(inside)
        yield
        self.do(f"br label %{after}")
        self.start(after)
        self.known = known

    def either(self, index: Index, full: int, count: int, body: Callable[[bool], object]) -> None:
        """Of `count` pieces the first `full` are whole. Runs `body(is whole)` for piece `index`."""
        if full in (0, count):
            body(full > 0)
            return
        for whole, condition in (
            (True, self.less(index, full)),
            (False, self.less(full - 1, index)),
        ):
            with self.when(condition):
                body(whole)

    def text(self, parameters: str) -> str:
        head = f'define void @kernel({parameters}) nounwind "prefer-vector-width"="512" {{'
        return "\n".join(
            [head, "entry:", *self.entry, *self.lines, "ret void", "}", *self.declarations]
        )
