import gc
import itertools
import json
import os
import pty
import random
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import (
    ENVIRONMENT,
    EVERYTHING,
    ROOT,
    TINY,
    between,
    checkpoint,
    curves,
    finish,
    rows,
    slow,
    start,
    weights,
)

import run
from agents.config.settings import Settings
from agents.train import supervisor

ALL_64 = list(itertools.product(*[(0, 1)] * 5, (1, 3)))


@pytest.mark.parametrize("env", ["Reach", "Pick"])
def test_combinations_of_add_ons_train_to_different_weights(train, env):
    seen = set()
    for *switches, n_step in ALL_64:
        flags = "-per {} -ere {} -munchausen {} -d2rl {} -dist {}".format(*switches)
        folder = train(f"-env toy_envs:{env}-v0 {flags} -n_step {n_step} --ere_min 5 --ere_cycle 9")
        assert rows(folder)[-1]["updates"] == 40
        seen.add(checkpoint(folder)["learner"]["actor.head.weight"].tobytes())
    assert len(seen) == 64


@pytest.mark.parametrize("flags", ["", "-ere --ere_min 5 -munchausen -n_step 3", "-dist"])
@pytest.mark.parametrize("env", ["Reach", "Pick"])
def test_lap_gives_no_row_a_priority_below_one_on_either_path(train, env, flags):
    def priorities(tuned):
        folder = train(f"-env toy_envs:{env}-v0 -lap {flags} --tuned {tuned}")
        return checkpoint(folder)["loop"]["trainer"]["replay"]["priorities"]

    found = priorities(1)
    assert 1 <= found.min() < found.max()
    assert found == pytest.approx(priorities(0), rel=1e-3)


@pytest.mark.parametrize(
    ("flags", "span"),
    [
        ({}, 10**6),
        ({"frames": 10**7}, 10**6),
        ({"frames": 8000}, 80_000),
        ({"replay_memory": 500}, 500),
        ({"ere_span": 0}, 0),
        ({"ere_span": 7}, 7),
    ],
)
def test_the_window_of_ere_shrinks_from_the_capacity(flags, span):
    task = SimpleNamespace(observation_size=1, action_size=1)
    assert run.build_replay(Settings(ere=True, **flags), task).span == span


def test_one_seed_gives_one_result_wherever_envs_run_and_however_often_it_evaluates(train):
    flags = f"{EVERYTHING} -w 3 -frames 300"
    expected = weights(train(f"{flags} --vector sync"))
    assert weights(train(f"{flags} --vector process")) == expected
    assert weights(train(f"{flags} -eval_every 7 --log_every 5 --checkpoint_every 50")) == expected
    finish(start(f"{TINY} {flags} -info elsewhere"))
    assert weights("runs/elsewhere") == expected
    assert weights(train(f"{flags} -seed 1")) != expected


def test_the_number_of_threads_changes_no_bit(train):
    flags = "-layer_size 192 -bs 200 -dist -per -frames 45 --threads"
    assert (
        weights(train(f"{flags} 1")) == weights(train(f"{flags} 2")) == weights(train(f"{flags} 5"))
    )


def test_a_run_leaves_global_state_alone(train):
    def state():
        streams = (
            random.getstate(),
            np.random.get_state()[1].tolist(),
            torch.get_rng_state().tolist(),
        )
        return streams, torch.get_num_threads()

    before = state()
    train(EVERYTHING)
    assert state() == before


@pytest.mark.slow
def test_nothing_accumulates_once_replay_has_wrapped(train, monkeypatch):
    sizes, evaluate = [], supervisor.Supervisor.evaluate

    def measured(self):
        gc.collect()
        sizes.append(sys.getallocatedblocks())
        evaluate(self)

    monkeypatch.setattr(supervisor.Supervisor, "evaluate", measured)
    train(f"{EVERYTHING} -repm 200 -frames 4000 -eval_every 2000")
    assert sizes[2] - sizes[1] < 100  # one object per episode would be 200


@pytest.mark.parametrize(("rate", "updates"), [(1, 127), (3, 381), (0.1, 12)])
def test_periodic_work_is_counted_exactly_with_three_envs(train, monkeypatch, rate, updates):
    saved, save = [], supervisor.save_checkpoint

    def spy(path, state):
        saved.append(state["loop"]["frames"])
        save(path, state)

    monkeypatch.setattr(supervisor, "save_checkpoint", spy)
    folder = train(f"-w 3 -frames 400 -eval_every 100 --checkpoint_every 170 --updates {rate}")
    assert [row["frame"] for row in rows(folder)] == [0, 102, 201, 300, 402]
    assert rows(folder)[-1]["updates"] == updates  # (402 - 21) / 3 steps
    assert saved == [0, 171, 342, 402]


def test_a_delayed_actor_and_its_temperature_step_less_often_than_the_critics(train):
    state = checkpoint(train("--actor_every 3 --initial_alpha 0.05"))["learner"]
    names = ("critic.head.weight", "actor.head.weight", "temperature")
    assert [state[f"{name}.step"] for name in names] == [40, 14, 14]
    assert np.exp(state["temperature"]) == pytest.approx(0.05, rel=0.01)


def test_the_run_folder_holds_what_the_docs_say(train):
    folder = train("""-frames 200 -eval_every 100 --env_kwargs '{"length": 10}' -a 0.3""")
    names = {path.name.split(".")[0] for path in folder.glob("[!.]*")}
    assert names == {"events", "config", "progress", "policy", "best", "checkpoint", "source"}
    header = (folder / "progress.csv").read_text().splitlines()[0]
    assert header.startswith("frame,updates,wall_s,eval_return,eval_std")
    config = json.loads((folder / "config.json").read_text())
    assert (config["format_version"], config["alpha"], config["gamma"]) == (6, 0.3, 0.99)
    assert config["versions"]["torch"].partition("+")[0] == torch.__version__.partition("+")[0]
    assert torch.load(folder / "policy.pt", weights_only=True)["frame"] == 200
    logged = curves(folder)
    assert logged["Reward"] == [(r["frame"], pytest.approx(r["eval_return"])) for r in rows(folder)]
    assert [frame for frame, _ in logged["Average100"]] == list(range(10, 201, 10))
    assert logged["policy/temperature"] == [(200, pytest.approx(0.3))]
    assert {"loss/critic", "loss/actor", "policy/entropy", "policy/Q"} < logged.keys()


def test_an_existing_run_is_never_overwritten(train, sackit):
    first = train("-info mine")
    before = {path: path.read_bytes() for path in first.iterdir()}
    printed = sackit(f"{TINY} -info mine -seed 1")
    assert "runs/mine exists" in printed
    assert "Writing to runs/mine_2" in printed
    assert {path: path.read_bytes() for path in first.iterdir()} == before


def test_notices_and_the_banner(sackit):
    printed = sackit("-env Pendulum-v0 -frames 8 -w 4")
    assert "Using Pendulum-v1, today's id for Pendulum-v0.\n" in printed
    assert "batch 1024, 0.25 updates per frame" in printed
    assert "it will not learn" in printed
    assert "\r" not in printed
    assert "batch 256," in sackit("-frames 0 -w 4 --scale_batch 0")


def test_a_terminal_gets_a_bar_with_speed_time_left_and_return():
    ours, theirs = pty.openpty()
    pty.tty.tcsetwinsize(theirs, (24, 100))
    command = [sys.executable, ROOT / "run.py", *TINY.split(), "-frames", "1500"]
    process = subprocess.Popen(command, stdout=theirs, env=ENVIRONMENT)
    os.close(theirs)
    shown = b""
    with pytest.raises(OSError):  # how a terminal says that its other end has closed
        while True:
            shown += os.read(ours, 4096)
    assert process.wait() == 0
    assert any(
        b"%|" in bar and b"frames/s" in bar and b"left, return" in bar for bar in shown.split(b"\r")
    )


@pytest.mark.parametrize(
    ("observations", "actions"),
    [
        ("float64", "float64"), ("integer", "integer"), ("bytes", "bytes"), ("scalar", "scalar"),
        ("discrete", "discrete"), ("nested", "nested"), ("multi", "plain"), ("binary", "plain"),
    ],
)  # fmt: skip
def test_other_spaces_train_and_every_action_lies_in_the_space(train, observations, actions):
    folder = train(f"{between(observations, actions)} --eval_max_steps 12 -lr_a 0.1")
    assert (rows(folder)[-1]["updates"], rows(folder)[-1]["eval_return"]) == (40, 12)


def test_nested_spaces_give_the_same_weights_in_a_subprocess(train):
    flags = f"{between('nested', 'nested')} --eval_max_steps 9"
    assert weights(train(f"{flags} --vector process")) == weights(train(f"{flags} --vector sync"))


def test_an_env_that_never_ends_cannot_hang_evaluation(sackit):
    printed = sackit(f"{TINY} -env toy_envs:Spaces-v0 -frames 0")
    assert "cut at 10000 steps" in printed
    assert "return 10000.00" in printed


def test_the_temperature_does_not_depend_on_the_scale_of_actions(train):
    def temperature(scale):
        folder = train(f"""-frames 400 -lr_a 0.01 --env_kwargs '{{"scale": {scale}}}'""")
        return float(np.exp(checkpoint(folder)["learner"]["temperature"]))

    assert [temperature(0.01), temperature(100)] == pytest.approx([temperature(1)] * 2, rel=0.01)
    assert temperature(1) < 0.5


QUICK = "-layer_size 32 -bs 64 -lr_a 5e-3 -lr_c 5e-3 -g 0.5 -eval_runs 20 --learning_starts 200"


@pytest.mark.parametrize("flags", ["", EVERYTHING.replace("-n_step 3", "-n_step 2")])
@pytest.mark.parametrize(("env", "good"), [("Reach", -0.8), slow("Nested", -0.8), ("Pick", 8.5)])
def test_it_learns(train, env, good, flags):
    """In ten steps, doing nothing scores about -6, -9 and 3.3 on these envs."""
    options = """--env_kwargs '{"length": 10}' -repm 5000 -frames 2500"""
    table = rows(train(f"-env toy_envs:{env}-v0 {options} {QUICK} {flags} --ere_min 500"))
    assert table[0]["eval_return"] < good - 3 < good < table[-1]["eval_return"]


def test_it_swings_up_the_pendulum(train):
    flags = "-layer_size 64 -bs 128 -lr_a 3e-3 -lr_c 3e-3 -t 0.05 -eval_runs 10 -eval_every 1000"
    table = rows(train(f"-env Pendulum-v1 -per 1 -ere 1 -repm 1e4 -frames 6000 {flags}"))
    assert max(row["eval_return"] for row in table) > -250


@pytest.mark.parametrize(("d2rl", "inputs"), [(0, [8, 9, 6]), (1, [8, 17, 14])])
def test_a_width_per_layer_and_any_number_of_critics(train, sackit, d2rl, inputs):
    folder = train(f"-layer_size 9,6,4 --critics 5 -dist -d2rl {d2rl}")
    state = checkpoint(folder)["learner"]
    shapes = [state[f"critic.trunk.layers.{i}.weight"].shape for i in range(3)]
    assert shapes == [(5, *pair) for pair in zip(inputs, (9, 6, 4), strict=True)]
    assert state["actor.head.weight"].shape == (4, 6)
    assert "Done" in sackit(f"--resume {folder} -frames 70 -layer_size 9,6,4")
    assert "return" in sackit(f"--saved_model {folder}")


@pytest.mark.parametrize("tuned", [0, 1])
def test_decayed_rates_move_the_temperature_by_their_sum(train, tuned):
    """Its gradient is all but constant here, so each of Adam's steps is as long as the rate."""
    state = checkpoint(train(f"--lr_decay 0.25 --target_entropy -1e6 --tuned {tuned}"))["learner"]
    rates = [3e-4 * (1 - 0.75 * frame / 60) for frame in range(20, 60)]
    assert state["temperature"] == pytest.approx(-sum(rates), rel=1e-3)


@pytest.mark.slow
def test_an_ascii_locale_takes_a_name_with_an_accent():
    ascii_only = ENVIRONMENT | {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    Path("flags.json").write_text('{"info": "Zoë"}', encoding="utf-8")
    assert "+/-" in finish(start(f"{TINY} --config flags.json", env=ascii_only))
    assert "Done" in finish(start("--resume Zoë -info Zoë -frames 70", env=ascii_only))
    assert "Done" in finish(start("--resume runs/Zoë -frames 80"))
