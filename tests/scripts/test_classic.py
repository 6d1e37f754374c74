import json
from pathlib import Path

import pytest
from support import TINY, checkpoint, finish, rows, slow, start, weights

from agents.config.flags import parse_command_line
from scripts import classic

SMALL = "-env toy_envs:Reach-v0 --env_kwargs '{\"length\": 10}' --learning_starts 20 -info classic"


@pytest.mark.parametrize(
    ("name", "flags", "expected"),
    [
        ("SAC", "-ep 4 -bs 7", {"batch_size": 7, "per": False, "lr_a": 5e-4, "tau": 0.01}),
        slow(
            "SAC_PER", "-ep 4 -bs 99 -bsize 7", {"replay_memory": 99, "batch_size": 7, "per": True}
        ),
        slow(
            "SAC_ERE_PER",
            "-frames 40 -ls 8 -wd 0.1 -lr 0.01 -device cpu",
            {"ere": True, "per": True, "layer_size": 8, "weight_decay": 0.1, "lr_c": 0.01},
        ),
    ],
)
def test_each_script_has_its_own_flags_and_defaults(name, flags, expected):
    printed = finish(start(f"{SMALL} {flags} --print_every 2", f"scripts/{name}.py"))
    assert json.loads(Path("runs/classic/config.json").read_text()).items() >= expected.items()
    assert rows("runs/classic")[-1]["frame"] == 40
    episodes = [line.split()[1] for line in printed.splitlines() if line.startswith("episode")]
    assert episodes == ["2", "4"]


def test_a_preset_yields_to_a_length_that_is_given_and_to_a_stored_run():
    def translated(line, **preset):
        return parse_command_line(classic.translate(line.split(), preset, classic.NAMES))

    assert translated("", episodes=100)["episodes"] == 100
    assert "episodes" not in translated("-frames 5", episodes=100)
    assert "frames" not in translated("-ep 5", frames=100)
    assert translated("--resume old", episodes=100) == {"resume": "old"}


def test_a_run_by_episodes_ends_with_the_last(train, sackit):
    flags = "-per 1 -ep 9 -frames 1e6"
    folder = train(flags)
    state = checkpoint(folder)
    assert state["ledger"]["episodes"] == 9
    assert len(state["loop"]["rollout"]["collector"]["histories"][0]) == 0
    assert weights(train(f"{flags} -eval_every 7 --log_every 3")) == weights(folder)
    assert "give a larger -ep" in sackit(f"--resume {folder}")
    sackit(f"--resume {folder} -ep 12")
    assert checkpoint(folder)["ledger"]["episodes"] == 12


def test_frames_that_are_given_still_limit_a_run_by_episodes(sackit):
    sackit(f"{TINY} -ep 1000 -info short")
    assert rows("runs/short")[-1]["frame"] == 60
