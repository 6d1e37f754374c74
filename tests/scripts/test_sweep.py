import os
import signal
from pathlib import Path

import pytest
from support import (
    TINY,
    alive,
    checkpoint,
    children,
    eventually,
    finish,
    linux_only,
    read_until,
    rows,
    start,
    weights,
)

from scripts import sweep
from scripts.sweeping import grid, on_ray


def names(line):
    return [run.folder.name for run in grid.place(grid.expand(line.split()), Path("sweep"))]


def test_a_grid_is_every_combination_once_with_telling_names():
    assert names("-env Pendulum-v0 Pendulum-v1 -per 0 1 -seed 0 1 -g 0.9") == [
        "Pendulum-v1_sac_seed0",
        "Pendulum-v1_sac_per_seed0",
        "Pendulum-v1_sac_seed1",
        "Pendulum-v1_sac_per_seed1",
    ]
    assert names("--variants plain per,ere n_step=3,g=0.5 -d2rl -g 0.9") == [
        "Pendulum-v1_sac_d2rl_seed0_gamma=0.9",
        "Pendulum-v1_sac_per_ere_d2rl_seed0_gamma=0.9",
        "Pendulum-v1_sac_d2rl_3step_seed0_gamma=0.5",
    ]


def test_it_survives_a_failure_and_later_does_only_what_is_left(script):
    options = """--env_kwargs '{"fault": "raise", "at": 30}' '{"fault": "none"}'"""
    flags = f"{TINY} -env toy_envs:Faulty-v0 {options} --jobs 2"
    printed = script(sweep, flags, status=1)
    assert "FAILED" in printed
    assert "the robot fell over" in printed
    assert "1 of 2 runs failed" in printed
    [good] = Path("runs/sweep").glob("*none*/checkpoint.npz")
    written = good.stat().st_mtime_ns
    # A smaller grid gives other names, yet the run is recognised.
    flags = f"""{TINY} -env toy_envs:Faulty-v0 --env_kwargs '{{"fault": "none"}}'"""
    assert "1 finished, 0 to do" in script(sweep, flags)
    assert good.stat().st_mtime_ns == written


@linux_only
@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGKILL])
@pytest.mark.slow
def test_an_interrupted_sweep_leaves_no_process_and_resumes_exactly(script, train, sign):
    flags = "-frames 3000 -eval_every 100 --checkpoint_every 100"
    folder = Path("runs/sweep/Reach-v0_sac_seed1")
    with start(f"{TINY} {flags} -seed 0 1 --jobs 2", "scripts/sweep.py") as process:
        read_until(process, "starting Reach-v0_sac_seed1")
        assert eventually((folder / "best.pt").exists, 60)
        jobs = children(process.pid)
        assert "Another process is writing" in script(sweep, TINY, status=2)
        process.send_signal(sign)
        finish(process, 130 if sign == signal.SIGINT else -sign)
    assert eventually(lambda: not any(map(alive, jobs)))
    assert checkpoint(folder)["loop"]["frames"] < 3000
    assert "resuming Reach-v0_sac_seed1" in script(sweep, f"{TINY} {flags} -seed 0 1")
    alone = train(f"{flags} -seed 1")
    assert (weights(folder), rows(folder)) == (weights(alone), rows(alone))


def test_a_folder_is_mirrored_by_its_changes():
    there, here, seen = Path("there"), Path("here"), {}
    there.mkdir()
    for name in ("config.json", "checkpoint.npz", "events.1.sackit", "events.2.sackit", ".lock"):
        (there / name).write_text("first")
    on_ray.write_files(here, on_ray.read_files(there, seen))
    (there / "events.1.sackit").write_text("cut")
    (there / "events.2.sackit").unlink()
    changes = on_ray.read_files(there, seen)
    assert changes == {"checkpoint.npz": None, "config.json": None, "events.1.sackit": b"cut"}
    on_ray.write_files(here, changes)
    mirrored = {path.name: path.read_text() for path in here.iterdir()}
    assert mirrored == {"checkpoint.npz": "first", "config.json": "first", "events.1.sackit": "cut"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-seed 0,1,2", "Put spaces between values"),
        ("-g 0.9 7", "-g must be a number from 0 up to 1"),
        ("--variants plain perr", "Did you mean --per?"),
        ("-env Pendulum-v1 Pendulom-v1", "Nearest: Pendulum-v1"),
        ("-a 0.1 --target_entropy None -1", "conflict"),
        ("--saved_model x --video y.gif", "cannot use --video"),
        ("-info ../out", "a name inside the runs folder"),
    ],
)
def test_a_bad_cell_is_refused_before_any_run_starts(script, flags, message):
    assert message in script(sweep, flags, status=2)
    assert os.listdir() == []
