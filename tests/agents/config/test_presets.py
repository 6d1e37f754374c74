import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.spaces import Box
from support import ROOT, between, checkpoint, task_env, weights

import run
from agents.config import presets
from agents.config.flags import command_line, parse_mapping
from agents.config.settings import Settings
from agents.envs.task import Task
from agents.tuned.tape import Tape
from scripts import eject, report
from scripts.sweeping import grid

SHORT = "-env Pendulum-v1 --learning_starts 30 -frames 60"
BODY = between(actions="joints")


def task(observations, actions):
    return Task.of("", Box(-1, 1, (observations,)), Box(-1, 1, (actions,)))


def config(folder):
    return json.loads(Path(folder, "config.json").read_text())


def test_a_preset_is_only_flags_and_given_ones_win(sackit):
    recipe = presets.recipe_for(Settings(preset="fast"), task(3, 1)) | {"gamma": 0.975}
    assert parse_mapping(recipe) == recipe
    sackit(f"--preset fast {SHORT} --actor_every 3 -info preset")
    sackit(f"{' '.join(command_line(recipe))} {SHORT} --actor_every 3 -info flags")
    assert weights("runs/preset") == weights("runs/flags")
    assert config("runs/preset")["actor_every"] == 3 != recipe["actor_every"]


@pytest.mark.parametrize("flags", ["", "-dist 0", "--quantiles 1", "-a 0.2", "-env CartPole-v1"])
def test_what_it_stores_never_conflicts_and_so_resumes(train, sackit, flags):
    assert "Done" in sackit(f"--resume {train(f'--preset fast {flags}')} -frames 70")


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("fast", {"n_step": 1, "pessimism": "auto", "predict": 1, "target_entropy": -3}),
        ("fast -per 1 -ere 1 -munchausen 1 -d2rl 1 -n_step 2", {"bins": 128, "n_step": 2}),
        ("fast", {"layer_size": 16, "critic_size": None}),
        ("fast --return_scale 0", {"bins": None, "pessimism": 1, "rms_norm": True}),
        ("fast -dist 1", {"bins": None, "pessimism": 1, "predict": 1}),
        ("fast --batch_norm --noise_hold 5", {"rms_norm": False, "predict": 0, "warmup_hold": 1}),
        ("fast --bins 32 --pessimism 0.5", {"bins": 32, "pessimism": 0.5, "return_scale": "auto"}),
        ("strong", {"bins": 128, "n_step": 1, "updates": 2, "actor_every": 1}),
        ("fast -env Pendulum-v1 --env_kwargs {}", {"max_alpha": 0.01, "gamma": 0.975}),
        ("fast -env Pendulum-v1 --env_kwargs max_episode_steps=50", {"n_step": 1, "gamma": 0.95}),
        (
            "fast -env CartPole-v1 --env_kwargs {}",
            {"predict": 0, "pessimism": 0, "target_entropy": 0.24},
        ),
    ],
)
def test_the_recipe_follows_the_actions_and_the_critics_that_are_asked_for(
    train, sackit, flags, expected
):
    folder = train(f"{BODY} --tuned 0 --preset {flags} -eval_runs 0 -frames 25")
    assert config(folder).items() >= expected.items()
    assert "Done" in sackit(f"--resume {folder} -frames 26")


@pytest.mark.parametrize("flags", ["--return_scale 0 --bins 32", "-dist --pessimism 0.5"])
def test_a_flag_is_refused_if_the_preset_cannot_give_what_it_needs(sackit, flags):
    assert "has no effect without" in sackit(f"--preset fast {flags}", status=2)
    assert not Path("runs").exists()


@pytest.mark.parametrize("sizes", [(3, 1), (8, 2), (348, 17)])
def test_strong_differs_from_fast_only_in_compute(sizes):
    fast, strong = (
        presets.recipe_for(Settings(preset=name), task(*sizes)) for name in ("fast", "strong")
    )
    assert {k for k in strong if strong[k] != fast.get(k)} <= {
        "updates",
        "actor_every",
        "layer_size",
        "batch_size",
    }


@pytest.mark.parametrize(
    ("envs", "expected"),
    [
        (16, {"n_step": 1, "gamma": 0.99, "lr_c": 1e-3, "predict": 1, "target_entropy": -3}),
        (128, {"n_step": 3, "gamma": 0.98, "lr_c": 5e-4, "predict": 0, "target_entropy": 0}),
    ],
)
def test_the_recipe_follows_the_number_of_envs(envs, expected):
    settings = presets.with_preset(Settings(preset="fast", worker=envs), task(17, 6))
    assert settings.flags().items() >= expected.items()
    assert (settings.updates, settings.batch) == (4, 128 if envs == 16 else 256)


@pytest.mark.parametrize(
    ("actions", "flags", "fixed", "expected"),
    [
        (9, {}, (), {"batch_norm": False, "rms_norm": True, "critic_size": [192] * 3}),
        (12, {}, (), {"batch_norm": True, "predict": 0, "critic_size": [128] * 3, "lr_c": 1e-3}),
        (38, {}, (), {"unit_norm": True, "rms_norm": False, "bins": 128, "max_alpha": 1e-3}),
        (38, {"predict": 2.0}, (), {"batch_norm": False, "rms_norm": True}),
        (38, {"given": "batch_norm"}, (), {"batch_norm": False, "rms_norm": True}),
        (38, {}, ("batch_norm",), {"batch_norm": False, "rms_norm": True}),
        (38, {"recurrent": 16}, (), {"batch_norm": False, "rms_norm": True}),
        (12, {"worker": 128}, (), {"batch_norm": True, "lr_c": 1e-3, "target_entropy": 0}),
    ],
)
def test_many_actions_get_batch_norm_where_it_can_be_had(actions, flags, fixed, expected):
    settings = presets.with_preset(Settings(preset="fast", **flags), task(60, actions), fixed)
    assert settings.flags().items() >= expected.items()


def test_a_config_of_version_1_gains_no_flags_from_a_newer_recipe(sackit):
    stored = config(ROOT / "tests/fixtures/format-1/plain") | {"preset": "fast"}
    Path("old.json").write_text(json.dumps(stored))
    sackit("--config old.json -eval_runs 0 -frames 0 -info again")
    assert (config("runs/again")["rms_norm"], config("runs/again")["lr_decay"]) == (False, 1)


@pytest.mark.parametrize(
    ("discrete", "flags", "expected"),
    [
        (False, "", {"bins": 128, "rms_norm": True, "predict": 0, "gamma": 0.99}),
        (False, "--rms_norm 0 -dist 1", {"bins": None, "rms_norm": False, "return_scale": True}),
        (False, "--reward_scale 1", {"bins": None, "return_scale": False}),
        (False, "--bins None", {"bins": None}),
        (True, "", {"bins": 64, "target_entropy": 0.24}),
        (True, "-a 0.1", {"initial_alpha": 1, "target_entropy": None}),
    ],
)
def test_on_images_too_the_recipe_yields_to_what_is_given(train, sackit, discrete, flags, expected):
    folder = train(f"{task_env('Blob', discrete=discrete)} --preset fast {flags} -frames 0")
    assert config(folder).items() >= expected.items()
    assert "Done" in sackit(f"--resume {folder} -frames 1")


def test_a_run_keeps_the_recipe_that_it_began_with(sackit, monkeypatch):
    sackit(f"--preset fast {SHORT} -a 0.2 --lr_decay 1 -info old")
    before = config("runs/old")
    monkeypatch.setattr(presets, "recipe_for", lambda *_: {"layer_size": 5, "initial_alpha": 7})
    sackit("--resume old --preset fast -frames 70")
    sackit("--config runs/old -frames 70 -info again")
    assert config("runs/old") == before | {"frames": 70}
    assert weights("runs/again") == weights("runs/old")


def test_the_scripts_apply_it_and_call_it_by_its_name(sackit, script):
    script(eject, "out.py --preset fast")
    assert "class HeldNoise" in Path("out.py").read_text()
    script(eject, f"strong.py {BODY} --preset strong")
    assert "class Predicting" in Path("strong.py").read_text()
    runs = grid.place(grid.expand(["--variants", "plain", "preset=fast"]), Path("sweep"))
    assert [run.folder.name.split("_")[1] for run in runs] == ["sac", "fast"]
    assert "=" not in runs[1].folder.name
    sackit(f"{SHORT} -layer_size 8")
    sackit(f"{SHORT} --preset fast")
    assert "| SAC, preset fast |" in script(report, "runs")


@pytest.mark.slow
def test_it_swings_up_the_pendulum_soon_after_its_warm_up(sackit):
    sackit("--preset fast -frames 8000 -eval_every 2000 -eval_runs 10 --stop_at -250 -info quick")
    assert float(sackit("--saved_model runs/quick/best.pt").split()[-6]) > -250


@pytest.mark.parametrize(("observations", "bins"), [(2, 64), (8, 160), (12, 64)])
def test_narrow_critics_have_as_many_bins_as_units(observations, bins):
    assert presets.recipe_for(Settings(preset="fast"), task(observations, 2))["bins"] == bins


def test_its_statistics_never_make_the_update_be_recorded_again(monkeypatch):
    """An `Agent` looks for changes at every step. Episodes terminate, and the rates decay."""
    recordings = []
    compile_anew = Tape.compile
    monkeypatch.setattr(Tape, "compile", lambda *args: recordings.append(1) or compile_anew(*args))
    box, rng = gym.spaces.Box(-1, 1, (1,)), np.random.default_rng(0)
    with run.Agent(box, box, preset="fast", frames=150, learning_starts=10, layer_size=8) as agent:
        for step in range(150):
            seen = rng.uniform(-1, 1, 1)
            agent.observe(seen, agent.act(seen), seen[0], -seen, step % 20 == 19, False)
    assert len(recordings) == 3  # acting, and the updates with and without the actor


@pytest.mark.parametrize(
    ("env", "is_fresh"),
    [("Pendulum-v1", True), ("Pendulum-v1 -dist 1", False), ("CartPole-v1", False)],
)
def test_fine_tuning_starts_a_capped_temperature_afresh(train, env, is_fresh):
    source = train(f"-env {env} --preset fast")
    tuned = run.train(init_from=source, frames=0, eval_runs=0)
    before, after = (np.exp(checkpoint(one)["learner"]["temperature"]) for one in (source, tuned))
    assert before != pytest.approx(0.01)
    assert after == pytest.approx(0.01 if is_fresh else before)


@pytest.mark.parametrize("flag", ["--predict 2", "--batch_norm 0"])
def test_a_repeated_run_that_loses_batch_norm_gets_the_usual_critics(sackit, monkeypatch, flag):
    monkeypatch.setattr(presets, "MANY_ACTIONS", 1)
    sackit(f"--preset fast {SHORT} -frames 0 -info first")
    sackit(f"--config runs/first {flag} -info second")
    first, second = config("runs/first"), config("runs/second")
    assert (first["batch_norm"], second["batch_norm"], second["rms_norm"]) == (True, False, True)
