"""Imports run one way. docs/layout.md has the picture."""

import ast
from importlib.util import resolve_name

import pytest
from support import ROOT

MAY_IMPORT = {
    "errors": set(),
    "limits": set(),
    "ipc": {"errors"},
    "config": {"ipc", "errors", "limits"},
    "collectors": {"ipc", "errors"},
    "records": {"config", "collectors", "ipc", "errors", "limits"},
    "tuned": set(),
    "learner": set(),
}


def layer(module):
    name = module.split(".")[1]
    return name if name in {*MAY_IMPORT, "runners", "api"} else "learner"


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
