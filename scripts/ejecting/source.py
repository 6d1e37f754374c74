"""Source files as definitions, what each name in them means, and edits that keep comments."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from ..project import ROOT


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


FOLDERS = ("agents", "buffers", "networks", "scripts", "run.py")
SCOPES = ast.FunctionDef | ast.Lambda | ast.ListComp | ast.DictComp | ast.GeneratorExp


def is_sackits(module: object) -> bool:
    if not isinstance(module, ModuleType):
        return False
    return module.__name__ == "sackit" or _lies_in_sackit(getattr(module, "__file__", None) or "/")


@cache
def _lies_in_sackit(file: str) -> bool:
    return any(Path(file).resolve().is_relative_to(ROOT / folder) for folder in FOLDERS)


@dataclass(eq=False)
class Piece:
    """A top-level statement without its methods, or one method."""

    source: "Source"
    name: str
    node: ast.stmt
    methods: list["Piece"] = field(default_factory=list)

    def has_more(self) -> bool:
        """Whether a class has statements besides its methods."""
        return any(isinstance(child, ast.stmt) for child in self.children())

    def children(self) -> list[ast.AST]:
        methods = [method.node for method in self.methods]
        return [child for child in ast.iter_child_nodes(self.node) if child not in methods]


class Source:
    def __init__(self, module: ModuleType, prepare: Callable[[ModuleType, str], str]) -> None:
        self.module = module
        self.text = parsed(prepare(module, inspect.getsource(module)))
        body = self.text.tree.body[ast.get_docstring(self.text.tree) is not None :]
        self.imports = [node for node in body if isinstance(node, ast.Import | ast.ImportFrom)]
        self.pieces = [self.piece(node) for node in body if node not in self.imports]
        self.defined = {piece.name: piece for piece in self.pieces if piece.name}
        for piece in self.pieces:  # as in `LOW, HIGH = 0, 1`
            if isinstance(piece.node, ast.Assign):
                self.defined |= dict.fromkeys(bound_in(piece.node), piece)

    def piece(self, node: ast.stmt) -> Piece:
        if isinstance(node, ast.ClassDef):
            functions = [child for child in node.body if isinstance(child, ast.FunctionDef)]
            return Piece(self, node.name, node, list(map(self.piece, functions)))
        names = bound_in(node) if isinstance(node, ast.Assign | ast.AnnAssign) else []
        return Piece(self, getattr(node, "name", None) or next(iter(names), ""), node)

    def imported_module(self, node: ast.Import | ast.ImportFrom) -> ModuleType | None:
        if isinstance(node, ast.Import):
            return sys.modules.get(node.names[0].name)
        if node.level and not self.module.__package__:
            return None
        name = "." * node.level + (node.module or "")
        try:
            return sys.modules.get(resolve_name(name, self.module.__package__))
        except ImportError:  # the branch for an installed package, in a checkout
            return None

    @cached_property
    def origins(self) -> dict[str, tuple[ModuleType, str]]:
        """Where in sackit each imported name comes from."""
        return {
            alias.asname or alias.name: (module, alias.name)
            for node in nodes_in(self.text.tree)
            if isinstance(node, ast.ImportFrom)
            if (module := self.imported_module(node)) and is_sackits(module)
            for alias in node.names
        }


def bound_in(node: ast.AST) -> list[str]:
    """The names that anything inside gives a value to."""
    names = []
    for part in nodes_in(node):
        match part:
            case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
                names.append(name)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) if part is not node:
                names.append(name)
    return names


def annotations_in(node: ast.AST) -> list[ast.expr]:
    """Those that can go without changing what the code does. A class's fields need theirs."""
    found: list[ast.expr | None] = []
    for function in (part for part in nodes_in(node) if isinstance(part, ast.FunctionDef)):
        found += [function.returns, *(getattr(p, "annotation", None) for p in nodes_in(function))]
    return [annotation for annotation in found if annotation]


@lru_cache(2**12)
def global_names(node: ast.AST) -> list[ast.expr]:
    """Each longest `a.b.c` whose `a` is not a local variable."""
    return list(_global_names(node, frozenset()))


def _global_names(node: ast.AST, local: frozenset[str]) -> Iterator[ast.expr]:
    root = node
    while isinstance(root, ast.Attribute):
        root = root.value
    if isinstance(root, ast.Name) and isinstance(node, ast.expr):
        if root.id not in local:
            yield node
        return
    inner = local | frozenset(bound_in(node)) if isinstance(node, SCOPES) else local
    for child in ast.iter_child_nodes(node):
        yield from _global_names(child, inner)
