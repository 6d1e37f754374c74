"""Cuts source files down to the definitions that some code uses, keeping their text and comments.

Use is judged by name alone, so top-level names must be unique across the files.
"""

import ast
import re
import sys
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass, field

CALLED_IMPLICITLY = re.compile(r"__\w+__|forward")
SIBLING_NOTE = re.compile(r"\s*(Copy with|Needs no sibling).*", re.DOTALL)


@dataclass(eq=False)
class Piece:
    """A top-level statement without its methods, or one method."""

    name: str
    node: ast.stmt
    text: str
    methods: list["Piece"] = field(default_factory=list)

    def nodes(self) -> Iterator[ast.AST]:
        methods = [method.node for method in self.methods]
        for child in ast.iter_child_nodes(self.node):
            if child not in methods:
                yield from ast.walk(child)


class Source:
    def __init__(self, text: str) -> None:
        self.lines, tree = text.splitlines(), ast.parse(text)
        self.about = SIBLING_NOTE.sub("", ast.get_docstring(tree) or "")
        self.imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
        self.pieces = [piece for node in tree.body for piece in self.define(node)]

    def define(self, node: ast.stmt) -> Iterator[Piece]:
        if isinstance(node, ast.ClassDef):
            functions = [child for child in node.body if isinstance(child, ast.FunctionDef)]
            methods = [piece for function in functions for piece in self.define(function)]
            end = self.first_line(functions[0]) if functions else node.end_lineno
            yield Piece(node.name, node, self.cut(node, end), methods)
        elif isinstance(node, ast.FunctionDef):
            yield Piece(node.name, node, self.cut(node, node.end_lineno))
        elif isinstance(node, ast.Assign):
            name = next(n.id for n in ast.walk(node.targets[0]) if isinstance(n, ast.Name))
            yield Piece(name, node, self.cut(node, node.end_lineno))

    def first_line(self, node: ast.stmt) -> int:
        """From 0, with the decorators and the comment above."""
        line = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) - 1
        while line and self.lines[line - 1].lstrip().startswith("#"):
            line -= 1
        return line

    def cut(self, node: ast.stmt, end: int | None) -> str:
        return "\n".join(self.lines[self.first_line(node) : end]).rstrip()

    def excerpt(self, kept: set[Piece]) -> str:
        """The kept pieces under the file's docstring as a comment, or nothing."""
        text, previous = "", None
        for piece in (piece for piece in self.pieces if piece in kept):
            together = isinstance(piece.node, ast.Assign) and isinstance(previous, ast.Assign)
            text += ("" if previous is None else "\n" if together else "\n\n\n") + piece.text
            for method in (method for method in piece.methods if method in kept):
                text += ("\n" if text.endswith(":") else "\n\n") + method.text
            previous = piece.node
        return f"{as_comment(self.about)}\n{text}" if text else ""


def without_hooks(text: str, names: set[str]) -> str:
    """Drops the parameters of these names, which need a line each, and what uses them."""
    dropped: set[int] = set()
    for function in (n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.FunctionDef)):
        dropped |= {arg.lineno for arg in function.args.kwonlyargs if arg.arg in names}
        for statement in function.body:
            if any(getattr(node, "attr", None) in names for node in ast.walk(statement)):
                dropped |= set(range(statement.lineno, (statement.end_lineno or 0) + 1))
    return "\n".join(x for number, x in enumerate(text.splitlines(), 1) if number not in dropped)


def as_comment(docstring: str) -> str:
    lines = []
    for paragraph in docstring.split("\n\n"):
        verbatim = paragraph.startswith((" ", "- "))
        lines += paragraph.splitlines() if verbatim else textwrap.wrap(paragraph, 98)
    return "\n".join(f"# {line}" for line in lines)


def names_in(pieces: set[Piece]) -> tuple[set[str], set[str]]:
    """The plain names and the attributes that are mentioned."""
    nodes = [node for piece in pieces for node in piece.nodes()]
    return (
        {node.id for node in nodes if isinstance(node, ast.Name)},
        {node.attr for node in nodes if isinstance(node, ast.Attribute)},
    )


def shake(library: list[Source], program: Source) -> set[Piece]:
    """All of `program`, and what it needs from `library`."""
    pieces = [piece for source in library for piece in source.pieces]
    kept = {part for piece in program.pieces for part in (piece, *piece.methods)}
    hidden = hidden_methods(pieces, names_in(kept)[0])
    while True:
        names, attributes = names_in(kept)
        used = [piece for piece in pieces if piece.name in names]
        used += [
            method
            for piece in list(used)
            for method in piece.methods
            if method.name in attributes or CALLED_IMPLICITLY.fullmatch(method.name)
            if method not in hidden
        ]
        if kept.issuperset(used):
            return kept
        kept.update(used)


def hidden_methods(pieces: list[Piece], built: set[str]) -> set[Piece]:
    """Those of a class that is only a base, which the subclass that is `built` replaces."""
    named = {piece.name: piece for piece in pieces}
    return {
        inherited
        for piece in pieces
        if piece.name in built and isinstance(piece.node, ast.ClassDef)
        for base in map(ast.unparse, piece.node.bases)
        if base in named and base not in built
        for inherited in named[base].methods
        if any(m.name == inherited.name and "super()" not in m.text for m in piece.methods)
    }


def import_block(sources: list[Source], used: set[str]) -> str:
    """The absolute imports of the `used` names, merged and in isort's order."""
    plain: set[str] = set()
    members: dict[str, set[str]] = {}
    for node in (node for source in sources for node in source.imports):
        wanted = {ast.unparse(a) for a in node.names if (a.asname or a.name) in used}
        if isinstance(node, ast.Import):
            plain |= wanted
        elif wanted and not node.level:
            members.setdefault(str(node.module), set()).update(wanted)
    lines = [f"import {name}" for name in sorted(plain)]
    lines += [f"from {name} import {', '.join(sorted(members[name]))}" for name in sorted(members)]
    standard = [x for x in lines if x.split()[1].partition(".")[0] in sys.stdlib_module_names]
    return "\n".join([*standard, "", *(line for line in lines if line not in standard)])
