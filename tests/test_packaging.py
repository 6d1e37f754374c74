import importlib
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from support import ROOT, rows

LEFT_OUT = shutil.ignore_patterns(".*", "__pycache__", "runs", "build", "*.egg-info")


def call(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_installed_from_a_wheel_made_from_git_every_command_works(tmp_path):
    shutil.copytree(ROOT, "source", ignore=LEFT_OUT)
    for words in ("init", "add .", "-c user.name=test -c user.email=test commit -m test"):
        call("git", *words.split(), cwd="source")
    pip = [sys.executable, "-m", "pip"]
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
    call(*pip, "wheel", *offline, f"git+{(tmp_path / 'source').as_uri()}")
    [wheel] = Path().glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"sackit"}
    at_the_top = {name for name in names if name.count("/") == 1 and ".py" in name}
    assert at_the_top == {"sackit/run.py", "sackit/__init__.py"}
    call(*pip, "install", *offline, "--target", "site", wheel)
    shutil.rmtree("source")

    def installed(line):
        name, *words = line.split()
        program = sys.executable if name == "python" else f"site/bin/{name}"
        return call(program, *words, env=os.environ | {"PYTHONPATH": str(tmp_path / "site")})

    small = "-layer_size 16 -bs 8 -frames 100 --learning_starts 20"
    installed(f"sackit -env Pendulum-v0 -per 1 -ere 1 -w 2 --vector process {small} -info first")
    assert rows("runs/first")[-1]["updates"] == 40
    assert "sackit-report" in installed(f"sackit-sweep --hogwild 1 {small}")
    assert "SAC + PER + ERE" in installed("sackit-report runs")
    assert "Wrote out.py" in installed("sackit-eject out.py -per 1")
    Path("use.py").write_text(
        "import sys, sackit; assert 'torch' not in sys.modules\n"
        "print(sackit.__version__, sackit.load_policy('runs/first').act([1, 0, 0])); help(sackit)"
    )
    printed = installed("python use.py")
    assert wheel.name.startswith(f"sackit-{printed.split()[0]}-")
    assert all(f"{name}(" in printed for name in ("train", "evaluate", "load_policy", "Agent"))
    assert "--port" in installed("sackit-env-server -h")
    assert "-bsize" in installed("python -m sackit.scripts.SAC_PER -h")


@pytest.mark.parametrize("folder", ["agents", "buffers", "networks"])
def test_each_folder_imports_alone_under_another_name(tmp_path, monkeypatch, folder):
    shutil.copytree(ROOT / folder, f"my_{folder}", ignore=LEFT_OUT)
    monkeypatch.syspath_prepend(tmp_path)
    for name in list(sys.modules):
        if name.partition(".")[0] in ("agents", "buffers", "networks", "run", "scripts"):
            monkeypatch.setitem(sys.modules, name, None)  # importing it now fails
    paths = list(Path(f"my_{folder}").rglob("[!_]*.py"))
    for path in paths:
        module = importlib.import_module(".".join(path.with_suffix("").parts))
        assert Path(module.__file__) == tmp_path / path
    assert len(paths) >= 5
