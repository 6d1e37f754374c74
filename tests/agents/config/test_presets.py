import json
from pathlib import Path

import pytest
from support import ROOT, between, task_env, weights

from agents.config import presets
from agents.config.flags import command_line, parse_mapping
from scripts import eject, report
from scripts.sweeping import grid

SHORT = "-env Pendulum-v1 --learning_starts 30 -frames 60"
BODY = between(actions="joints")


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
    ("flags", "expected"),
    [
        ("fast", {"bins": 48, "n_step": 1, "noise_hold": 1, "target_entropy": -3}),
        ("fast -per 1 -ere 1 -munchausen 1 -d2rl 1 -n_step 2", {"bins": 48, "n_step": 2}),
        ("fast", {"layer_size": 16, "critic_size": None}),
        ("fast --return_scale 0", {"bins": None, "unit_norm": True}),
        ("fast -dist 1", {"bins": None, "batch_norm": False, "truncate": 1}),
        ("fast --quantiles 4", {"distributional": True, "quantiles": 4}),
        ("strong", {"bins": 48, "n_step": 1, "updates": 1}),
        ("strong -env Pendulum-v1 --env_kwargs {}", {"bins": 48, "n_step": 3}),
        ("strong -env CartPole-v1 --env_kwargs {}", {"bins": None, "updates": 2}),
    ],
)
def test_the_recipe_follows_the_actions_and_the_critics_that_are_asked_for(
    train, sackit, flags, expected
):
    folder = train(f"{BODY} --tuned 0 --preset {flags} -eval_runs 0 -frames 25")
    assert config(folder).items() >= expected.items()
    assert "Done" in sackit(f"--resume {folder} -frames 26")


def test_a_config_of_version_1_gains_no_flags_from_a_newer_recipe(sackit):
    stored = config(ROOT / "tests/fixtures/format-1/plain") | {"preset": "fast"}
    Path("old.json").write_text(json.dumps(stored))
    sackit(f"--config old.json {BODY} -eval_runs 0 -frames 0 -info again")
    assert config("runs/again").items() >= {"batch_norm": False, "lr_decay": 1}.items()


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
    script(eject, f"strong.py {BODY} --preset strong")
    assert "class JointBatches" in Path("strong.py").read_text()
    runs = grid.place(grid.expand(["--variants", "plain", "preset=fast"]), Path("sweep"))
    assert [run.folder.name.split("_")[1] for run in runs] == ["sac", "fast"]
    assert "=" not in runs[1].folder.name
    sackit(f"{SHORT} -layer_size 8")
    sackit(f"{SHORT} --preset fast")
    assert "| SAC + 3-step, preset fast |" in script(report, "runs")


@pytest.mark.slow
def test_it_swings_up_the_pendulum_soon_after_its_warm_up(sackit):
    sackit("--preset fast -frames 8000 -eval_every 2000 -eval_runs 10 --stop_at -250 -info quick")
    assert float(sackit("--saved_model runs/quick/best.pt").split()[-6]) > -250
