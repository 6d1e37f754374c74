"""Finds the definitions that the loop needs, and writes them out with their comments."""

import ast
import re
import textwrap
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import NamedTuple

from .source import (
    Edit,
    Piece,
    Source,
    annotations_in,
    bound_in,
    global_names,
    is_sackits,
    nodes_in,
)

CALLED_IMPLICITLY = re.compile(r"__\w+__|forward|step|add_param_group|_patch_step_function")
SIBLING_NOTE = re.compile(r"\s*(Copy it into a folder|Needs no sibling).*", re.DOTALL)


class Use(NamedTuple):
    node: ast.expr  # such as `api.SAC`
    piece: Piece
    name: str


class Program:
    """`stand_ins` are classes whose place the script's own constants take."""

    def __init__(
        self,
        loop: ModuleType,
        builders: ModuleType,
        own: ModuleType | None,
        stand_ins: set[str],
        prepare: Callable[[ModuleType, str], str],
    ) -> None:
        self.sources: dict[ModuleType, Source] = {}
        self.stand_ins, self.prepare = stand_ins, prepare
        self.loop, self.builders = self.source(loop), self.source(builders)
        self.own = self.source(own) if own else None
        self.kept = {p for p in self.loop.pieces if p.name}
        self.reached: set[Piece] = set()
        if self.own:
            self.kept |= {p for p in self.own.pieces if "__name__" not in self.header(p)}
        self.kept |= {method for piece in self.kept for method in piece.methods}
        self.read: set[Piece] = set()
        self.attributes: set[str] = set()
        while more := self.needed() - self.kept:
            self.kept |= more
        self.kept -= self.overridden()

    def source(self, module: ModuleType) -> Source:
        if module not in self.sources:
            self.sources[module] = Source(module, self.prepare)
        return self.sources[module]

    @staticmethod
    def header(piece: Piece) -> str:
        return ast.unparse(piece.node.test) if isinstance(piece.node, ast.If) else ""

    def find(self, source: Source, name: str) -> tuple[Piece, str] | ModuleType | None:
        value = getattr(source.module, name, None)
        if isinstance(value, ModuleType):
            return value if is_sackits(value) else None
        if name in source.defined:
            return source.defined[name], name
        origin = source.origins.get(name)
        return origin and self.find(self.source(origin[0]), origin[1])

    def uses(self, piece: Piece, node: ast.AST) -> Iterator[Use]:
        methods = {id(part) for method in piece.methods for part in nodes_in(method.node)}
        for chain in (chain for chain in global_names(node) if id(chain) not in methods):
            links = [chain]
            while isinstance(links[0], ast.Attribute):
                links.insert(0, links[0].value)
            found = self.find(piece.source, ast.unparse(links[0]))
            while isinstance(found, ModuleType) and len(links) > 1:
                del links[0]
                name = ast.unparse(links[0]).rpartition(".")[2]
                inner = getattr(found, name, None)
                found = inner if is_sackits(inner) else self.find(self.source(found), name)
            if isinstance(found, tuple):
                yield Use(links[0], self.chosen(found[0], piece), found[1])

    def chosen(self, piece: Piece, user: Piece) -> Piece:
        """The user's builder in place of run.py's, except where that one calls on run.py's."""
        own = self.own and self.own.defined.get(piece.name)
        if not own or piece.source is not self.builders or not piece.name.startswith("build_"):
            return piece
        is_other_builder = user.name.startswith("build_") and user is not own
        return own if user.source is not self.own or is_other_builder else piece

    def needed(self) -> set[Piece]:
        for piece in self.kept - self.read:
            self.read.add(piece)
            parts = (part for child in piece.children() for part in nodes_in(child))
            self.attributes |= {part.attr for part in parts if isinstance(part, ast.Attribute)}
            typing = {id(part) for a in annotations_in(piece.node) for part in nodes_in(a)}
            uses = self.uses(piece, piece.node)
            self.reached |= {use.piece for use in uses if id(use.node) not in typing}
        pieces = {piece for piece in self.reached if piece.name not in self.stand_ins}
        attributes = set(self.attributes)
        if not self.own or "state" not in self.own.text.data.decode():
            attributes -= {"state", "state_dict"}  # the script writes no checkpoint
        return pieces | {
            method
            for piece in pieces
            for method in piece.methods
            if method.name in attributes or CALLED_IMPLICITLY.fullmatch(method.name)
        }

    def overridden(self) -> set[Piece]:
        """Methods of a class that is only a base, which each of its subclasses replaces."""
        uses = [(piece, use) for piece in self.kept for use in self.uses(piece, piece.node)]
        typing = {id(n) for p in self.kept for a in annotations_in(p.node) for n in nodes_in(a)}
        hidden = set()
        for base in self.kept:
            users = [
                (p, use) for p, use in uses if use.piece is base and id(use.node) not in typing
            ]
            if users and all(use.node in getattr(p.node, "bases", []) for p, use in users):
                names = [
                    {m.name for m in p.methods if "super()" not in ast.unparse(m.node)}
                    for p, _ in users
                ]
                hidden |= {m for m in base.methods if m.name in set.intersection(*names)}
        return hidden

    def name_of(self, piece: Piece, name: str) -> str:
        """Sackit's names make way for the user's."""
        if self.own is None or piece.source is self.own:
            return name
        taken = set(bound_in(self.own.text.tree))
        taken |= {a.asname or a.name for node in self.outside_imports(self.own) for a in node.names}
        if name not in taken or name in self.stand_ins:
            return name
        return f"default_{name}" if name.islower() else f"Default{name}"

    def outside_imports(self, source: Source) -> list[ast.Import | ast.ImportFrom]:
        return [node for node in source.imports if not is_sackits(source.imported_module(node))]

    def in_order(self) -> list[Source]:
        """Those with a kept piece, each after the ones that it uses."""
        order: list[Source] = []
        last = [source for source in (self.builders, self.own, self.loop) if source]

        def visit(source: Source, path: tuple[Source, ...]) -> None:
            pieces = [p for top in source.pieces for p in (top, *top.methods) if p in self.kept]
            for use in (use for piece in pieces for use in self.uses(piece, piece.node)):
                if use.piece in self.kept and use.piece.source not in (
                    *order,
                    *path,
                    *last,
                    source,
                ):
                    visit(use.piece.source, (*path, source))
            order.append(source)

        for source in last:
            visit(source, ())
        return [source for source in order if source not in last] + last

    def excerpt(self, source: Source) -> str:
        """The kept pieces, under the file's docstring as a comment."""
        text, code = source.text, ""
        for piece in (piece for piece in source.pieces if piece in self.kept):
            edits = [text.replace_lines(m.node, "") for m in piece.methods if m not in self.kept]
            edits += [e for p in (piece, *piece.methods) for e in self.edits(p) if p in self.kept]
            if piece.methods and not self.kept & {*piece.methods} and not piece.has_more():
                edits[0] = edits[0]._replace(text="    pass\n")
            around = text.replace_lines(piece.node, "")
            edits += [Edit(0, around.start, ""), Edit(around.end, len(text.data), "")]
            code += text.edited(edits)
        about = SIBLING_NOTE.sub("", ast.get_docstring(text.tree) or "")
        if source is not self.own:
            code = re.sub(r"  # type: ignore.*", "", code)
            about = about.partition("\n")[0] if source is self.builders else about
        return f"{as_comment(about)}\n{code}"

    def edits(self, piece: Piece) -> Iterator[Edit]:
        text, node = piece.source.text, piece.node
        for use in self.uses(piece, node):
            yield text.replace(use.node, self.name_of(use.piece, use.name))
        if piece in piece.source.pieces and isinstance(node, ast.FunctionDef | ast.ClassDef):
            start = text.data.index(piece.name.encode(), text.span(node)[0] + 4)
            yield Edit(start, start + len(piece.name.encode()), self.name_of(piece, piece.name))
        is_long = text.lines[node.lineno - 1].rstrip().endswith("(")  # a signature of many lines
        for annotation in annotations_in(node) if not piece.methods else []:
            quoted = isinstance(annotation, ast.Constant) and isinstance(annotation.value, str)
            meant = ast.parse(ast.literal_eval(annotation)) if quoted else annotation
            kinds = {use.piece for use in self.uses(piece, meant)}
            missing = any(k not in self.kept and k.name not in self.stand_ins for k in kinds)
            if missing or (is_long and piece.source is not self.own):
                start, end = text.span(annotation)
                mark = max(text.data.rfind(b":", 0, start), text.data.rfind(b"->", 0, start))
                yield Edit(mark, end, "")


def as_comment(docstring: str) -> str:
    lines = []
    for paragraph in docstring.split("\n\n"):
        verbatim = paragraph.startswith((" ", "- "))
        lines += paragraph.splitlines() if verbatim else textwrap.wrap(paragraph, 98)
    return "\n".join(f"# {line}" for line in lines)
