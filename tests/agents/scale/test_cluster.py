"""Two real Ray nodes on this machine. `ray start` looks at the network, so these tests are opt-in:

unshare --net sh -c 'ip link set lo up && SACKIT_CLUSTER=1 scripts/test.sh -k cluster'
"""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from support import (
    ROOT,
    TINY,
    children,
    command_of,
    eventually,
    finish,
    read_until,
    rows,
    start,
    weights,
)

from agents.scale.cluster import pack_code

ADDRESS = "127.0.0.1:6399"
# No PYTHONPATH: the nodes can import neither sackit nor the env, unless the code is sent.
BARE = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | {"RAY_AUTH_TOKEN": "t" * 32}


@pytest.fixture
def nodes(tmp_path_factory):
    """The head's process and the second node's, with one CPU each."""
    if not os.environ.get("SACKIT_CLUSTER"):
        pytest.skip("set SACKIT_CLUSTER=1")

    def node(*flags):
        ray = [Path(sys.executable).with_name("ray"), "start", "--block", "--num-cpus=1", *flags]
        process = subprocess.Popen(
            [*ray, "--node-ip-address=127.0.0.1", "--object-store-memory=200000000"],
            cwd=tmp_path_factory.mktemp("node"), env=BARE | {"PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        )  # fmt: skip
        stack.callback(kill_tree, process)
        read_until(process, "Ray runtime started")
        return process

    shutil.copy(ROOT / "tests/toy_envs.py", ".")
    with ExitStack() as stack:
        head = ["--head", "--port=6399", "--include-dashboard=false", "--disable-usage-stats"]
        yield node(*head), node(f"--address={ADDRESS}")


def kill_tree(process):
    for pid in [*children(process.pid), process.pid]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def actors_on(node):
    return [pid for pid in children(node.pid) if command_of(pid).startswith("ray::Actor")]


def test_a_run_finishes_although_an_actor_and_then_a_node_are_killed(nodes):
    flags = f"--actors 2 --actor_cpus 0.5 --ray_address {ADDRESS} -frames 8e4 -eval_every 2000"
    process = start(f"{TINY} {flags} -info apex", env=BARE)
    read_until(process, "frames/s")
    assert eventually(lambda: all(map(actors_on, nodes)), 30)
    os.kill(actors_on(nodes[0])[0], signal.SIGKILL)
    read_until(process, "Restarting it")
    kill_tree(nodes[1])
    assert "Restarting it" in finish(process)
    assert rows("runs/apex")[-1]["frame"] == 80_000


def test_a_sweep_on_the_cluster_brings_its_runs_home_and_extends_them(nodes, train):
    for frames in (100, 200):
        flags = f"{TINY} -seed 0 1 2 -frames {frames} -eval_every 50 --ray_address {ADDRESS}"
        assert "3 to do, 2 at a time" in finish(start(flags, "scripts/sweep.py", env=BARE))
    here, there = train("-seed 2 -frames 200 -eval_every 50"), "runs/sweep/Reach-v0_sac_seed2"
    assert (weights(there), rows(there)) == (weights(here), rows(here))


def test_the_code_that_is_sent_holds_the_users_env_and_nothing_else_of_theirs(
    tmp_path, monkeypatch
):
    Path("my_robots").mkdir()
    for name in ("my_robots/__init__.py", "my_robots/arm.xml", "diary.py"):
        Path(name).touch()
    monkeypatch.syspath_prepend(tmp_path)
    __import__("my_robots")
    code = pack_code(tmp_path / "scratch", ["sackit"])
    assert {path.name for path in code.iterdir()} == {"sackit", "my_robots"}
    assert (code / "my_robots/arm.xml").exists()
    assert (code / "sackit/agents/sac.py").exists()
