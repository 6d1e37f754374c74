"""Removes what is empty throughout one variant's script: a parameter, attribute or function that
is only ever None or an empty list, and then the branches and definitions that this leaves unused.

It goes by what is assigned and passed in the whole script, and knows no name of sackit's.
"""

import ast
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from torch import nn

from .shake import CALLED_IMPLICITLY
from .source import Edit, Text, bound_in, nodes_in, until_settled
from .specialise import Facts, specialised


def without_idle(source: str) -> str:
    """One kind of edit at a time, since each changes what the next can see."""
    before = None
    while source != before:
        before = source = specialised(source, Facts({}, set()))
        for edits in (_results, _absent, _variables, _attributes, _parameters, _unused):
            source = until_settled(source, edits)
    return source


def _is_empty(node: Any) -> bool:
    return getattr(node, "value", 0) is None if type(node) is ast.Constant else _is_bare(node)


def _is_bare(node: Any) -> bool:
    return isinstance(node, ast.List | ast.Tuple) and not node.elts


def _all(text: Text, kind: Any, within: ast.AST | None = None) -> list[Any]:
    return [node for node in nodes_in(within or text.tree) if isinstance(node, kind)]


def _name(node: Any) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


def _dropped(text: Text, first: ast.AST, last: ast.AST | None = None) -> Edit:
    """An item of a list, with its comma."""
    end = text.span(last or first)[1]
    comma = re.compile(rb"\s*,|").match(text.data, end)
    return Edit(text.span(first)[0], comma.end() if comma else end, "")


def _removed(text: Text, statement: ast.stmt) -> Edit:
    return text.replace_lines(statement, f"{' ' * statement.col_offset}pass\n")


def _results(text: Text) -> Iterator[Edit]:
    """A call of what can only return something empty becomes that."""
    results = defaultdict(set)
    for function in _all(text, ast.FunctionDef):
        first = function.body[ast.get_docstring(function) is not None :][:1]
        empty = first and isinstance(first[0], ast.Return) and _is_empty(first[0].value)
        results[function.name].add(text.of(first[0].value) if empty else "")
    for call in _all(text, ast.Call):
        if len(found := results.get(_name(call.func), set())) == 1 and "" not in found:
            yield text.replace(call, *found)


def _absent(text: Text) -> Iterator[Edit]:
    """Looking for an attribute that nothing has, and unpacking nothing."""
    stores = [n for n in _all(text, ast.Name | ast.Attribute) if isinstance(n.ctx, ast.Store)]
    defined = {*map(_name, stores), *(function.name for function in _all(text, ast.FunctionDef))}
    for node in _all(text, ast.Call | ast.Starred):
        match node:
            case ast.Starred(value=value) if _is_bare(value):
                yield _dropped(text, node)
            case ast.Call(ast.Name("hasattr" | "getattr"), [_, ast.Constant(name), *default]):
                if name not in {*defined, *dir(nn.BatchNorm1d(1)), *dir(text.of)}:  # or a method
                    yield text.replace(node, text.of(default[0]) if default else "False")


def _emptied(text: Text, within: ast.AST) -> Iterator[tuple[ast.expr, ast.expr, list[Edit]]]:
    """Each target that is assigned something empty, that value, and the edits that undo it."""
    for node in _all(text, ast.Assign | ast.AnnAssign, within):
        [target, *more] = getattr(node, "targets", None) or [node.target]
        if not more and _is_empty(node.value):
            yield target, node.value, [_removed(text, node)]
        elif not more and isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
            for own, value in zip(target.elts, node.value.elts, strict=False):
                if _is_empty(value):
                    kept = [
                        (t, v)
                        for t, v in zip(target.elts, node.value.elts, strict=True)
                        if t is not own
                    ]
                    sides = (", ".join(map(text.of, side)) for side in zip(*kept, strict=True))
                    yield own, value, [text.replace(node, " = ".join(sides))]


def _substituted(text: Text, uses: list[Any], value: Any) -> list[Edit] | None:
    """None if something may be added to the value, which then is not empty for good."""
    owners = {id(node.value) for node in _all(text, ast.Attribute | ast.Subscript)}
    if isinstance(value, ast.List) and any(id(use) in owners for use in uses):
        return None
    return [text.replace(use, ast.unparse(value)) for use in uses]


def _variables(text: Text) -> Iterator[Edit]:
    for function in _all(text, ast.FunctionDef):
        for target, value, undo in _emptied(text, function):
            if isinstance(target, ast.Name) and bound_in(function).count(target.id) == 1:
                uses = [n for n in _all(text, ast.Name, function) if n.id == target.id]
                edits = _substituted(text, [use for use in uses if use is not target], value)
                if edits is not None:
                    yield from undo + edits
                    break
        for first, then in pairwise(function.body):
            match first, then:
                case ast.Assign([ast.Name(name)], ast.Name(other)), ast.Return(
                    ast.Call(ast.Name(used) as called)
                ):
                    if used == name:  # it once stood for a choice of classes
                        yield from (_removed(text, first), text.replace(called, other))
                case ast.Assign([ast.Name(name)], ast.Constant(None)), ast.If(orelse=[]):
                    # It would be set again only if it were not None.
                    if Facts({name: None}, set()).value(then.test) is False:
                        yield text.replace_lines(then, "")


def _attributes(text: Text) -> Iterator[Edit]:
    """One that is assigned in one place only: on `self`, or as a constant of a class."""
    attributes = _all(text, ast.Attribute)
    own = [n for kind in _all(text, ast.ClassDef) for n in kind.body]
    fields = [n for s in own if not hasattr(s, "body") for n in _all(text, ast.Name, s)]
    stores = [n for n in attributes + fields if isinstance(n.ctx, ast.Store)]
    counts = Counter([*map(_name, stores), *(getattr(s, "name", "") for s in own)])
    counts += Counter(
        k.arg
        for call in _all(text, ast.Call)
        if _name(call.func) == "replace"
        for k in call.keywords
    )
    for target, value, undo in _emptied(text, text.tree):
        is_own = target in fields or (
            isinstance(target, ast.Attribute) and _name(target.value) == "self"
        )
        if is_own and counts[_name(target)] == 1:
            uses = [n for n in attributes if n.attr == _name(target) and n is not target]
            if (edits := _substituted(text, uses, value)) is not None:
                yield from undo + edits
                return


def _parameters(text: Text) -> Iterator[Edit]:
    """Functions are known by their names, and a constructor by that of its class."""
    named = defaultdict(list)
    for owner in [text.tree, *_all(text, ast.ClassDef)]:
        for function in (node for node in owner.body if isinstance(node, ast.FunctionDef)):
            is_constructor = function.name == "__init__" and isinstance(owner, ast.ClassDef)
            named[getattr(owner, "name", "") if is_constructor else function.name].append(function)
    hints = [getattr(n, "annotation", getattr(n, "returns", None)) for n in nodes_in(text.tree)]
    typing = {id(node) for hint in hints if hint for node in nodes_in(hint)}
    mentions = Counter(
        _name(n) for n in _all(text, ast.Name | ast.Attribute) if id(n) not in typing
    )
    calls = _all(text, ast.Call)
    for name, functions in named.items():
        sites = [call for call in calls if _name(call.func) == name]
        by_name, spec = 0 < len(sites) == mentions[name], functions[0].args
        candidates = [(p.arg, functions) for p in [*spec.args, spec.vararg] if p and by_name]
        for key in {p.arg for function in functions for p in function.args.kwonlyargs}:
            having = [f for f in functions if key in (p.arg for p in f.args.kwonlyargs)]
            candidates.append((key, having))
        for key, having in sorted(candidates, key=lambda candidate: candidate[0]):
            if edits := _idle(text, having, key, sites if by_name else calls):
                yield from edits
                return


def _idle(text: Text, functions: list[Any], name: str, sites: list[Any]) -> list[Edit] | None:
    """The edits that remove a parameter from all `functions`, if no call gives it anything."""
    edits, uses, places, default = [], [], set(), None
    for function in functions:
        spec = function.args
        placed = [parameter for parameter in spec.args if parameter.arg != "self"]
        found = [p for p in [*placed, spec.vararg, *spec.kwonlyargs] if p and p.arg == name]
        if not found or bound_in(function).count(name) > 1:
            return None
        defaults = zip(spec.args[::-1], spec.defaults[::-1], strict=False)
        default = dict([*defaults, *zip(spec.kwonlyargs, spec.kw_defaults, strict=True)]).get(
            *found
        )
        edit = _dropped(text, found[0], default)
        if found[0] is spec.vararg:
            if spec.kwonlyargs:
                return None
            edit, default = edit._replace(start=edit.start - 1), ast.Tuple([], ast.Load())
            places.add(len(placed))
        elif found[0] in placed:  # from the end, where functions of one name differ at the start
            places.add(placed.index(found[0]) - len(placed) * (len(functions) > 1))
        edits.append(edit)
        uses += [node for node in _all(text, ast.Name, function) if node.id == name]
    if len(places) > 1:
        return None
    values = []
    for call in sites:
        given = [keyword for keyword in call.keywords if keyword.arg == name]
        for place in places if not given else ():
            unclear = place < 0 and (call.keywords or default)
            if unclear or any(isinstance(x, ast.Starred) for x in call.args[: place + 1 or None]):
                return None
            given = call.args[place:][:1]
        value = (
            (given[0].value if isinstance(given[0], ast.keyword) else given[0])
            if given
            else default
        )
        values += [value] * (value not in uses)  # or else it is only passed on
        edits += [_dropped(text, item) for item in given]
    if values and all(isinstance(value, ast.Call) for value in values):  # so its fallback is idle
        fallbacks = [
            n for n in _all(text, ast.BoolOp) if n.values[0] in uses and type(n.op) is ast.Or
        ]
        return [text.replace(node, name) for node in fallbacks]
    if not values or not all(map(_is_empty, values)):
        return None
    substitutions = _substituted(text, uses, values[0])
    return None if substitutions is None else edits + substitutions


def _unused(text: Text) -> Iterator[Edit]:
    """Functions, methods, classes and the constants of plain classes that nothing names."""
    names = _all(text, ast.Name | ast.Attribute)
    named = {_name(node) for node in names if isinstance(node.ctx, ast.Load)}
    read = {node.attr for node in _all(text, ast.Attribute) if isinstance(node.ctx, ast.Load)}
    for owner in [text.tree, *_all(text, ast.ClassDef)]:
        is_plain = isinstance(owner, ast.ClassDef) and not owner.bases and not owner.decorator_list
        for node in owner.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                unused = node.name not in named and not CALLED_IMPLICITLY.fullmatch(node.name)
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                unused = is_plain and not read.intersection(bound_in(node))
            else:
                unused = isinstance(node, ast.Pass) and len(owner.body) > 1
            if unused:
                yield text.replace_lines(node, "" if len(owner.body) > 1 else "    pass\n")
                break
