"""Takes the branches that one variant takes, and drops what it has no use for."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from .edits import Edit, Text, nodes_in, until_settled
from .source import bound_in

UNKNOWN = object()
ITEM_END = re.compile(
    rb"( = [\w.()]+?(?=,|\)( ->|:)|\n))?,?"
)  # a parameter's default, and the comma


@dataclass
class Facts:
    """What is known before the script runs."""

    objects: dict[str, Any]  # "settings" and "task"
    hooks: dict[str, Any]  # optional parts by name, as variables or as the learner's attributes
    open_names: set[str]  # attributes of the objects that the code goes on to change
    unreplaced: set[str]  # the builders that are still run.py's own

    def value(self, node: ast.expr) -> Any:
        """UNKNOWN unless these facts, `len` and literals decide it."""
        names = self.objects | self.hooks | {"len": len}
        source = ast.unparse(node)
        source = re.sub(rf"\b(self|learner)\.({'|'.join(names)})\b", r"\2", source)
        parts = list(ast.walk(ast.parse(source)))
        mentioned = {part.id for part in parts if isinstance(part, ast.Name)}
        if not mentioned <= names.keys() or any(
            getattr(p, "attr", "") in self.open_names for p in parts
        ):
            return UNKNOWN
        try:
            return eval(source, {"__builtins__": {}}, names)  # only ever sackit's own source
        except (AttributeError, TypeError):  # inside a branch that is not taken
            return UNKNOWN

    def is_unused(self, node: ast.AST) -> bool:
        """Whether it names a hook that is left at its default."""
        name = getattr(node, "arg", None) or ast.unparse(node).removeprefix("self.")
        return name in self.hooks and self.hooks[name] in (None, [], (), 0, True)


def specialised(source: str, facts: Facts) -> str:
    source = until_settled(source, lambda text: _edits(text, facts))
    return until_settled(source, lambda text: _leftovers(text, facts.unreplaced))


def _edits(text: Text, facts: Facts) -> Iterator[Edit]:
    functions = [node for node in nodes_in(text.tree) if isinstance(node, ast.FunctionDef)]
    for function in functions:
        for decorator in function.decorator_list:
            if ast.unparse(decorator) == "api.replaceable":
                yield text.replace_lines(decorator, "")
                if ast.get_docstring(function):  # it is about replacing the builder
                    yield text.replace_lines(function.body[0], "")
        for node in nodes_in(function):
            if isinstance(node, ast.If):
                yield from _branch(text, node, facts)
            elif isinstance(node, ast.expr | ast.arg | ast.keyword):
                yield from _expression(text, node, facts)
            for body in (getattr(node, "body", None), getattr(node, "orelse", None)):
                if isinstance(body, list):
                    yield from _statements(text, body, facts)


def _branch(text: Text, node: ast.If, facts: Facts) -> Iterator[Edit]:
    taken, indent = facts.value(node.test), " " * node.col_offset
    if taken is UNKNOWN:
        return
    body = node.body if taken else node.orelse
    code = text.block(body[0], body[-1]) if body else ""
    chained = code.lstrip().startswith("elif")
    if text.of(node).startswith("elif"):
        yield text.replace_lines(node, code if chained or not code else f"{indent}else:\n{code}")
    elif chained:
        yield text.replace_lines(node, code.replace("elif", "if", 1))
    else:
        yield text.replace_lines(
            node, text.block(body[0], body[-1], 4) if body else f"{indent}pass\n"
        )


def _expression(text: Text, node: ast.AST, facts: Facts) -> Iterator[Edit]:
    match node:
        case ast.IfExp() if (taken := facts.value(node.test)) is not UNKNOWN:
            yield text.replace(node, text.of(node.body if taken else node.orelse))
        case ast.Call(func=ast.Attribute(value=ast.Name(id="settings"))):
            if (value := facts.value(node)) is not UNKNOWN:
                yield text.replace(node, repr(value))
        case ast.Attribute(value=ast.Name(id="settings"), attr="width"):
            if isinstance(facts.value(ast.Attribute(node.value, "layer_size")), int):
                yield text.replace(node, "settings.layer_size")
        case ast.BoolOp(op=ast.And(), values=[first, *rest]):
            if (value := facts.value(first)) is not UNKNOWN:
                yield text.replace(node, " and ".join(map(text.of, rest)) if value else "False")
        case ast.arg() | ast.keyword() if facts.is_unused(node):
            start, end = text.span(node)
            yield Edit(start, ITEM_END.match(text.data, end).end(), "")  # type: ignore[union-attr]
        case ast.Name(ctx=ast.Load()) if facts.is_unused(node):
            yield text.replace(node, repr(facts.hooks[node.id]))


def _statements(text: Text, body: list[ast.stmt], facts: Facts) -> Iterator[Edit]:
    over = False
    for node in body:
        match node:
            case ast.Assign(targets=[name]) | ast.For(iter=name) if facts.is_unused(name):
                yield text.replace_lines(node, f"{' ' * node.col_offset}pass\n")
            case ast.AnnAssign(value=None):
                yield text.replace_lines(node, "")
            case _ if over or (
                isinstance(node, ast.Pass)
                and any(not isinstance(other, ast.Pass) for other in body)
            ):
                yield text.replace_lines(node, "")
        over = over or isinstance(node, ast.Return)


def _leftovers(text: Text, inlined: set[str]) -> Iterator[Edit]:
    """A variable that once stood for a choice, and is now only another name, gives way."""
    functions = [node for node in nodes_in(text.tree) if isinstance(node, ast.FunctionDef)]
    calls = [node for node in nodes_in(text.tree) if isinstance(node, ast.Call)]
    for function in (function for function in functions if function.name in inlined):
        match function.body:  # so does a builder that has only `return Part(...)` left
            case [ast.Return(value=ast.Call() as part)] if function.name.startswith("build_"):
                if sites := [
                    call for call in calls if getattr(call.func, "id", "") == function.name
                ]:
                    yield from (
                        text.replace(c, _with_arguments(text, part, function, c)) for c in sites
                    )
                    return
    for function in functions:
        stores, names = bound_in(function), [n for n in nodes_in(function) if type(n) is ast.Name]
        for node, following in pairwise(function.body):
            match node:
                case ast.Assign(targets=[ast.Name(id=name)], value=value) if (
                    stores.count(name) == 1
                ):
                    uses = [n for n in names if n.id == name and n is not node.targets[0]]
                    is_name = isinstance(value, ast.Name | ast.Attribute | ast.UnaryOp)
                    is_returned = isinstance(following, ast.Return) and uses == [following.value]
                    if len(uses) == 1 and (is_name or is_returned):
                        yield from (
                            text.replace_lines(node, ""),
                            text.replace(uses[0], text.of(value)),
                        )
                        break


def _with_arguments(text: Text, code: ast.expr, function: ast.FunctionDef, call: ast.Call) -> str:
    given = {p.arg: text.of(value) for p, value in zip(function.args.args, call.args, strict=False)}
    return re.sub(r"(?<![.\w])\w+", lambda name: given.get(name[0], name[0]), text.of(code))
