"""Inside other people's programs, and with their files."""

import io
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import h5py
import numpy as np
import pytest
import torch
from support import TINY, checkpoint, rows, weights
from torch import nn

import run
from agents import api
from agents.config.capacity import check_capacity
from agents.config.files import read_config
from agents.errors import RunError, UserError
from agents.records import atomic
from agents.train import checks, isolation
from scripts.reporting import evaluations

SMALL = {"env": "toy_envs:Reach-v0", "layer_size": 16, "bs": 7, "learning_starts": 20, "frames": 60}


class Bare:
    write, flush = len, bool


class Broken(io.StringIO):
    def write(self, text):
        raise BrokenPipeError


@pytest.mark.parametrize("stream", [None, Bare(), Broken()])
def test_no_failure_to_print_ends_a_run(monkeypatch, stream):
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", stream)
    folder = run.train(**SMALL | {"env": "toy_envs:Unseeded-v0"})
    assert checkpoint(folder)["loop"]["frames"] == 60


def test_a_log_that_cannot_be_written_catches_up(monkeypatch, sackit):
    move, tries = atomic.move, []

    def held_open(source, target):
        if target.name == "progress.csv" and (tries.append(1) or len(tries) in (2, 3)):
            raise PermissionError(13, "Access is denied")
        move(source, target)

    monkeypatch.setattr(atomic, "move", held_open)
    assert sackit(f"{TINY} -eval_every 20 -info it").count("goes on without a log") == 1
    assert [row["frame"] for row in rows("runs/it")] == [0, 20, 40, 60]


def test_a_failing_env_spares_the_processes_of_the_callback():
    mine = []

    class Fails(gym.Wrapper):
        def step(self, action):
            assert not mine
            return self.env.step(action)

    def start(row):
        mine.append(subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE))

    with pytest.raises(RunError):
        run.train(**SMALL | {"env": lambda: Fails(gym.make("Pendulum-v1"))}, callback=start)
    mine[0].communicate(b"\n")
    assert mine[0].returncode == 0


def test_a_parts_schedule_goes_on_after_resuming(monkeypatch):
    class Scheduled(nn.Linear):
        def __init__(self):
            super().__init__(1, 1)
            self.optimizer = torch.optim.Adam(self.parameters(), lr=1.0)
            self.schedule = torch.optim.lr_scheduler.StepLR(self.optimizer, 3, 0.5)

        def forward(self, batch):
            self.optimizer.step()
            self.schedule.step()
            return batch

    made = []
    monkeypatch.setattr(run, "build_preparations", lambda *_: made.append(Scheduled()) or made[-1:])
    run.train(resume=run.train(**SMALL | {"frames": 40}, tuned=0), frames=60)
    assert made[-1].optimizer.param_groups[0]["lr"] == 0.5 ** (40 // 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [("frames: 100.000", "100.000"), ("env_kwargs: {wind: [no]}", "Write true, false or 'no'")],
)
def test_what_is_ambiguous_in_yaml_is_named(text, message):
    Path("flags.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_config(Path("flags.yaml"))


def test_the_same_words_are_read_where_they_are_clear():
    Path("flags.yaml").write_text("per: no\ngamma: 0.900\nenv_kwargs: {a: 'no', on: 1.500}")
    expected = {"per": False, "gamma": 0.9, "env_kwargs": {"a": "no", "on": 1.5}}
    assert read_config(Path("flags.yaml")) == expected


def test_keys_that_json_would_change_are_refused():
    with pytest.raises(UserError, match="would turn the key 0 into text"):
        run.train(env_kwargs={"bonus": {0: 1.0}})


def test_the_memory_check_counts_a_critics_outputs():
    with pytest.raises(UserError, match="One update needs"):
        check_capacity(api.Settings(bins=1000, return_scale=True), 4, 1, 0, choices=10**6)


SEEN = np.arange(6.0)[:, None]
STEPS = {"actions": np.zeros((6, 1)), "rewards": np.arange(6.0)}
ENDS = {"terminals": np.arange(6) == 1, "timeouts": np.arange(6) == 4}
TASK = api.Task.of("toy", gym.spaces.Box(-9, 9, (1,)), gym.spaces.Box(-1, 1, (1,)))


def steps_in(name):
    return [(o[0], n[0], *ends) for o, _, _, n, *ends in api.Demonstrations(name, TASK)]


@pytest.mark.parametrize("name", ["d4rl.npz", "d4rl.hdf5", "dones.npz"])
def test_demonstrations_without_next_observations(name):
    np.savez("d4rl.npz", observations=SEEN, infos=[{}] * 6, **STEPS, **ENDS)
    dones = ENDS["terminals"] | ENDS["timeouts"]
    np.savez("dones.npz", obs=SEEN, dones=dones, timeouts=ENDS["timeouts"], **STEPS)
    with h5py.File("d4rl.hdf5", "w") as file:
        file.update(observations=SEEN, **STEPS, **ENDS)
    assert steps_in(name) == [
        (0, 1, False, False), (1, 1, True, True), (2, 3, False, False), (3, 4, False, True)
    ]  # fmt: skip


def test_demonstrations_with_episode_starts():
    np.savez("starts.npz", obs=SEEN, episode_starts=np.arange(6) % 3 == 0, **STEPS)
    assert [step[:2] for step in steps_in("starts.npz")] == [(0, 1), (1, 2), (3, 4), (4, 5)]


def test_a_buffer_that_was_never_filled_is_refused():
    arrays = {"obs": SEEN, "next_obs": SEEN + 1, "dones": ENDS["terminals"], **STEPS}
    np.savez("it.npz", **{k: np.concatenate([a, *[a * 0] * 30]) for k, a in arrays.items()})
    with pytest.raises(UserError, match="last 180 steps are all zeros"):
        steps_in("it.npz")


def test_a_table_beside_the_runs_makes_no_variant_of_a_space_or_a_total():
    table = "env,variant,frame,return\nA,my sac,0,1\nA,my\xa0sac,5,2\n"
    Path("it.csv").write_text(table, "utf-8")
    assert [variant.label for variant in evaluations.read(Path("it.csv"))] == ["my sac"]
    Path("it.csv").write_text(table + "A,Total,5,3\n", "utf-8")
    with pytest.raises(UserError, match="row for 'Total'"):
        evaluations.read(Path("it.csv"))


def test_runs_in_threads_get_the_weights_that_they_get_alone(monkeypatch):
    actor = run.build_actor
    monkeypatch.setattr(run, "build_actor", lambda *a: nn.Sequential(nn.Dropout(0.1), actor(*a)))
    together = threading.Barrier(2)

    def train(seed, callback=None):
        more = {"frames": 200, "log_every": 5, "eval_every": 100, "threads": 1}
        return weights(run.train(**SMALL | more, seed=seed, callback=callback))

    with ThreadPoolExecutor(2) as pool:
        both = pool.map(train, (0, 1), [lambda _: together.wait(60) < 0] * 2)
        assert list(both) == [train(0), train(1)]


def test_tuples_reach_the_env_also_from_the_runs_files():
    got = []

    def make(**options):
        got.append(options)
        return gym.make("toy_envs:Reach-v0")

    options = {"size": (8, 4), "nested": [{"at": (1, [2])}]}
    folder = run.train(**SMALL | {"env": make}, env_kwargs=options)
    run.train(env=make, resume=folder, frames=70)
    run.evaluate(folder, make)
    assert got == [options] * 5


def test_the_memory_check_counts_convolutions(sackit, monkeypatch):
    monkeypatch.setattr(checks, "usable_memory", lambda: 1e8)
    huge = f"{TINY} -env task_envs:Blob-v0 --encoder drq -bs 2000"
    assert "One update of the encoder needs" in sackit(huge, status=2)


def test_a_supervisor_outside_of_run_train_takes_no_turns():
    with isolation.in_turn(draws=False):
        assert ThreadPoolExecutor(1).submit(run.train, **SMALL).result(60).exists()
