import json
from pathlib import Path

import pytest
from support import task_env, weights

from agents.config import presets
from agents.config.flags import command_line, parse_mapping
from scripts import eject, report
from scripts.sweeping import grid

SHORT = "-env Pendulum-v1 --learning_starts 30 -frames 60"


def config(folder):
    return json.loads(Path(folder, "config.json").read_text())


def test_a_preset_is_only_flags_and_given_ones_win(sackit):
    recipe = presets.fast(3, 1)
    assert parse_mapping(recipe) == recipe
    sackit(f"--preset fast {SHORT} -n_step 1 -info preset")
    sackit(f"{' '.join(command_line(recipe))} {SHORT} -n_step 1 -info flags")
    assert weights("runs/preset") == weights("runs/flags")
    assert config("runs/preset")["n_step"] == 1 != recipe["n_step"]


@pytest.mark.parametrize("flags", ["", "-dist 0", "--quantiles 1", "-a 0.2", "-env CartPole-v1"])
def test_what_it_stores_never_conflicts_and_so_resumes(train, sackit, flags):
    assert "Done" in sackit(f"--resume {train(f'--preset fast {flags}')} -frames 70")


@pytest.mark.parametrize(
    ("discrete", "flags", "expected"),
    [
        (False, "", {"bins": 64, "unit_norm": True, "gamma": 0.99}),
        (False, "--batch_norm 0 -dist 1", {"bins": None, "unit_norm": False, "return_scale": True}),
        (False, "--reward_scale 1", {"bins": None, "return_scale": False}),
        (False, "--bins None", {"bins": None}),
        (True, "", {"critics": 1, "target_entropy": 0.24}),
        (True, "-a 0.1", {"initial_alpha": 1, "target_entropy": None}),
    ],
)
def test_images_have_a_recipe_that_yields_to_what_is_given(
    train, sackit, discrete, flags, expected
):
    folder = train(f"{task_env('Blob', discrete=discrete)} --preset fast {flags} -frames 0")
    assert config(folder).items() >= expected.items()
    assert "Done" in sackit(f"--resume {folder} -frames 1")


def test_a_run_keeps_the_recipe_that_it_began_with(sackit, monkeypatch):
    sackit(f"--preset fast {SHORT} -a 0.2 -info old")
    before = config("runs/old")
    monkeypatch.setattr(presets, "fast", lambda *_: {"layer_size": 5, "initial_alpha": 7})
    sackit("--resume old --preset fast -frames 70")
    sackit("--config runs/old -frames 70 -info again")
    assert config("runs/old") == before | {"frames": 70}
    assert weights("runs/again") == weights("runs/old")


def test_the_scripts_apply_it_and_call_it_by_its_name(sackit, script):
    script(eject, "out.py --preset fast")
    assert "class HeldNoise" in Path("out.py").read_text()
    runs = grid.place(grid.expand(["--variants", "plain", "preset=fast"]), Path("sweep"))
    assert [run.folder.name.split("_")[1] for run in runs] == ["sac", "fast"]
    assert "=" not in runs[1].folder.name
    sackit(f"{SHORT} -layer_size 8")
    sackit(f"{SHORT} --preset fast")
    assert "| SAC + 3-step, preset fast |" in script(report, "runs")


def test_it_swings_up_the_pendulum_soon_after_its_warm_up(sackit):
    sackit("--preset fast -frames 8000 -eval_every 2000 -eval_runs 10 --stop_at -250 -info quick")
    assert float(sackit("--saved_model runs/quick/best.pt").split()[-6]) > -250
