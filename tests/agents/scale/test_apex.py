"""On a real local Ray, which sackit starts on loopback."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import (
    ENVIRONMENT,
    REFINED,
    ROOT,
    TINY,
    alive,
    checkpoint,
    children,
    command_of,
    curves,
    eventually,
    faulty,
    finish,
    fork,
    linux_only,
    read_until,
    rows,
)

from agents.config.settings import Settings
from agents.scale.actor_count import Timings, choose
from agents.scale.apex_actor import exploration_rate


def test_the_exploration_ladder():
    assert [exploration_rate(i, 3) for i in range(3)] == pytest.approx([0.4, 0.4**4.5, 0.4**8])
    assert exploration_rate(0, 1) == 0


@pytest.mark.parametrize(
    ("cpus", "actor_cpus", "memory", "actors"),
    [(4, 1, 1e12, 4), (4, 0.01, 1e12, 15), (900, 1, 1e12, 125), (900, 1, 3e9, 6)],
)
def test_auto_takes_the_tightest_limit(cpus, actor_cpus, memory, actors):
    settings = Settings(actors="auto", actor_cpus=actor_cpus, threads=1)
    chosen, why = choose(settings, Timings(act=1e-3, store=1e-5, update=5e-3), cpus, memory)
    assert chosen == actors
    assert f"so it runs {actors}, at {1 / actors:.3g} updates per frame" in why


@linux_only
@pytest.mark.slow
def test_a_lost_actor_is_restarted_and_ctrl_c_resumes_at_the_same_ratio():
    flags = f"{TINY} {REFINED} --actors 2 --actor_cpus 0.5 -w 2 -frames 1e6 -eval_every 1000"
    process = fork(f"{flags} -info apex", start_new_session=True)
    read_until(process, "frames/s")

    def actors():
        return [pid for pid in children(process.pid) if command_of(pid).startswith("ray::Actor")]

    assert eventually(lambda: len(actors()) == 2)
    os.kill(actors()[0], signal.SIGKILL)
    read_until(process, "Restarting it")
    helpers = children(process.pid)
    os.killpg(process.pid, signal.SIGINT)
    finish(process, 130)
    assert eventually(lambda: not any(map(alive, helpers)))

    frames = checkpoint("runs/apex")["loop"]["frames"] + 1000
    finish(fork(f"--resume apex -frames {frames}"))
    last = rows("runs/apex")[-1]
    assert (last["frame"], last["updates"]) == (frames, (frames - 20) // 4)
    logged = curves("runs/apex")
    assert logged["actor_exploration/0"][-1][1] == pytest.approx(0.4)
    assert {"actor_return/average", "actor_lag_updates/1"} < logged.keys()
    # Bounded queues: the weights behind a stored row are at most a refresh and two chunks old.
    assert max(lag for _, lag in logged["actor_lag_updates/1"]) <= 400 + 2 * 50


@linux_only
@pytest.mark.slow
def test_free_running_actors_and_ray_die_with_a_killed_parent():
    flags = f"{TINY} --actors auto --hold_ratio 0 -frames 1e7 -eval_every 1000"
    with fork(flags) as process:
        read_until(process, "--actors auto: an actor's frame takes")
        read_until(process, "frames/s")
        helpers = children(process.pid)
        process.kill()
    assert len(helpers) > 3
    assert eventually(lambda: not any(map(alive, helpers)))


@pytest.mark.slow
def test_too_many_actors_get_a_message_and_an_env_error_names_its_actor(sackit):
    assert "let them share with --actor_cpus" in sackit(f"{TINY} --actors 9999", status=2)
    assert not Path("runs").exists()
    printed = sackit(f"{faulty('raise')} --actors 1", status=1)
    assert "in actor 0, training env 0 raised ValueError: the robot fell over" in printed


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_starting_ray_touches_nothing_but_loopback():
    watch = ["strace", "-f", "--seccomp-bpf", "-o", "trace", "-e", "connect,bind,sendto,sendmsg"]
    if subprocess.run([*watch, "true"]).returncode:
        pytest.skip("tracing is not allowed here")
    command = [*watch, sys.executable, ROOT / "run.py", *TINY.split(), "--actors", "1"]
    subprocess.run(command, env=ENVIRONMENT, check=True, timeout=120)
    found = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(.*?)"', Path("trace").read_text())
    assert {address.removeprefix("::ffff:") for address in found} - {"::1"} == {"127.0.0.1"}
