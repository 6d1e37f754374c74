"""What a batch scheduler and a shared file system do to a run."""

import errno
import os
import signal
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import TINY, checkpoint, finish, fork, linux_only, read_until, rows, start, weights

import run
from agents.errors import RunError
from agents.ipc import modules
from agents.records import atomic
from agents.scale.cluster import pack_code
from scripts import sweep


@linux_only
def test_a_schedulers_warning_saves_the_run():
    process = fork(f"{TINY} -frames 1e7 -eval_every 100 -info job")
    read_until(process, " 100/")
    process.send_signal(signal.SIGUSR1)
    assert "--resume" in finish(process, 128 + signal.SIGUSR1)
    assert checkpoint("runs/job")["loop"]["frames"] >= 100


@linux_only
def test_a_file_system_without_locks_gives_a_warning(sackit, script, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr("fcntl.flock", no_locks)
    assert "has no locks" in sackit(f"{TINY} -frames 0")
    assert "finished" in script(sweep, f"{TINY} -frames 0")


@pytest.mark.parametrize("failing", [1, 2, 3, 4, 5, 6, 7])
def test_any_one_failed_write_loses_nothing(train, monkeypatch, failing):
    real, calls = os.fsync, []

    def flaky(descriptor):
        if list(Path("runs").glob("*/config.json")):
            calls.append(descriptor)
        if len(calls) == failing:
            raise OSError(errno.ENOTCONN, "Transport endpoint is not connected")
        real(descriptor)

    monkeypatch.setattr(os, "fsync", flaky)
    monkeypatch.setattr(atomic, "PAUSES", (0, 0))
    folder = train("-frames 10")
    assert len(calls) > failing
    assert checkpoint(folder)["loop"]["frames"] == rows(folder)[-1]["frame"] == 10
    assert (folder / "best.pt").exists()


def test_the_jobs_of_an_array_share_one_sweep_and_repeat_nothing():
    commands = [f"{TINY} -seed 0 1 2"] * 2 + [f"{TINY} -seed 0 -lr_a 0.01"]
    for job in [start(f"{command} --jobs 1", "scripts/sweep.py") for command in commands]:
        finish(job)
    folders = [path.parent for path in Path("runs/sweep").glob("*/config.json")]
    assert len(folders) == len(set(map(weights, folders))) == 4


def test_a_sweep_finds_its_runs_on_a_batched_simulator_again(script):
    flags = f"{TINY} -env vector:CartPole-v1 --env_kwargs num_envs=4 -frames 20"
    script(sweep, flags)
    assert "1 finished" in script(sweep, flags)


def test_a_sweep_on_ray_refuses_files_that_its_nodes_lack(script, train):
    flags = f"{TINY} --init_from {train('-frames 0').name} --ray_address 127.0.0.1:1"
    assert "is not sent to the cluster" in script(sweep, flags, status=2)


def test_parts_outside_the_working_directory_reach_the_nodes(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    (file := tmp_path / "elsewhere/far_idea.py").parent.mkdir()
    file.write_text("ANSWER = 42")
    modules.import_own_module(file.as_posix(), "the parts")
    monkeypatch.chdir(pack_code(tmp_path / "packed", []))
    file.unlink()
    del sys.modules["far_idea"]
    monkeypatch.setenv(modules.SENT_VARIABLE, "1")
    assert modules.import_own_module(file.as_posix(), "the parts").ANSWER == 42


def course(odd=False):
    class Course(gym.Wrapper):
        """Its rewards show how many steps it has taken in all."""

        steps = 0

        def step(self, action):
            self.steps += 1
            seen, _, *rest = self.env.step(action)
            return seen, self.steps, *rest

        def state_dict(self):
            return {"steps": object() if odd else np.array(self.steps)}

        def load_state_dict(self, state):
            self.steps = int(state["steps"])

    return Course(gym.make("Pendulum-v1", max_episode_steps=10))


@pytest.mark.parametrize(
    "flags", [{}, {"eval_runs": 0}, {"worker": 2, "vector": "process"}], ids=str
)
@pytest.mark.parametrize("stop", [20, 26])
def test_an_envs_own_state_is_resumed_exactly_and_evaluated_at(flags, stop):
    flags |= {"env": lambda make=course: make(), "layer_size": 8, "bs": 4, "learning_starts": 5}
    if "worker" in flags:
        pytest.importorskip("cloudpickle").register_pickle_by_value(sys.modules[__name__])
    whole, half = (run.train(**flags, frames=frames) for frames in (40, stop))
    run.train(env=flags["env"], resume=half, frames=40)
    assert weights(half) == weights(whole)
    if flags.get("eval_runs", 1):
        level = 40 // flags.get("worker", 1)
        assert rows(half)[-1]["eval_return"] == sum(range(level + 1, level + 11))


def test_a_state_that_cannot_be_stored_is_named():
    with pytest.raises(RunError, match="may hold only arrays"):
        run.train(env=lambda: course(odd=True), frames=10, layer_size=8)
