"""Each file's docstring says what to copy with it, and that must be enough."""

import ast
import importlib
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from support import ROOT

PACKAGES = ("agents", "buffers", "networks")


def docstring_of(path):
    docstring = ast.get_docstring(ast.parse(path.read_text())) or ""
    return " ".join(docstring.split())


def note_of(path):
    """Returns what to copy with the file, "" if it needs nothing, or None if it does not say."""
    docstring = docstring_of(path)
    found = re.search(r"Copy it into a folder with (.*?)\.( |$)", docstring)
    if found:
        return found[1]
    if "Needs no sibling file." in docstring:
        return ""
    return None


def files_to_copy(path):
    """Returns the file and those that its note names. Their notes count only if it says so."""
    note = note_of(path)
    assert note is not None, f"{path} does not say what to copy with it"
    if note == "everything else in this folder":
        return set(path.parent.rglob("*.py"))
    follows_their_notes = re.search("the files that (it names|they name)", note)
    files = {path}
    for name in re.findall(r"[\w./]+\.py", note):
        named = (path.parent / name).resolve()
        files.add(named)
        if follows_their_notes:
            files |= files_to_copy(named)
    return files


def absolute_imports(path):
    """Returns the top-level names that the file imports without a leading dot."""
    modules = []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            modules.extend(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules}


def import_copy(path, files, destination):
    """Copies only `files` into a new folder in `destination`, and imports the copy of `path`."""
    top = os.path.commonpath([file.parent for file in files])
    for file in files:
        copy = destination / "pasted" / file.relative_to(top)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    parts = path.relative_to(top).with_suffix("").parts
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(destination)
        try:
            return importlib.import_module(".".join(["pasted", *parts]))
        finally:
            for name in list(sys.modules):
                if name.partition(".")[0] == "pasted":
                    del sys.modules[name]


def files_with_a_note():
    paths = []
    for package in PACKAGES:
        for path in sorted((ROOT / package).rglob("*.py")):
            if re.search(r"\bCopy (it|with)\b|Needs no sibling", docstring_of(path)):
                paths.append(path)
    return paths


@pytest.mark.parametrize(
    "path", files_with_a_note(), ids=lambda path: path.relative_to(ROOT).as_posix()
)
def test_a_file_imports_with_only_what_its_note_names(path, tmp_path):
    files = files_to_copy(path)
    for file in files:  # such an import would find the checkout here, and fail for a reader
        assert absolute_imports(file).isdisjoint(PACKAGES), file
    if not all(file.is_relative_to(path.parent) for file in files):
        assert "keeping their relative places" in note_of(path)
    module = import_copy(path, files, tmp_path)
    assert tmp_path in Path(module.__file__).parents


def test_a_copy_without_a_named_file_does_not_import(tmp_path):
    path = ROOT / "buffers/per.py"
    files = files_to_copy(path) - {ROOT / "buffers/sum_tree.py"}
    with pytest.raises(ModuleNotFoundError, match="sum_tree"):
        import_copy(path, files, tmp_path)


@pytest.mark.parametrize(
    ("network", "loss"),
    [
        ("networks/iqn.py", "agents/quantile.py"),
        ("networks/histogram.py", "agents/refinements/histogram.py"),
    ],
)
def test_a_distributional_critic_says_where_its_loss_is(network, loss):
    assert loss in docstring_of(ROOT / network)
    assert (ROOT / loss).is_file()
