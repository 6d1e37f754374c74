"""Source files as definitions, and the definition that each name in them means."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

from ..project import ROOT
from .edits import nodes_in, parsed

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
