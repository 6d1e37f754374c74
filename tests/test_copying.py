"""Each file's docstring says what to copy with it, and that must be enough."""

import ast
import importlib
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT


def note_of(path):
    """Returns what follows "Copy with", an empty text if it needs nothing, or else None."""
    text = " ".join((ast.get_docstring(ast.parse(path.read_text())) or "").split())
    found = re.search(r"Copy with (.*?)\.( |$)", text)
    return found[1] if found else "" if "Needs no sibling file" in text else None


def with_companions(path):
    note, files = note_of(path) or "", {path}
    if "whole of this folder" in note:
        return set(path.parent.rglob("*.py"))
    for name in re.findall(r"[\w./]+\.py", note):
        named = (path.parent / name).resolve()
        files |= with_companions(named) if re.search("it names|they name", note) else {named}
    return files


NOTED = [
    path
    for folder in ("agents", "buffers", "networks")
    for path in sorted((ROOT / folder).rglob("*.py"))
    if note_of(path) is not None
]


@pytest.mark.parametrize("path", NOTED, ids=lambda path: path.relative_to(ROOT).as_posix())
def test_a_file_imports_with_only_what_its_note_names(path, monkeypatch, tmp_path):
    top = ROOT / path.relative_to(ROOT).parts[0]
    for file in with_companions(path):
        copy = Path("pasted", file.relative_to(top))
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    monkeypatch.syspath_prepend(tmp_path)
    try:
        parts = path.relative_to(top).with_suffix("").parts
        module = importlib.import_module(".".join(["pasted", *parts]))
    finally:
        for name in [name for name in sys.modules if name.partition(".")[0] == "pasted"]:
            del sys.modules[name]
    assert tmp_path in Path(module.__file__).parents
    if re.search(r"^from \.", path.read_text(), re.MULTILINE):  # which fails beside a script
        assert "folder" in note_of(path)
