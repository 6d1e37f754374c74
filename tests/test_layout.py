"""Imports run one way. docs/layout.md has the picture."""

import ast
from importlib.util import resolve_name

import pytest
from support import ROOT

BELOW_TRAINING = {"errors", "ipc", "config", "envs", "collect", "records", "tuned", "learner"}
MAY_IMPORT = {
    "errors": set(),
    "ipc": {"errors"},
    "config": {"ipc", "errors"},
    "envs": {"config", "ipc", "errors"},
    "collect": {"config", "envs", "ipc", "errors"},
    "records": {"config", "collect", "envs", "ipc", "errors"},
    "tuned": set(),
    "learner": set(),
    "train": BELOW_TRAINING,
    "deploy": BELOW_TRAINING | {"train"},
    "realtime": BELOW_TRAINING | {"train"},
    "scale": BELOW_TRAINING | {"train"},
}


def layer(module):
    name = module.split(".")[1]
    name = "errors" if name == "log" else name
    return name if name in {*MAY_IMPORT, "api", "session", "agent", "command"} else "learner"


@pytest.mark.parametrize("importer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(importer):
    found, files = set(), 0
    for path in (ROOT / "agents").rglob("*.py"):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts)
        if layer(module) == importer:
            files += 1
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom) and node.level:
                    name = "." * node.level + (node.module or node.names[0].name)
                    found.add(layer(resolve_name(name, module.rpartition(".")[0])))
    assert files
    assert found - {importer} <= MAY_IMPORT[importer]
