"""Changes to Python source, placed by its syntax tree, that keep its comments."""

import ast
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple


class Edit(NamedTuple):
    start: int  # in bytes
    end: int
    text: str


class Text:
    def __init__(self, source: str) -> None:
        self.data, self.tree = source.encode(), ast.parse(source)
        self.lines = [line.decode() for line in self.data.splitlines(keepends=True)]
        self.starts = [0, *accumulate(len(line.encode()) for line in self.lines)]

    def span(self, node: Any) -> tuple[int, int]:
        first, last = self.starts[node.lineno - 1], self.starts[node.end_lineno - 1]
        return first + node.col_offset, last + node.end_col_offset

    def of(self, node: ast.AST) -> str:
        return self.data[slice(*self.span(node))].decode()

    def rows(self, node: Any) -> range:
        """The lines of a statement, from 0, with its decorators and the comment above it."""
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
        while first and self.lines[first - 1].lstrip().startswith("#"):
            first -= 1
        return range(first, node.end_lineno)

    def block(self, first: ast.stmt, last: ast.stmt, dedent: int = 0) -> str:
        lines = self.lines[self.rows(first).start : self.rows(last).stop]
        return "".join(line.removeprefix(" " * dedent) for line in lines)

    def replace(self, node: ast.AST, text: str) -> Edit:
        return Edit(*self.span(node), text)

    def replace_lines(self, node: ast.AST, text: str) -> Edit:
        rows = self.rows(node)
        return Edit(self.starts[rows.start], self.starts[rows.stop], text)

    def edited(self, edits: Iterable[Edit]) -> str:
        """Of edits that overlap, the outer one counts."""
        pieces, done = [], 0
        for start, end, text in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
            if start >= done:
                pieces += [self.data[done:start].decode(), text]
                done = end
        return "".join(pieces) + self.data[done:].decode()


parsed = lru_cache(256)(Text)


@lru_cache(2**14)
def nodes_in(node: ast.AST) -> list[ast.AST]:
    """The same trees are walked again and again, and are never changed."""
    return list(ast.walk(node))


def until_settled(source: str, find_edits: Callable[[Text], Iterable[Edit]]) -> str:
    while (changed := (text := parsed(source)).edited(find_edits(text))) != source:
        source = changed
    return source
