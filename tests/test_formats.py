"""What a released sackit wrote. It is never regenerated: see docs/formats.md."""

import json
import shutil

import numpy as np
import pytest
import torch
from support import ROOT, checkpoint, rows

import networks
import run
from agents import api
from agents.config.files import read_config
from agents.config.settings import FLAGS
from agents.state import matched

FIXTURES = ROOT / "tests/fixtures"
RUNS = sorted(
    path.parent.relative_to(FIXTURES).as_posix() for path in FIXTURES.glob("*/*/config.json")
)
# The statistics of --normalize were plain moments. Besides, they learned from batches in format 1,
# and many envs shared one running return in format 2.
GO_ON_OTHERWISE = [
    name
    for name in RUNS
    if json.loads((FIXTURES / name / "config.json").read_text()).get("normalize")
    and "assigned-actor" not in name  # which got no normaliser
]
every_run = pytest.mark.parametrize("name", RUNS)


@pytest.fixture(autouse=True)
def assigned_actor(request, monkeypatch):
    """What the program that made that run had assigned."""

    def build_actor(settings, task):
        return networks.GaussianActor(networks.MLP(task.observation_size, 8), 8, task.action_size)

    if "assigned-actor" in request.node.name:
        monkeypatch.setattr(run, "build_actor", build_actor)


def test_the_policy_acts_as_its_weights_say():
    stored = FIXTURES / "format-1/add-ons"
    weights = torch.load(stored / "policy.pt", weights_only=True)["weights"]
    observation = np.array([0.6, -0.8, 2.0], np.float32)

    def layer(name, inputs):
        return inputs @ weights[f"{name}.weight"].numpy() + weights[f"{name}.bias"][0].numpy()

    hidden = layer("trunk.layers.0", observation).clip(0)
    for index in (1, 2, 3):
        hidden = layer(f"trunk.layers.{index}", np.concatenate([hidden, observation])).clip(0)
    expected = 2 * np.tanh(layer("head", hidden)[:1])
    assert run.load_policy(stored).act(observation) == pytest.approx(expected, abs=1e-6)


@every_run
def test_the_policy_scores_what_it_scored_then(name):
    score = np.mean(run.evaluate(FIXTURES / name))
    assert score == pytest.approx(rows(FIXTURES / name)[-1]["eval_return"], abs=0.02)


@every_run
def test_the_policy_loads_and_a_new_run_starts_from_it(name):
    policy = run.load_policy(FIXTURES / name)
    folder = run.train(init_from=FIXTURES / name, frames=0, eval_runs=0)
    torch.testing.assert_close(
        run.load_policy(folder).actor.state_dict(), policy.actor.state_dict()
    )


@pytest.mark.parametrize(
    "name",
    [
        "format-1/plain",
        "format-1/add-ons",
        "format-1/discrete",
    ],
)
def test_every_flag_of_the_config_is_read_and_it_repeats_the_run(sackit, name):
    stored = json.loads((FIXTURES / name / "config.json").read_text())
    flags = {key: stored[key] for key in stored if key in FLAGS}
    assert read_config(FIXTURES / name / "config.json").items() >= flags.items()
    sackit(f"--config {FIXTURES / name} -info again")
    for new, old in zip(rows("runs/again"), rows(FIXTURES / name), strict=True):
        assert {key: new[key] for key in old} == pytest.approx(old, rel=1e-3)


def contains(new, old):
    if isinstance(old, dict):
        return all(contains(new[key], old[key]) for key in old)
    if isinstance(old, list):
        return len(new) == len(old) and all(map(contains, new, old))
    return np.array_equal(new, old)


@every_run
def test_the_checkpoint_comes_back_whole_and_goes_on(sackit, name):
    shutil.copytree(FIXTURES / name, "old")
    sackit("--resume old")  # loads everything, and saves it again
    before, after = checkpoint(FIXTURES / name), checkpoint("old")
    learner = matched(before["learner"], like=after["learner"])
    learner = {key: learner[key] for key in learner if not key.endswith(".running")}
    assert after["schedule"]["total"] == before["schedule"]["total"]
    if "batched" in name:  # its episodes end here, and their last steps reach the statistics
        learner = {key: learner[key] for key in learner if "weight" in key}
    elif "trainer" in before["loop"]:
        # The first runs lack these, and the migration only fills them in.
        before["loop"].pop("generation", None)
        del before["loop"]["trainer"]["global generator"]
        del before["loop"]["rollout"]["collector"]["tallies"]
        del before["loop"]["rollout"]["collector"]["env states"]
        assert contains(after["loop"], before["loop"])
    assert contains(after["learner"], learner)
    sackit("--resume old -frames 90")
    old_rows = rows(FIXTURES / name)
    assert contains(rows("old")[: len(old_rows)], old_rows)
    assert rows("old")[-1]["updates"] > old_rows[-1]["updates"]


@pytest.mark.parametrize(
    "name",
    [n for n in RUNS if (FIXTURES / n / "at-frame-90.pt").exists() and n not in GO_ON_OTHERWISE],
)
def test_a_run_goes_on_to_the_weights_that_its_own_release_got(sackit, name):
    shutil.copytree(FIXTURES / name, "old")
    sackit("--resume old -frames 90")
    ours, theirs = (torch.load(p) for p in ("old/policy.pt", FIXTURES / name / "at-frame-90.pt"))
    torch.testing.assert_close(ours["weights"], theirs["weights"], atol=2e-5, rtol=1e-4)


def test_observers_that_were_stored_by_position_get_their_own_states(sackit):
    shutil.copytree(FIXTURES / "format-3/wrapped-actor", "old")
    sackit("--resume old -frames 90")
    assert checkpoint("old")["loop"]["trainer"]["observers"]["own0"] == 90


def test_the_learner_of_a_users_own_loop_opens():
    stored = torch.load(FIXTURES / "format-3/learner.pt")
    task = run.load_policy(FIXTURES / "format-1/add-ons").task
    learner = run.build_learner(api.Settings(layer_size=8, normalize=True, reward_scale=2.0), task)
    learner.load_state_dict(stored)
    assert learner.preparations[0].mean_square == stored["preparation1.mean_square"] > 0
    assert learner.actor.normalizer.mean.equal(stored["actor.normalizer.mean"])


def test_a_learners_state_without_the_floor_of_its_ceiling_opens():
    folder = FIXTURES / "format-5/preset"
    stored = checkpoint(folder)["learner"]
    settings = api.Settings(**read_config(folder / "config.json"))
    learner = run.build_learner(settings, run.load_policy(folder).task)
    learner.load_state_dict(stored)
    assert learner.valuation.highest.item() == stored["valuation.highest"].item()
