"""What differs on Windows and on a Mac. These tests also run under Wine."""

import os
import shlex
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
from packaging.requirements import Requirement
from support import ROOT, eventually, linux_only

from agents import errors
from agents.collect.server import EnvServer
from agents.config import flags
from agents.errors import UserError


@pytest.mark.parametrize(
    ("system", "path", "shown"),
    [
        ("nt", r"runs\a", r"runs\a"),
        ("nt", r"my runs\a&b", r'"my runs\a&b"'),
        ("posix", "a b", "'a b'"),
    ],
)
def test_printed_commands_are_quoted_for_the_systems_shell(monkeypatch, system, path, shown):
    monkeypatch.setattr(errors, "os", SimpleNamespace(name=system))
    assert errors.quoted(path) == shown


@pytest.mark.parametrize(
    ("text", "meaning"),
    [
        ("g=9.81", {"g": 9.81}),
        ("n=-3, wind=true,kind=ram,at=null", {"n": -3, "wind": True, "kind": "ram", "at": None}),
        ("size=[8,4],dt=1e-3,xml=./a.xml", {"size": [8, 4], "dt": 0.001, "xml": "./a.xml"}),
    ],
)
def test_env_kwargs_need_no_quotes(text, meaning):
    assert repr(flags.parse_value("env_kwargs", text)) == repr(meaning)


@pytest.mark.parametrize(
    "words", [["wind=no"], ["wind=True"], ["g=9,81"], ["'{g:", "9.81}'"], ["{g: 9.81}"]]
)
def test_what_a_windows_shell_leaves_of_json_is_answered_with_pairs(words):
    with pytest.raises(UserError, match=r"pairs such as g=9\.81"):
        flags.parse_command_line(["--env_kwargs", *words])


def test_the_oldest_tensorboard_that_is_admitted_starts_without_pkg_resources():
    [wanted] = [line for line in (ROOT / "requirements.txt").open() if "tensorboard" in line]
    assert "2.20.0" not in Requirement(wanted.strip()).specifier  # the last that imports it


def test_a_stuck_child_ends_with_its_killed_parent():
    code = (
        "import toy_envs; from agents.ipc.child import Child; "
        "child = Child(toy_envs.stuck); print(child.channel.receive()['pid'], flush=True); input()"
    )
    paths = {"PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}
    pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code], env=os.environ | paths, **pipes) as parent:
        child = psutil.Process(int(parent.stdout.readline()))
        parent.kill()
    assert eventually(lambda: not child.is_running() or child.status() == "zombie", 60)


def test_no_torch_is_pinned_on_a_mac():
    for line in (ROOT / "scripts/versions/tested.txt").read_text().splitlines():
        assert not Requirement(line).marker.evaluate({"sys_platform": "darwin"})


def test_two_env_servers_never_share_a_port():
    with EnvServer("Pendulum-v1", {}, "127.0.0.1", 0) as first, pytest.raises(UserError):
        EnvServer("Pendulum-v1", {}, *first.server_address)


@linux_only
def test_the_set_up_finds_python_where_git_bash_on_windows_has_it():
    script = f"OSTYPE=msys; source {shlex.quote(str(ROOT))}/scripts/venv.sh; echo $python"
    found = subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=True)
    assert found.stdout.endswith("/Scripts/python\n")
