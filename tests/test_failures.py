"""Faults while running end with status 1, name env and frame, and leave no process behind."""

import os
import re

import pytest
from support import alive, checkpoint, children, eventually, faulty, fork, linux_only, read_until


@linux_only
@pytest.mark.parametrize(
    ("fault", "vector", "message"),
    [
        (
            "observation",
            "sync",
            "frame 178: training env 0 returned a non-finite observation (nan at position 2)",
        ),
        ("reward", "process", "frame 178: training env 0 returned a non-finite reward (inf)"),
        ("raise", "sync", "frame 178: training env 0 raised ValueError: the robot fell over"),
        ("raise", "process", "frame 178: training env 0 raised ValueError: the robot fell over"),
        ("die", "process", "frame 178: the process of training env 0 died (exit status 7)"),
        ("loss", "sync", "a loss became non-finite"),
    ],
)
def test_a_fault_stops_the_run_and_saves_it_unless_it_has_diverged(sackit, fault, vector, message):
    before = children(os.getpid())
    printed = sackit(f"{faulty(fault)} -w 2 --vector {vector} --checkpoint_every 170", status=1)
    assert message in printed
    assert re.search(r"error: toy_envs:Faulty-v0 at frame \d+", printed)
    saved = 170 if fault == "loss" else 178
    assert f"The checkpoint of frame {saved} is kept: --resume runs/faulty" in printed
    assert checkpoint("runs/faulty")["loop"]["frames"] == saved
    assert children(os.getpid()) == before


def test_a_fault_in_evaluation_is_named_as_such(sackit):
    assert "frame 0: evaluation env 0 raised" in sackit(f"{faulty('raise', 23)} --vector sync", 1)


@linux_only
def test_workers_die_with_a_killed_parent_even_inside_an_env_that_hangs():
    with fork(f"{faulty('hang')} -w 2 --vector process") as process:
        read_until(process, "hanging")
        workers = children(process.pid)
        process.kill()
    assert len(workers) == 2
    assert eventually(lambda: not any(map(alive, workers)))
