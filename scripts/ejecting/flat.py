"""Writes a variant of the six add-ons: scripts/flat/all_add_ons.py without what it does not use."""

import ast
import re
from collections.abc import Iterator
from types import SimpleNamespace

from gymnasium import spaces

from ..project import ROOT, Settings, Task, flags
from .constants import literal
from .source import Edit, Text, nodes_in, until_settled
from .specialise import Facts, specialised

WHOLE = ROOT / "scripts/flat/all_add_ons.py"
SWITCHES = ("per", "ere", "munchausen", "d2rl", "distributional", "n_step")
HEAD = '"""{title}, {kind} actions (sackit, MIT)."""'
# The script keeps only one kind of action, and says so.
FINDS_THE_KIND = "self.discrete = isinstance(self.space, gym.spaces.Discrete)"
CHECKS_THE_KIND = """\
assert isinstance(self.space, gym.spaces.{space}), "This is for {kind} actions.\""""


def own_flags(text: Text) -> dict[str, ast.AnnAssign]:
    [settings] = (n for n in text.tree.body if isinstance(n, ast.ClassDef) and n.name == "Settings")
    return {ast.unparse(n.target): n for n in settings.body if isinstance(n, ast.AnnAssign)}


def suits(settings: Settings, task: Task) -> bool:
    """Whether the flat script can do all that the flags and the task ask for."""
    known = own_flags(Text(WHOLE.read_text()))
    if any(n not in known and not flags.FLAGS[n].eject_ignores for n in settings.changed()):
        return False
    actions = task.action_space
    is_a_vector = isinstance(actions, spaces.Box) and len(actions.shape) == 1
    has_plain_actions = bool(task.choices) or (is_a_vector and not task.rounds_actions)
    has_plain_flags = isinstance(settings.layer_size, int) and settings.eval_runs > 0
    return task.is_plain and not task.shaping and has_plain_actions and has_plain_flags


def script(settings: Settings, task: Task) -> str:
    switches = SimpleNamespace(**{name: getattr(settings, name) for name in SWITCHES})
    discrete = bool(task.choices)
    known = {"settings": switches, "discrete": discrete, "env": SimpleNamespace(discrete=discrete)}
    kind, space = ("discrete", "Discrete") if task.choices else ("continuous", "Box")
    source = WHOLE.read_text()
    source = source.replace(FINDS_THE_KIND, CHECKS_THE_KIND.format(kind=kind, space=space))
    if not settings.distributional:
        source = without_quantiles(source)
    source = until_settled(specialised(source, Facts(known, set())), unused)
    head = HEAD.format(title=" + ".join(["SAC", *settings.labels]), kind=kind)
    text = Text(source)
    edits = [text.replace(text.tree.body[0], head), *new_defaults(text, settings)]
    return with_even_gaps(text.edited(edits))


def without_quantiles(source: str) -> str:
    """A scalar critic takes no levels, and its values need no averaging."""
    source = re.sub(r", levels(=self\.levels\(\)|=levels|: Any = None)", "", source)
    source = source.replace("        levels = self.levels()\n", "")
    return source.replace(".mean(-1, True).amin(", ".amin(")


def unused(text: Text) -> Iterator[Edit]:
    """Drops each import, definition, field and attribute whose name nothing reads."""
    nodes = [n for n in nodes_in(text.tree) if isinstance(getattr(n, "ctx", None), ast.Load)]
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    attributes = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    for node in text.tree.body:
        is_import = isinstance(node, ast.ImportFrom) and node.names[0].name not in names
        is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name not in names
        if is_import or is_definition:
            yield text.replace_lines(node, "")
        elif isinstance(node, ast.ClassDef):
            yield from (text.replace_lines(n, "") for n in unused_members(node, attributes))


def unused_members(owner: ast.ClassDef, attributes: set[str]) -> Iterator[ast.stmt]:
    read_here = {
        ast.unparse(node)
        for node in nodes_in(owner)
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load)
    }
    for member in owner.body:
        if isinstance(member, ast.AnnAssign) and ast.unparse(member.target) not in attributes:
            yield member
        elif isinstance(member, ast.FunctionDef):
            if member.name not in {*attributes, "__init__", "forward"}:
                yield member
            for line in member.body:
                match = re.fullmatch(r"(self\.\w+) = (settings|env\.discrete)", ast.unparse(line))
                if match and match[1] not in read_here:
                    yield line


def new_defaults(text: Text, settings: Settings) -> Iterator[Edit]:
    """A script's flags default to the values that it was ejected with."""
    for name, node in own_flags(text).items():
        value = getattr(settings, name, None)
        if node.value is not None and value is not None and value != ast.literal_eval(node.value):
            kind = {"int": int, "float": float, "str": str}[ast.unparse(node.annotation)]
            yield text.replace(node.value, literal(kind(value)))


def with_even_gaps(source: str) -> str:
    """Closes the gaps that the removed definitions have left."""
    source = re.sub(r"\n{3,}(?= )", "\n\n", source)
    return re.sub(r"\n{4,}", "\n\n\n", source)
