"""What a released sackit wrote and offered. It is never regenerated: see docs/formats.md."""

import importlib
import inspect
import json
import shutil

import numpy as np
import pytest
import torch
from support import ROOT, checkpoint, rows

import run
from agents.config.files import read_config

STORED = ROOT / "tests/fixtures/format-1"
REPRODUCIBLE = ["plain", "add-ons", "refined", "discrete"]
every_run = pytest.mark.parametrize("name", [*REPRODUCIBLE, "hogwild"])


def test_the_policy_acts_as_its_weights_say():
    weights = torch.load(STORED / "add-ons/policy.pt", weights_only=True)["weights"]
    observation = np.array([0.6, -0.8, 2.0], np.float32)

    def layer(name, inputs):
        return inputs @ weights[f"{name}.weight"].numpy() + weights[f"{name}.bias"][0].numpy()

    hidden = layer("trunk.layers.0", observation).clip(0)
    for index in (1, 2, 3):
        hidden = layer(f"trunk.layers.{index}", np.concatenate([hidden, observation])).clip(0)
    expected = 2 * np.tanh(layer("head", hidden)[:1])
    assert run.load_policy(STORED / "add-ons").act(observation) == pytest.approx(expected, abs=1e-6)


@every_run
def test_the_policy_scores_what_it_scored_then(sackit, name):
    mean = float(sackit(f"--saved_model {STORED / name}").split("return ")[1].split()[0])
    assert mean == pytest.approx(rows(STORED / name)[-1]["eval_return"], abs=0.02)


@pytest.mark.parametrize("name", REPRODUCIBLE)
def test_every_flag_of_the_config_is_read_and_it_repeats_the_run(sackit, name):
    stored = json.loads((STORED / name / "config.json").read_text())
    for key in ("format", "format_version", "machine", "versions"):
        del stored[key]
    assert read_config(STORED / name / "config.json").items() >= stored.items()
    sackit(f"--config {STORED / name} -info again")
    assert rows("runs/again") == [pytest.approx(row, rel=1e-3) for row in rows(STORED / name)]


def contains(new, old):
    if isinstance(old, dict):
        return all(contains(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return np.array_equal(new, old)


@every_run
def test_the_checkpoint_comes_back_whole_and_goes_on(sackit, name):
    shutil.copytree(STORED / name, "old")
    sackit("--resume old")  # loads everything, and saves it again
    before, after = checkpoint(STORED / name), checkpoint("old")
    assert contains(after["learner"], before["learner"])
    assert contains(after["schedule"], before["schedule"])
    assert contains(after["loop"], before["loop"])
    sackit("--resume old -frames 80")
    assert rows("old")[:-1] == rows(STORED / name)
    made = rows("old")[-1]["updates"] - rows("old")[-2]["updates"]
    assert made == pytest.approx(20 / before["flags"]["worker"], abs=name == "hogwild")


@pytest.mark.parametrize("name", ["plain", "refined", "discrete"])
@pytest.mark.parametrize("tuned", [0, 1])
def test_a_run_goes_on_to_the_weights_that_its_own_release_got(sackit, name, tuned):
    shutil.copytree(STORED / name, "old")
    sackit(f"--resume old -frames 90 --tuned {tuned}")
    ours, theirs = (torch.load(p) for p in ("old/policy.pt", STORED / name / "at-frame-90.pt"))
    torch.testing.assert_close(ours["weights"], theirs["weights"], atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize(
    "name", ["plain", "add-ons", "preset", "parts", "goals", "choices", "images"]
)
def test_a_run_of_version_2_scores_and_goes_on_as_it_did(sackit, name):
    stored = STORED.with_name("format-2") / name
    shutil.copytree(stored, "old")
    assert np.mean(run.evaluate("old")) == pytest.approx(rows(stored)[-1]["eval_return"], abs=0.02)
    sackit("--resume old -frames 90")
    ours, theirs = (torch.load(p)["weights"] for p in ("old/policy.pt", stored / "at-frame-90.pt"))
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)


def test_a_run_of_version_3_goes_on_as_it_did(sackit):
    stored = STORED.with_name("format-3") / "envs"
    shutil.copytree(stored, "old")
    sackit("--resume old -frames 90")
    ours, theirs = (torch.load(p)["weights"] for p in ("old/policy.pt", stored / "at-frame-90.pt"))
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)


@pytest.mark.parametrize("version", [1, 2])
def test_the_public_names_import_and_keep_their_arguments(version):
    listed = STORED.with_name(f"format-{version}") / "names.json"
    for module, names in json.loads(listed.read_text()).items():
        for name, arguments in names.items():
            found = getattr(importlib.import_module(module), name)
            if arguments:
                now = inspect.signature(found).parameters.values()
                assert set(arguments.split()) <= {p.name for p in now}, name
                placed = [p.name for p in now if p.kind != p.KEYWORD_ONLY]
                before = [argument for argument in arguments.split() if argument in placed]
                assert placed[: len(before)] == before or name == "Settings", name  # by keyword
                added = [p for p in now if p.name not in arguments.split()]
                assert all(p.default is not p.empty for p in added), name


def test_modules_import_by_the_paths_that_they_had():
    assert importlib.import_module("agents.runners.trainer").Trainer is run.api.Trainer
    assert importlib.import_module("agents.collectors.seeds").derive_seed is run.api.derive_seed
    assert all(map(importlib.import_module, importlib.import_module("agents")._NOW))
