"""A user's own parts, each in one file outside the package."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from support import ROOT, TINY, between, checkpoint, finish, rows, slow, start, weights

import run
from agents.errors import UserError
from scripts import eject, report, sweep

CAMERA = between("image inside") + " --eval_max_steps 5"
CASES = {
    "an add-on with weights": "--parts own_parts.curiosity --reward_scale 1",
    "dropout and BatchNorm": "--parts own_parts.regularised --normalize",
    "buffer, encoder and scheduler": "--parts own_parts.others --normalize -n_step 2",
    "an encoder of images": f"--parts own_parts.others {CAMERA} -repm 30",
}
every_case = pytest.mark.parametrize("flags", CASES.values(), ids=CASES)


@every_case
@pytest.mark.parametrize("tuned", [0, 1])
def test_a_run_resumes_to_the_same_bytes_and_its_policy_loads(train, sackit, flags, tuned):
    flags = f"{flags} --tuned {tuned} -lr_a 0.01"
    whole, broken = train(f"{flags} -eval_every 9"), train(f"{flags} -frames 35")
    torch.manual_seed(7)  # what the caller's generator holds must not matter
    assert "Importing the module own_parts." in sackit(f"--resume {broken} -frames 60")
    assert weights(broken) == weights(whole)
    mean = f"{rows(whole)[-1]['eval_return']:.2f}"
    assert f"return {mean} " in sackit(f"--saved_model {whole}")


@pytest.mark.parametrize(
    "flags", [f if "regularised" in f else slow(f) for f in CASES.values()], ids=CASES
)
def test_an_ejected_script_follows_run_py_and_its_actor_plays(script, train, sackit, flags):
    script(eject, f"out.py {TINY} {flags} -lr_a 3e-3 --runs_dir ejected")
    subprocess.run([sys.executable, "-m", "ruff", "check", "--select=F", "out.py"], check=True)
    shutil.copy(ROOT / "tests/toy_envs.py", ".")
    subprocess.run([sys.executable, "-E", "out.py"], check=True)
    folder, [saved] = train(f"{flags} -lr_a 3e-3 --tuned 0"), Path("ejected").glob("*/actor.pt")
    expected = torch.load(folder / "policy.pt")["weights"]
    torch.testing.assert_close(dict(torch.load(saved)), expected, atol=1e-6, rtol=0)
    assert f"return {rows(folder)[-1]['eval_return']:.2f} " in sackit(f"--saved_model {saved}")


def test_an_add_ons_weights_learn_and_hogwild_shares_them(train):
    flags = CASES["an add-on with weights"]
    first = checkpoint(train(f"{flags} -frames 0"))["learner"]
    last = checkpoint(train(f"{flags} --hogwild 2 -frames 400"))["learner"]
    for name in ("preparation0.guess.0.weight", "bonus.usual"):
        assert not np.array_equal(first[name], last[name])
    assert np.array_equal(first["preparation0.fixed.0.weight"], last["preparation0.fixed.0.weight"])
    assert 300 < last["preparation0.guess.0.weight.step"] <= 381


@pytest.mark.slow
def test_rays_actors_act_with_the_users_actor_and_send_images():
    finish(start(f"{TINY} {CASES['an encoder of images']} --actors 1 -info far"))
    assert rows("runs/far")[-1]["updates"] == 40


def test_dropout_is_off_and_batchnorm_frozen_outside_the_update(train, sackit):
    folder = train("--parts own_parts.regularised -lr_a 0.01")
    state = checkpoint(folder)["learner"]
    assert state["actor.net.1.num_batches_tracked"] == 2 * 40  # this and the next observation
    assert state["critic.ours.1.running_mean"].any()
    assert np.array_equal(*(state[f"{c}.ours.1.running_mean"] for c in ("critic", "target_critic")))
    policy, seen = run.load_policy(folder), np.float32([0.1, 0.2, -0.3, 0.4, 0.5])
    assert len({policy.act(seen).tobytes() for _ in range(5)}) == 1
    sackit(f"--saved_model {folder} --export out.onnx")
    [actions] = onnxruntime.InferenceSession("out.onnx").run(None, {"observation": seen[None]})
    assert actions[0] == pytest.approx(policy.act(seen), abs=1e-5)


def test_an_exported_encoder_takes_each_image_by_name(train, sackit):
    folder = train(CASES["an encoder of images"])
    assert "camera: float32 [batch, 3, 64, 64]" in sackit(f"--saved_model {folder} --export a.onnx")
    policy = run.load_policy(folder)
    seen = policy.task.observation_space.sample()
    [actions] = onnxruntime.InferenceSession("a.onnx").run(None, {"camera": seen["camera"][None]})
    assert actions[0] == pytest.approx(policy.act(seen), abs=1e-5)


def test_a_sweep_and_its_report_tell_the_parts_from_the_baseline(script):
    script(sweep, f"{TINY} --variants plain parts=own_parts/curiosity.py")
    printed = script(report, "runs")
    assert "| SAC  " in printed
    assert "| SAC + own_parts.curiosity |" in printed


def write_parts(monkeypatch, name, code):
    Path(f"{name}.py").write_text(f"import torch\nfrom sackit import run\n{code}")
    monkeypatch.setattr(sys, "path", [*sys.path])


def test_a_module_that_is_gone_is_named(train, sackit, monkeypatch):
    write_parts(monkeypatch, "fleeting", "from own_parts.regularised import build_actor")
    folder = train("--parts fleeting.py")
    Path("fleeting.py").unlink()
    del sys.modules["fleeting"]
    for flag in ("--saved_model", "--resume", "--config"):
        assert "Cannot import the parts module 'fleeting'" in sackit(f"{flag} {folder}", status=2)
    with pytest.raises(UserError, match="'fleeting'"):
        run.load_policy(folder)


CRITIC = """
class Critic(torch.nn.Linear):
    def forward(self, observations, actions, taus):
        return torch.stack([super().forward({})] * 2){}
def build_critic(settings, task):
    return Critic(task.observation_size, 1)
"""
MISTAKES = {
    "mean_only": (CRITIC.format("observations", ""), "-dist", "add -dist 0"),
    "squeezed": (CRITIC.format("observations", "[..., 0]"), "", "of [critics, 13, 1]"),
    "misfit": (CRITIC.format("actions", ""), "", "The critic fails on a batch of 13: Runtime"),
    "bare": ("def build_actor(s, t): return torch.nn.Linear(5, 3)", "", "returns a Tensor"),
    "flat_bonus": ("def build_bonus(s, t): return lambda p, a, t: a[:, 0]", "", "of [13, 1]"),
    "misspelt": ("def build_critics(s, t): pass", "", "Rename it, to build_critic"),
    "idle": ("", "", "replaces nothing"),
    "both": ("from own_parts.others import build_schedulers", "--lr_decay 0.5", "would undo"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_named_before_the_run_starts(sackit, monkeypatch, name):
    code, flags, message = MISTAKES[name]
    write_parts(monkeypatch, name, code)
    assert message in sackit(f"{TINY} --parts {name} {flags}", status=2)
    assert not Path("runs").exists()


def test_eject_refuses_a_builder_that_its_loop_would_pass_over(script, monkeypatch):
    write_parts(monkeypatch, "looping", "def build_trainer(*args): pass")
    assert "cannot use looping.build_trainer" in script(eject, "out.py --parts looping", status=2)


def test_a_builder_that_a_program_replaces_is_known_to_the_run(train, sackit, script, monkeypatch):
    plain, original = train(), run.build_actor

    def wider(settings, task):
        return original(run.api.Settings(layer_size=19), task)

    with monkeypatch.context() as patch:
        patch.setattr(run, "build_actor", wider)
        folder = train()
        assert run.load_policy(folder).actor.head.weight.shape == (19, 6)
        assert "name that with --parts" in sackit(f"{TINY} --hogwild 2", status=2)
    assert json.loads((folder / "config.json").read_text())["patched"] == "build_actor"
    assert "with build_actor replaced" in sackit(f"--saved_model {folder}", status=2)
    assert "run.build_actor replaced" in sackit(f"--resume {folder}", status=2)
    assert "SAC, patched build_actor" in script(report, f"{plain} {folder}")
