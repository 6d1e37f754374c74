"""The cache, the threads, and doing without the back end."""

import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from support import ENVIRONMENT, TINY, checkpoint, finish, start, weights

from agents.tuned.native import compiler as cache
from agents.tuned.native.compiler import Cache, Compiler, host_target
from agents.tuned.program import Program
from agents.tuned.recording import record


def doubled(folder, most=None):
    """Runs a kernel with a new compiler, and returns the files of its cache."""
    x = torch.arange(40.0)
    program = Program(record(lambda: x * 2), 1, Compiler(host_target(most), Cache(Path(folder))))
    program.run()
    assert program.outputs.tolist() == list(range(0, 80, 2))
    return {path.name: (path.stat().st_ino, path.read_bytes()) for path in Path(folder).glob("*")}


def test_code_is_compiled_once_for_each_target():
    first = doubled("cache")
    assert doubled("cache") == first
    assert os.name == "nt" or Path("cache").stat().st_mode & 0o777 == 0o700
    if host_target() != host_target("sse"):
        assert len(doubled("cache", "sse")) == 2 * len(first)


@pytest.mark.parametrize("damage", ["empty", "cut", "one bit", "another's"])
def test_a_damaged_file_is_replaced(damage):
    files = {name: content for name, (_, content) in doubled("cache").items()}
    for (name, content), other in zip(files.items(), reversed(files.values()), strict=True):
        flipped = content[:200] + bytes([content[200] ^ 1]) + content[201:]
        choices = {"empty": b"", "cut": content[:-9], "one bit": flipped, "another's": other}
        Path("cache", name).write_bytes(choices[damage])
    assert {name: content for name, (_, content) in doubled("cache").items()} == files


def test_a_folder_that_others_can_write_or_that_cannot_be_made_is_not_used():
    Path("open").mkdir()
    Path("open").chmod(0o777)
    Path("file").touch()
    assert doubled("file/below") == {}
    assert os.name == "nt" or doubled("open") == {}  # Windows has no such modes


def test_the_oldest_files_go_when_there_are_too_many(monkeypatch):
    monkeypatch.setattr(cache, "MOST_FILES", 3)
    first = Cache(Path("cache"))
    for age in range(4):
        first.put(f"k{age}", b"code")
        os.utime(f"cache/k{age}", (1000 - age,) * 2)
    Cache(Path("cache")).put("knew", b"code")
    assert sorted(os.listdir("cache")) == ["k0", "k1", "knew"]


@pytest.mark.slow
def test_runs_that_fill_one_cache_at_the_same_moment_agree(tmp_path):
    variables = ENVIRONMENT | {"SACKIT_CACHE": str(tmp_path / "cache")}
    for process in [start(f"{TINY} -info {name}", env=variables) for name in "ab"]:
        finish(process)
    assert weights("runs/a") == weights("runs/b")


def test_without_llvmlite_plain_torch_trains_and_says_why(train):
    Path("broken/llvmlite").mkdir(parents=True)
    Path("broken/llvmlite/__init__.py").write_text("raise OSError('no library')")
    path = os.pathsep.join([os.path.abspath("broken"), ENVIRONMENT["PYTHONPATH"]])
    printed = finish(start(f"{TINY} -per -info plain", env=ENVIRONMENT | {"PYTHONPATH": path}))
    assert "Using plain autograd, which is slower: llvmlite cannot be loaded" in printed
    ours, theirs = (checkpoint(folder)["learner"] for folder in ("runs/plain", train("-per")))
    np.testing.assert_allclose(ours["actor.head.weight"], theirs["actor.head.weight"], atol=1e-5)


def large_program(threads):
    a, b = torch.from_numpy(np.random.default_rng(0).standard_normal((2, 300, 300), np.float32))
    return Program(record(lambda: ((a @ b).relu() @ a.T).tanh().sum(0)), threads)


def test_any_number_of_threads_gives_the_same_bits_whoever_calls_and_whatever_goes_on_meanwhile():
    alone, programs = large_program(1), [large_program(threads) for threads in (2, 2, 3, 7)]
    alone.run()
    outcomes = []

    def repeat(program):
        for turn in range(40):
            program.outputs[:] = 0
            program.run(None if turn % 2 else lambda: time.sleep(1e-4))
            outcomes.append(np.array_equal(program.outputs, alone.outputs))

    callers = [threading.Thread(target=repeat, args=(program,)) for program in programs]
    for act in (threading.Thread.start, threading.Thread.join):
        for caller in callers:
            act(caller)
    assert outcomes == [True] * 160


def test_the_job_is_finished_although_the_other_work_raises():
    program, alone = large_program(2), large_program(1)
    alone.run()
    with pytest.raises(ZeroDivisionError):
        program.run(lambda: 1 / 0)
    assert np.array_equal(program.outputs, alone.outputs)
