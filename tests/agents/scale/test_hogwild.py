import os
import signal

import numpy as np
import pytest
import torch
from support import (
    EVERYTHING,
    REFINED,
    TINY,
    alive,
    checkpoint,
    children,
    curves,
    eventually,
    faulty,
    finish,
    fork,
    linux_only,
    read_until,
    rows,
)

import run
from agents.config.flags import parse_command_line
from agents.config.settings import Settings
from agents.envs.make import make_env
from agents.records.checkpoint import reading_checkpoint
from agents.scale.hogwild_worker import Shared, new_shared_file


@pytest.mark.parametrize("tuned", [True, False])
def test_two_workers_taking_turns_equal_one_serial_learner(tuned):
    settings = Settings(**parse_command_line(f"{REFINED} -layer_size 16 --tuned {tuned}".split()))
    task = make_env("toy_envs:Reach-v0", {})[1]
    serial, *workers = learners = [run.build_learner(settings, task) for _ in range(3)]
    descriptor = new_shared_file()
    for worker in workers:
        Shared(descriptor, worker, 2)
        worker.generator = workers[0].generator
    os.close(descriptor)
    alone, *turns = (run.build_trainer(settings, task, learner).cycle[0] for learner in learners)
    rng = np.random.default_rng(0)
    for step in range(20):
        batch = [rng.random((7, size), np.float32) for size in (5, 3, 1, 5, 1, 1)]
        alone(*batch)
        turns[step % 2](*batch)
    expected = serial.state_dict()
    assert expected["actor.network.head.weight.step"] == 20
    for worker in workers:
        torch.testing.assert_close(worker.state_dict(), expected)


def test_totals_are_shared_out_and_each_worker_has_its_own_curve_and_episodes(train):
    folder = train(f"{EVERYTHING} --hogwild 2 -frames 1500 -eval_every 500 --learning_starts 100")
    assert [row["frame"] for row in rows(folder)] == pytest.approx([0, 500, 1000, 1500], abs=1)
    assert rows(folder)[-1]["updates"] == pytest.approx(1400, abs=1)
    logged = curves(folder)
    assert {f"worker_return/{name}" for name in (0, 1, "average")} < logged.keys()
    frames = [logged[f"worker_frames/{name}"][-1][1] for name in (0, 1, "total")]
    assert frames[0] + frames[1] == frames[2]
    stored = []
    for index in range(2):
        with reading_checkpoint(folder / f"checkpoint-worker{index}.npz") as state:
            stored.append(state["loop"]["trainer"]["replay"]["rows"][0])
    assert max(map(len, stored)) == 500  # half of -repm
    assert not set(stored[0][:, 0]) & set(stored[1][:, 0])


@linux_only
@pytest.mark.slow
def test_a_killed_worker_is_replaced_and_ctrl_c_resumes(sackit):
    process = fork(f"{TINY} --hogwild 2 -frames 1e6 -eval_every 200 -info h")
    read_until(process, "frames/s")
    os.kill(children(process.pid)[1], signal.SIGKILL)
    assert "worker 1 died (killed by signal 9)" in read_until(process, "Replacing it")
    workers = children(process.pid)
    process.send_signal(signal.SIGINT)
    finish(process, 130)
    assert not any(map(alive, workers))
    before = checkpoint("runs/h")
    frames = sum(before["loop"]["frames"])
    assert f"at frame {frames}" in sackit(f"--resume h -frames {frames + 300}")
    steps = [state["learner"]["actor.head.weight.step"] for state in (before, checkpoint("runs/h"))]
    assert 200 < steps[1] - steps[0] <= 301
    evaluated = [row["frame"] for row in rows("runs/h")]
    assert evaluated == sorted(set(evaluated))


@pytest.mark.slow
def test_replacements_are_bounded(sackit, monkeypatch):
    monkeypatch.setattr("agents.scale.hogwild.REPLACEMENTS", 1)
    printed = sackit(f"{faulty('die', 30)} --hogwild 1", status=1)
    assert "Replacing it (1 of 1)" in printed
    assert "Hogwild worker 0 died (exit status 7), after 1 replacements" in printed


def test_an_env_that_raises_in_a_worker_ends_the_run(sackit):
    assert "the robot fell over" in sackit(f"{faulty('raise')} --hogwild 2", status=1)


@linux_only
def test_workers_die_with_a_killed_parent():
    with fork(f"{TINY} --hogwild 2 -frames 1e6 -eval_every 200") as process:
        read_until(process, "frames/s")
        workers = children(process.pid)
        process.kill()
    assert len(workers) == 2
    assert eventually(lambda: not any(map(alive, workers)))
