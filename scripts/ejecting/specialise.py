"""Takes the branches that one variant takes, as far as its flags and its task decide them."""

import ast
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .source import Edit, Text, nodes_in, until_settled

UNKNOWN = object()
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Is: operator.is_, ast.IsNot: operator.is_not,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip


@dataclass
class Facts:
    """What is known before the script runs."""

    objects: dict[str, Any]  # by the names that the builders give them: settings and task
    open_names: set[str]  # attributes of the objects that the code goes on to change

    def value(self, node: ast.expr) -> Any:
        """UNKNOWN unless these facts, `len` and literals decide it."""
        try:
            return self.known(node)
        except (LookupError, AttributeError, TypeError):  # the last, in a branch that is not taken
            return UNKNOWN

    def known(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.List(elts=[]) | ast.Tuple(elts=[]):
                return ()
            case ast.Name(id=name):
                return (self.objects | {"len": len})[name]
            case ast.Attribute(value=ast.Name(id="self"), attr=name):  # which keeps an argument
                return self.objects[name]
            case ast.Attribute(value=owner, attr=name) if name not in self.open_names:
                return getattr(self.known(owner), name)
            case ast.Call(func=function, args=arguments, keywords=[]):
                return self.known(function)(*map(self.known, arguments))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return not self.known(operand)
            case ast.Compare(left=left, ops=[comparison], comparators=[right]):
                return COMPARISONS[type(comparison)](self.known(left), self.known(right))
            case ast.BoolOp(op=kind, values=[*firsts, last]):
                for value in map(self.known, firsts):
                    if bool(value) == isinstance(kind, ast.Or):
                        return value
                return self.known(last)
        raise LookupError(node)


def specialised(source: str, facts: Facts) -> str:
    return until_settled(source, lambda text: _edits(text, facts))


def _edits(text: Text, facts: Facts) -> Iterator[Edit]:
    for function in (node for node in nodes_in(text.tree) if isinstance(node, ast.FunctionDef)):
        for decorator in function.decorator_list if function.name.startswith("build_") else ():
            yield text.replace_lines(decorator, "")  # nothing replaces a builder of the script
        for node in nodes_in(function):
            if isinstance(node, ast.If):
                yield from _branch(text, node, facts)
            elif isinstance(node, ast.expr):
                yield from _expression(text, node, facts)
            for body in (getattr(node, "body", None), getattr(node, "orelse", None)):
                if isinstance(body, list):
                    yield from _statements(text, body)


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
        case ast.Attribute(ctx=ast.Load()) if facts.value(node) is None:
            yield text.replace(node, "None")
        case ast.BoolOp(op=ast.Or(), values=[first, *rest]) if _is_nothing(facts.value(first)):
            yield text.replace(node, " or ".join(map(text.of, rest)))
        case ast.BoolOp(op=ast.And(), values=[first, *rest]):
            if (value := facts.value(first)) is not UNKNOWN:
                yield text.replace(node, " and ".join(map(text.of, rest)) if value else "False")


def _statements(text: Text, body: list[ast.stmt]) -> Iterator[Edit]:
    """Drops what is left over: bare annotations, `pass`, empty loops, and all after a `return`."""
    over, has_work = False, any(not isinstance(node, ast.Pass) for node in body)
    for node in body:
        bare = isinstance(node, ast.AnnAssign) and node.value is None
        if over or bare or (has_work and isinstance(node, ast.Pass)):
            yield text.replace_lines(node, "")
        elif isinstance(node, ast.For) and ast.unparse(node.iter) in ("()", "[]"):
            yield text.replace_lines(node, f"{' ' * node.col_offset}pass\n")
        over = over or isinstance(node, ast.Return)


def _is_nothing(value: Any) -> bool:
    return value is None or (isinstance(value, tuple) and not value)
