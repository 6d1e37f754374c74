"""What a researcher does: the manual's ideas and recipes, and comparisons that must be fair."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from support import ROOT, TINY, checkpoint, replay_rows, rows, weights

import run
from agents import api
from scripts import report, sweep

SMALL = {"env": "toy_envs:Reach-v0", "layer_size": 16, "bs": 7, "learning_starts": 20, "frames": 60}


def examples(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def module(monkeypatch):
    """Writes a user's file, which no other test will find imported."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    names = set()

    def write(path, text):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text(text)
        names.add(Path(path).stem)
        sys.modules.pop(Path(path).stem, None)

    for name, text in zip(
        ["smooth", "curious", "limit", "adamw", "resets"], examples("ideas.md")[1:], strict=True
    ):
        write(f"{name}.py", text)
    yield write
    for name in names:
        sys.modules.pop(name, None)


def through(builder):
    return f"from sackit import run\ndef {builder}(*args): return run.{builder}(*args)\n"


def last_row(**options):
    seen = []
    folder = run.train(**SMALL | options, callback=seen.append)
    return folder, seen[-1]


def test_two_ideas_run_together_compiled_and_log_their_numbers():
    _, row = last_row(parts="smooth,curious", frames=400)
    assert row["own/novelty"] > 0
    assert row["own/roughness"] > 0


def test_the_smoothness_term_smooths(module):
    module("watched.py", Path("smooth.py").read_text().replace("0.5 *", "0 *"))
    module("smoother.py", Path("smooth.py").read_text().replace("0.5 *", "50 *"))
    plain, smooth = (last_row(parts=name, frames=600)[1] for name in ("watched", "smoother"))
    assert smooth["own/roughness"] < plain["own/roughness"] / 4


def test_a_critic_term_is_added_to_the_loss(module):
    module("term.py", "class T:\n  def critic_loss(self, sac, batch, q): return 0 * q + 7\n"
           "def build_losses(settings, task): return [T()]")  # fmt: skip
    plain, raised = (last_row(frames=200, **o)[1]["loss/critic"] for o in ({}, {"parts": "term"}))
    assert raised == pytest.approx(plain + 7, abs=1e-3)


class Throttle(gym.Env):
    """It pays for speed, which costs its square."""

    observation_space, action_space = gym.spaces.Box(-1, 1, (1,)), gym.spaces.Box(-1, 1, (1,))

    def reset(self, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), action[0], True, False, {"cost": action[0] ** 2}


@pytest.mark.parametrize("limit", [0.25, 0.5])
def test_the_cost_limit_holds(limit):
    options = {"parts": "limit", "batch_info": "cost", "parts_kwargs": {"limit": limit}}
    rates = {"lr_a": 3e-3, "lr_c": 3e-3, "alpha": 0.02, "bs": 64, "learning_starts": 200}
    folder, row = last_row(env=Throttle, frames=4000, vector="sync", **options, **rates)
    _, actions, costs, *_ = replay_rows(folder)[-1000:].T
    assert costs == pytest.approx(actions**2, abs=1e-6)
    assert costs.mean() == pytest.approx(limit, abs=0.04)
    assert row["own/multiplier"] > 0


def test_info_columns_go_with_the_add_ons_and_resume(train, sackit):
    flags = "-env toy_envs:Clock-v0 --batch_info t -n_step 3 -per 1 -w 2"
    whole, broken = train(flags), train(f"{flags} -frames 40")
    sackit(f"--resume {broken} -frames 60")
    stored = replay_rows(whole)
    assert stored[:, 5].tolist() == (stored[:, 1] + 1).tolist()  # the clock after the first step
    assert stored[:, 5].tolist() == replay_rows(broken)[:, 5].tolist()


@pytest.mark.parametrize("builder", ["build_critic", "build_returns", "build_learner"])
def test_a_part_that_changes_nothing_leaves_the_preset_as_it_is(train, module, builder):
    module("noop.py", through(builder))
    flags = "-env HopperBulletEnv-v0 --preset strong --eval_runs 0"
    plain, other = checkpoint(train(flags)), checkpoint(train(f"{flags} --parts noop"))
    assert {k for k in plain["flags"] if plain["flags"][k] != other["flags"][k]} == {
        "parts",
        "info",
        "given",
    }
    np.testing.assert_equal(plain["learner"], other["learner"])


def test_the_run_says_which_flags_of_a_preset_cannot_go_with_a_part(sackit, module):
    module("mean.py", "from sackit.agents import api\nclass Mine(api.ExpectedReturn): pass\n"
           "def build_returns(settings): return Mine()")  # fmt: skip
    printed = sackit(f"{TINY} --preset fast --parts mean")
    assert (
        "goes without --max_alpha --bins --pessimism --ceiling, for your build_returns" in printed
    )


def test_settings_with_a_preset_get_it():
    task = api.Task.of("toy", gym.spaces.Box(-1, 1, (3,)), gym.spaces.Box(-1, 1, (1,)))
    learner = run.build_learner(api.Settings(preset="fast", lr_c=0.5), task)
    assert [optimizer.param_groups[0]["lr"] for optimizer in learner.optimizers[:2]] == [3e-3, 0.5]


def test_parts_by_their_whole_paths(sackit, module, tmp_path, monkeypatch):
    module("far away/distant.py", through("build_critic"))
    Path("here").mkdir()
    monkeypatch.chdir("here")
    folder = run.train(**SMALL, parts=f"{tmp_path}/far away/distant.py,{tmp_path}/smooth.py")
    assert "distant+smooth" in folder.name
    assert len(run.evaluate(folder)) == 1


def test_a_part_that_would_hide_another_is_refused(sackit, module):
    module("selfish.py", "def build_losses(settings, task): return []")
    assert "leaves smooth.build_losses unused" in sackit(f"{TINY} --parts smooth,selfish", status=2)


def test_sweep_report_and_resume_notice_an_edit(script, sackit, module):
    module("idea.py", through("build_critic"))
    command = f"-info s {TINY} --parts idea -seed"
    script(sweep, f"{command} 0")
    module("idea.py", through("build_critic") + "# edited\n")
    printed = script(sweep, f"{command} 0 1")
    assert "0 finished, 2 to do" in printed
    assert "another version of idea" in printed
    assert "idea was edited between runs" in script(report, "runs/s")
    table = Path("report/table.csv").read_text().splitlines()[1:]
    assert sorted(line.rpartition('",')[2][0] for line in table) == ["1", "2"]
    first = min(Path("runs/s").glob("[!.]*/"))
    [copy] = first.glob("source.idea.*")
    assert copy.read_text() == through("build_critic")
    copy.write_text("raise SystemExit")
    assert "idea has changed since" in sackit(f"--resume {first} -frames 70")
    assert json.loads((first / "config.json").read_text())["sources"].keys() == {"idea", "toy_envs"}


def test_the_report_compares_speed_and_names_hidden_differences(script):
    for seed in range(5):
        for name, rise, flags in [("a", 10, {}), ("b", 40, {"preset": "fast", "tau": 0.1})]:
            (folder := Path(f"runs/{name}{seed}")).mkdir(parents=True)
            (folder / "config.json").write_text(json.dumps(flags | {"seed": seed, "frames": 50}))
            lines = [f"{f},{f},{(f >= rise) * (10 + seed)}" for f in range(0, 51, 10)]
            (folder / "progress.csv").write_text("\n".join(["frame,wall_s,eval_return", *lines]))
    printed = script(report, "runs --score 10")
    assert "The seeds are too few to tell it from" in printed  # by the last return
    assert "SAC has the largest area under the curve. It beats" in printed
    assert "SAC has the fewest frames to 10. It beats" in printed
    assert "more than their names show: tau" in printed
    assert "10.8 (" in printed  # 12 over 45 of the 50 frames


def test_the_callback_gets_every_scalar_and_quiet_prints_nothing(capsys):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    folder, row = last_row(frames=400, quiet=True)
    assert capsys.readouterr().out == ""
    logged = EventAccumulator(str(folder)).Reload()
    for tag in logged.Tags()["scalars"]:
        assert row[tag] == pytest.approx(logged.Scalars(tag)[-1].value, rel=1e-5)
    assert row["eval_return"] == rows(folder)[-1]["eval_return"]
    assert "loss/critic" in row


def test_the_recipes_for_optuna_wandb_and_mlflow(tmp_path):
    check = """
assert len(study.trials) == 3 and study.best_value < 0
[logged] = mlflow.MlflowClient().search_runs(["0"])
assert {"eval_return", "loss/critic"} <= logged.data.metrics.keys()
"""
    Path("recipes.py").write_text("\n".join([*examples("tracking.md"), check]))
    Path("sackit").symlink_to(ROOT)
    offline = {"WANDB_ERROR_REPORTING": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    folders = {f"WANDB_{kind}_DIR": str(tmp_path) for kind in ("CONFIG", "CACHE", "DATA")}
    subprocess.run([sys.executable, "recipes.py"], check=True, env=os.environ | offline | folders)
    [stored] = Path("wandb").glob("offline-run-*/*.wandb")
    assert b"loss/critic" in stored.read_bytes()


def test_adamw_and_resets_stay_compiled_and_resume_exactly(train, sackit):
    flags = "--parts adamw,resets --parts_kwargs every=15 --lr_decay 1"
    whole, half = train(flags), train(f"{flags} -frames 35")
    assert checkpoint(half)["learner"]["critic.head.weight.step"] == 0
    first = checkpoint(train("-frames 0"))["learner"]["actor.head.weight"]
    assert (checkpoint(half)["learner"]["actor.head.weight"] == first).all()
    sackit(f"--resume {half} -frames 60")
    assert (
        weights(half) == weights(whole) != weights(train("--parts resets --parts_kwargs every=15"))
    )
    assert checkpoint(whole)["learner"]["critic.head.weight.step"] == 10
