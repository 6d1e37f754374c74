import inspect
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Protocol

import pytest
from support import ROOT, rows

import run
from agents import api, protocols
from agents.config.files import FORMAT_VERSION
from agents.config.flags import FLAGS, shown_default
from agents.config.parts import REPLACEABLE

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def run_examples(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    Path("examples.py").write_text("\n".join(blocks))
    Path("sackit").symlink_to(ROOT)
    environment = os.environ | {"PYTHONWARNINGS": "error:Using plain autograd"}
    subprocess.run([sys.executable, "examples.py"], check=True, env=environment)


def test_the_page_for_stable_baselines_users_runs():
    run_examples("from-sb3.md")
    assert rows("runs/Pendulum-v1_fast_seed0_2")[0]["eval_return"] > -800


def test_the_python_examples_run_and_learn():
    run_examples("python.md")
    first, *_, last = rows("runs/three_critics")
    assert last["eval_return"] > first["eval_return"] / 2


def test_the_worked_example_trains(train, monkeypatch):
    block, *_ = re.findall(r"```python\n(.*?)```", (ROOT / "docs/ideas.md").read_text(), re.DOTALL)
    Path("droq.py").write_text(block)
    monkeypatch.setattr(sys, "path", [*sys.path])
    assert rows(train("--parts droq --updates 5"))[-1]["updates"] == 200


def test_the_page_of_flags_says_what_the_code_declares():
    page = (ROOT / "docs/flags.md").read_text()
    for name, flag in FLAGS.items():
        if flag.hidden:
            continue
        cells = [f"`--{name}`", shown_default(name), flag.help]
        assert " | ".join([*cells, "✓" * flag.may_change]) + " |" in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_the_page_for_robots_leads_to_c_that_compiles(sackit, monkeypatch):
    blocks = dict(
        re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/robots.md").read_text(), re.S)[:3]
    )
    Path("arm.py").write_text(blocks["python"])
    Path("control.c").write_text(blocks["c"])
    monkeypatch.setattr(sys, "path", [*sys.path])
    train, export = (line.removeprefix("python run.py") for line in blocks["sh"].splitlines())
    sackit(f"{train} -frames 100")
    assert "0:1 brake, 1:2 force" in sackit(export)
    subprocess.run(["cc", "-Wall", "-Werror", "-c", "control.c", "policy.c"], check=True)


def test_the_changelog_leads_with_todays_format_and_its_links_lead_somewhere():
    page = ROOT / "CHANGELOG.md"
    releases = re.findall(r"^## Format (\d+)", page.read_text(), re.MULTILINE)
    assert list(map(int, releases)) == list(range(FORMAT_VERSION, 0, -1))
    test_links_lead_somewhere(page)


def test_the_tutorial_works_as_typed(sackit, monkeypatch):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)
    monkeypatch.setattr(sys, "path", [*sys.path])
    Path("heater.py").write_text(blocks[0][1])
    for kind, code in blocks[1:]:
        if kind == "sh":
            sackit(code.removeprefix("sackit "))
        else:
            exec(code.replace("import sackit", "import run as sackit"), {})
    assert Path("heater.png").exists() and Path("policy.c").exists()


@pytest.mark.parametrize("page", ["../README.md", "experiments.md"])
def test_the_short_programs_run(page):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    names = {}
    exec(code.replace("import sackit", "import run as sackit"), names)
    assert sum(names["returns"]) / 20 > -800


def as_documented(function):
    """Returns its parameters without `self`, annotations, or the mark for positional ones."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters)).replace(", /", "")


def test_the_reference_has_every_signature_as_the_code_has_it():
    owners = {"sackit": run, "run": run, "api": api, "Replay": api.Replay, "learner": api.SAC}
    owners |= {"policy": run.session.TrainedPolicy, "agent": run.Agent}
    kinds = {k: v for k, v in vars(protocols).items() if Protocol in getattr(v, "__bases__", ())}
    page = (ROOT / "docs/reference.md").read_text()
    documented = dict(re.findall(r"^\| `([\w.]+)(\(.*?\))` \|", page, re.MULTILINE))
    assert documented.pop("critics") == as_documented(run.session.TrainedCritics.__call__)
    for name, signature in documented.items():
        owner, member = name.split(".")
        assert as_documented(getattr((owners | kinds)[owner], member)) == signature, name
    wanted = {f"run.{name}" for name in REPLACEABLE}
    wanted |= {f"sackit.{name}" for name in runpy.run_path(ROOT / "__init__.py")["__all__"]}
    for owner, kind in (kinds | {"Replay": api.Replay}).items():
        wanted |= {f"{owner}.{name}" for name in vars(kind) if not name.startswith("_")}
    assert wanted <= documented.keys()
