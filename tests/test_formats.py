"""Files that a released sackit wrote. They are never regenerated: see docs/formats.md."""

import json
import shutil

import numpy as np
import pytest
import torch
from support import ROOT, checkpoint, rows

import run
from agents.records.config import read_config

STORED = ROOT / "tests/fixtures/format-1"


def test_the_policy_acts_as_its_weights_say():
    weights = torch.load(STORED / "policy.pt", weights_only=True)["weights"]
    observation = np.array([0.6, -0.8, 2.0], np.float32)

    def layer(name, inputs):
        return inputs @ weights[f"{name}.weight"].numpy() + weights[f"{name}.bias"][0].numpy()

    hidden = layer("trunk.layers.0", observation).clip(0)
    for index in (1, 2, 3):
        hidden = layer(f"trunk.layers.{index}", np.concatenate([hidden, observation])).clip(0)
    expected = 2 * np.tanh(layer("head", hidden)[:1])
    assert run.load_policy(STORED).act(observation) == pytest.approx(expected, abs=1e-6)


def test_the_policy_scores_what_it_scored_then(sackit):
    mean = float(sackit(f"--saved_model {STORED}").split("return ")[1].split()[0])
    assert mean == pytest.approx(rows(STORED)[-1]["eval_return"], abs=0.02)


def test_every_flag_of_the_config_is_read_and_it_starts_a_run(sackit):
    stored = json.loads((STORED / "config.json").read_text())
    for key in ("format", "format_version", "machine", "versions"):
        del stored[key]
    assert read_config(STORED / "config.json") == stored
    sackit(f"--config {STORED} -info again")
    assert rows("runs/again") == [pytest.approx(row, rel=1e-3) for row in rows(STORED)]


def contains(new, old):
    if isinstance(old, dict):
        return all(contains(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return np.array_equal(new, old)


def test_the_checkpoint_comes_back_whole_and_goes_on(sackit):
    shutil.copytree(STORED, "old")
    sackit("--resume old")  # loads everything, and saves it again
    before, after = checkpoint(STORED), checkpoint("old")
    assert contains(after["learner"], before["learner"])
    assert contains(after["schedule"], before["schedule"])
    assert contains(after["loop"], before["loop"])
    sackit("--resume old -frames 80")
    assert rows("old")[:-1] == rows(STORED)
    assert rows("old")[-1]["updates"] == 30
