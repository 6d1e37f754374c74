import json
import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import flatten
from gymnasium.vector.utils import batch_space, iterate
from support import EVERYTHING, between, finish, rows, start
from torch import nn

import run


@pytest.mark.parametrize("flags", [EVERYTHING, "-env toy_envs:Pick-v0", "-env toy_envs:Nested-v0"])
def test_a_saved_policy_scores_what_it_scored_in_training(train, sackit, flags):
    folder = train(f"{flags} -eval_runs 3 -eval_every 10 -seed 2 -lr_a 0.01")
    last, best = rows(folder)[-1], max(rows(folder), key=lambda row: row["eval_return"])
    for path, row in [(folder, last), (folder / "best.pt", best)]:
        line = f"return {row['eval_return']:.2f} ± {row['eval_std']:.2f} over 3 episodes\n"
        assert sackit(f"--saved_model {path}").endswith(line)


def test_a_fresh_process_needs_no_flags_and_prints_the_return_last(train):
    folder = train("-env HopperPyBulletEnv-v0 -eval_runs 2")
    last = rows(folder)[-1]
    assert finish(start(f"--saved_model {folder}")) == (
        f"return {last['eval_return']:.2f} ± {last['eval_std']:.2f} over 2 episodes\n"
    )


def test_a_loaded_policy_acts_in_the_envs_own_bounds(train):
    folder = train("""--env_kwargs '{"centre": 10}'""")
    policy = run.load_policy(folder)
    with torch.no_grad():
        policy.actor.head.weight.zero_()
        policy.actor.head.bias[0, :3] = torch.tensor([-50.0, 0.0, 50.0])
    assert policy.act(np.zeros(5)).tolist() == [9, 10, 14]


@pytest.mark.parametrize("d2rl", [False, True])
def test_the_originals_weights_give_the_originals_actions(sackit, tmp_path, d2rl):
    sizes = {"fc1": (5, 12), "fc2": (12 + 5 * d2rl, 12), "mu": (12, 3), "log_std_linear": (12, 3)}
    sizes |= {"fc3": (17, 12), "fc4": (17, 12)} if d2rl else {}
    old = nn.ModuleDict({name: nn.Linear(*size) for name, size in sizes.items()})
    torch.save(old.state_dict(), "old.pth", _use_new_zipfile_serialization=d2rl)
    assert "Add -env ID" in sackit("--saved_model old.pth", status=2)
    assert "does not fit Pendulum-v1" in sackit("--saved_model old.pth -env Pendulum-v1", status=2)
    with_flag = sackit("--saved_model old.pth -env toy_envs:Reach-v0").splitlines()[-1]
    (tmp_path / "old.json").write_text(json.dumps({"env": "toy_envs:Reach-v0", "alpha": None}))
    assert sackit("--saved_model old.pth").splitlines()[-1] == with_flag
    assert re.fullmatch(r"return -\d+\.\d\d ± 0\.00 over 1 episodes", with_flag)

    observation = torch.linspace(-1, 1, 5)
    hidden = old["fc1"](observation).relu()
    for name in ["fc2", "fc3", "fc4"] if d2rl else ["fc2"]:
        hidden = old[name](torch.cat([hidden, observation]) if d2rl else hidden).relu()
    expected = old["mu"](hidden).tanh().detach().numpy() * [1, 2, 4]
    assert run.load_policy("old.pth").act(observation.numpy()) == pytest.approx(expected, abs=1e-6)


def test_render_evals_shows_only_the_evaluation_env(train, monkeypatch):
    modes, make = [], gym.make

    def spy(name, render_mode=None, **options):
        modes.append(render_mode)
        return make(name, **options)

    monkeypatch.setattr(gym, "make", spy)
    train("--render_evals -w 2")
    assert modes == ["human", None, None]


@pytest.mark.parametrize(
    ("observations", "actions"), [("plain", "plain"), ("nested", "nested"), ("discrete",) * 2]
)
def test_a_batch_of_observations_gets_each_ones_action(train, observations, actions):
    policy = run.load_policy(train(f"{between(observations, actions)} --eval_max_steps 2"))
    seen, acted = (
        batch_space(s, 4) for s in (policy.task.observation_space, policy.task.action_space)
    )
    seen.seed(0)
    batch = seen.sample()
    assert acted.contains(policy.act(batch))
    for observation, action in zip(
        iterate(seen, batch), iterate(acted, policy.act(batch)), strict=True
    ):
        both = [flatten(policy.task.action_space, a) for a in (action, policy.act(observation))]
        assert both[0] == pytest.approx(both[1], abs=1e-6)


@pytest.mark.parametrize(
    "flags", ["-layer_size 5,4,3 --normalize", f"-env CartPole-v1 {EVERYTHING}"]
)
def test_bare_weights_of_our_own_need_only_their_env(train, sackit, flags):
    stored = torch.load(train(flags) / "policy.pt")
    torch.save(stored["weights"], "actor.pt")
    assert "Add -env ID" in sackit("--saved_model actor.pt", status=2)
    [expected] = [sackit(f"--saved_model {run}").splitlines()[-1] for run in Path("runs").iterdir()]
    assert expected in sackit(f"--saved_model actor.pt -env {stored['flags']['env']}")


def test_a_missing_device_is_refused(train, sackit):
    folder = train()
    for flag in ("--saved_model", "--resume"):
        assert "cuda:63 is not available" in sackit(f"{flag} {folder} --device cuda:63", status=2)
