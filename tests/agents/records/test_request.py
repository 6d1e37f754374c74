"""What a stored run passes on to the commands that name it."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from small import config_of, train
from support import checkpoint, weights

import networks
import run
from agents.config.files import read_config
from agents.config.settings import FLAGS
from agents.errors import UserError
from scripts.sweeping import grid

WALK = "small:Walk-v0"
FEATURES = "feature_envs:Features-v0"
OF_THE_COMMAND = ("info", "given", "automatic", "key_order", "config", "runs_dir")


def flags_in(config):
    return {name: config[name] for name in FLAGS if name not in (*OF_THE_COMMAND, "origin")}


def with_preset(**flags):
    """Leaves the networks and the warm-up to the preset, and ends before any update."""
    usual = {"preset": "fast", "frames": 2, "replay_memory": 100, "tuned": False, "threads": 1}
    return run.train(**usual | flags)


def actor_of(folder):
    return torch.load(folder / "policy.pt")["weights"]


def test_typed_env_kwargs_join_the_stored_ones():
    folder = train(WALK, env_kwargs={"length": 4, "more": {"a": 1, "b": 2}})
    typed = {"pay": 2, "more": {"b": 3}}
    assert run.evaluate(folder) == [4]
    assert run.evaluate(folder, env_kwargs=typed) == [8]
    for way in ("init_from", "config"):
        kwargs = config_of(train(**{way: folder}, env_kwargs=typed))["env_kwargs"]
        assert kwargs == {"length": 4, "pay": 2, "more": {"a": 1, "b": 3}}


def test_resuming_takes_a_part_of_the_stored_kwargs_but_no_change():
    folder = train(WALK, env_kwargs={"length": 4, "pay": 2})
    run.train(resume=folder, frames=35, env_kwargs={"pay": 2})
    assert config_of(folder)["env_kwargs"] == {"length": 4, "pay": 2}
    with pytest.raises(UserError, match="env_kwargs cannot change"):
        run.train(resume=folder, env_kwargs={"pay": 3})


@pytest.mark.parametrize("way", ["init_from", "config"])
def test_another_env_does_not_get_the_stored_kwargs(way):
    folder = train(WALK, env_kwargs={"length": 4})
    other = train("small:Locked-v0", **{way: folder}, env_kwargs={"word": "hunter2"})
    assert config_of(other)["env_kwargs"] == {"word": "hunter2"}


@pytest.mark.parametrize("name", ["", "policy.pt", "checkpoint.npz"])
def test_a_policy_loads_from_its_run_or_from_a_file_in_it(name):
    folder = train(WALK)
    loaded = run.load_policy(folder / name).actor.state_dict()
    torch.testing.assert_close(dict(loaded), actor_of(folder), rtol=0, atol=0)


def test_a_checkpoint_away_from_its_run_is_not_called_damaged():
    (train(WALK) / "checkpoint.npz").rename("copy.npz")
    with pytest.raises(UserError, match=r"is a checkpoint\. Give the policy\.pt"):
        run.load_policy("copy.npz")


def test_a_run_with_a_preset_and_parts_plays_and_exports():
    folder = train(WALK, preset="fast", parts="own_parts.shrinking")
    assert run.evaluate(folder, export="policy.c") == [6] * 10
    assert Path("policy.c").exists()


def test_a_wrapped_critic_keeps_all_of_the_preset():
    plain = config_of(train(WALK, preset="fast"))
    wrapped = config_of(train(WALK, preset="fast", parts="own_parts.around"))
    assert wrapped["automatic"] == plain["automatic"]


def test_an_assigned_actor_is_normalised(monkeypatch):
    def build_actor(settings, task):
        return networks.GaussianActor(networks.MLP(task.observation_size, 8), 8, task.action_size)

    monkeypatch.setattr(run, "build_actor", build_actor)
    folder = train(FEATURES, normalize=True)
    [rows] = checkpoint(folder)["loop"]["trainer"]["replay"]["rows"]
    actor = actor_of(folder)
    seen = rows[: int(actor["normalizer.count"].item()), :2]
    np.testing.assert_allclose(actor["normalizer.mean"], seen.mean(0), atol=1e-6)


def test_a_warm_start_keeps_what_the_user_chose_over_the_preset():
    chosen = {"n_step": 1, "target_entropy": -4, "lr_a": FLAGS["lr_a"].default}
    folder = with_preset(env="Pendulum-v1", **chosen)
    for more in ({}, {"preset": "fast"}, {"preset": "strong"}):
        folder = run.train(init_from=folder, frames=2, tuned=False, **more)
        assert chosen.items() <= config_of(folder).items()


def test_a_warm_start_keeps_the_info_that_its_parts_read():
    Path("cost_limit.py").write_text(
        "class Cost:\n"
        "    def critic_loss(self, learner, batch, values):\n"
        "        return 0 * batch.info['cost']\n"
        "def build_losses(settings, task):\n"
        "    return [Cost()]\n"
    )
    folder = train(WALK, parts="cost_limit", batch_info="cost")
    assert config_of(train(init_from=folder))["batch_info"] == "cost"


def test_mixed_actions_warm_start_with_both_temperatures_or_a_fixed_one():
    source = train(FEATURES, env_kwargs={"actions": "mixed"})
    learned = checkpoint(source)["learner"]["temperature"]
    kept = checkpoint(train(init_from=source, frames=0))["learner"]["temperature"]
    assert kept.size == 2
    np.testing.assert_array_equal(kept, learned)
    fixed = checkpoint(train(init_from=source, alpha=0.1))["learner"]["temperature"]
    np.testing.assert_allclose(np.exp(fixed), 0.1, rtol=1e-6)


def test_mixed_actions_take_a_fixed_temperature_with_parts():
    folder = train(FEATURES, env_kwargs={"actions": "mixed"}, alpha=0.1, parts="own_parts.around")
    np.testing.assert_allclose(np.exp(checkpoint(folder)["learner"]["temperature"]), 0.1, rtol=1e-6)


@pytest.mark.parametrize("observations", ["dict", "image"])
def test_an_actor_goes_on_learning_on_an_env_without_the_privileged_keys(observations):
    kwargs = {"observations": observations, "goals": True, "truth": True}
    source = train(FEATURES, env_kwargs=kwargs, privileged="gap", normalize=True)
    real = {"env_kwargs": {"truth": False}}
    with pytest.raises(UserError, match=r"policy\.pt and --privileged None"):
        train(init_from=source, **real)
    advised = real | {"init_from": source / "policy.pt", "privileged": None}
    untrained = train(**advised, frames=0)
    assert run.evaluate(untrained) == run.evaluate(source)
    assert weights(train(**advised)) != weights(untrained)


def test_a_run_whose_achieved_goal_is_privileged_opens_again():
    kwargs = {"observations": "dict", "goals": True}
    folder = train(FEATURES, env_kwargs=kwargs, her=True, privileged="achieved_goal")
    run.train(resume=folder, frames=40)
    assert len(run.evaluate(folder)) == 1
    policy = run.load_policy(folder)
    assert "achieved_goal" not in policy.task.observation_space.keys()  # noqa: SIM118
    assert policy.act(policy.task.observation_space.sample()).shape == (2,)


def test_config_repeats_a_run_to_the_same_weights():
    folder = train(FEATURES, preset="fast", worker=2, vector="sync", per=True)
    assert weights(run.train(config=folder)) == weights(folder)


@pytest.mark.parametrize(
    "typed",
    [
        {"env": FEATURES, "env_kwargs": {"actions": "multi"}},
        {"preset": "strong"},
        {"preset": None},
        {"worker": 2, "vector": "sync"},
        {"recurrent": 4},
        {"parts": "own_parts.around"},
        {"seed": 3, "gamma": 0.9},
        {"distributional": True},
        {"alpha": 0.1},
        {"reward_scale": 2},
        {"batch_norm": True},
        {"layer_size": 12},
    ],
    ids=lambda typed: "-".join(typed),
)
def test_config_with_other_flags_is_the_run_that_all_the_flags_would_give(typed):
    first = {"env": "Pendulum-v1", "n_step": 2, "eval_runs": 0}
    repeated = run.train(config=with_preset(**first), **typed)
    assert flags_in(config_of(repeated)) == flags_in(config_of(with_preset(**first | typed)))


def test_config_keeps_a_value_that_was_edited_in_the_file():
    config = config_of(with_preset(env="Pendulum-v1", eval_runs=0))
    Path("edited.json").write_text(json.dumps(config | {"tau": 0.123}))
    assert config_of(run.train(config="edited.json", env=WALK))["tau"] == 0.123


def test_widths_in_quotes_are_read_as_numbers():
    Path("flags.json").write_text('{"layer_size": ["400", "300"]}')
    assert read_config(Path("flags.json")) == {"layer_size": [400, 300]}


@pytest.mark.parametrize("way", ["config", "init_from"])
@pytest.mark.parametrize("axis", ["-seed 1 2", "-dist 0 -w 1 2", "--preset fast strong"])
def test_a_sweep_from_a_stored_run_does_what_it_planned_and_knows_its_runs_again(way, axis):
    source = with_preset(env=WALK, env_kwargs={"length": 4}, n_step=2)
    words = f"--{way} {source} {axis} -frames 4 --tuned 0".split()
    planned = grid.place(grid.expand(words), Path("sweep"))
    for one in planned:
        assert run.main(one.command()) == 0
        assert flags_in(config_of(one.folder)) == flags_in(one.settings.flags())
        assert (one.settings.n_step, one.settings.env_kwargs) == (2, {"length": 4})
    longer = grid.place(grid.expand([*words, "-frames", "6"]), Path("sweep"))
    assert [one.folder for one in longer] == [one.folder for one in planned]
    for one in longer:
        assert one.started()
        assert run.main(one.command()) == 0
        assert config_of(one.folder)["frames"] == 6
