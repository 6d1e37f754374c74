"""Envs with the habits of real simulators train as the tame one does, or the user is told."""

import os
import signal
import sys
import types
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import simulators
import torch
from support import ENVIRONMENT, checkpoint, finish, rows, simulator, start, weights

import run
from agents.envs.make import make_env
from agents.errors import UserError


@pytest.fixture
def tame(train):
    return lambda flags="": weights(train(f"{simulator('Cart')} {flags} -info tame"))


@pytest.mark.parametrize(
    ("name", "flags", "told"),
    [
        ("Singleton", "-w 2", "in subprocesses"),
        ("Singleton", "--vector sync", "each instance gets a process of its own"),
        ("OnePerProcess", "-w 2", "in subprocesses"),
        ("Wandering", "-w 2", "Writing to runs/odd"),
        ("Wandering", "--vector process", "Writing to runs/odd"),
        ("Meddling", "--tuned 0", "Done"),
        ("Meddling", "", "Done"),
        ("OldLimited", "", "returns four values"),
        ("Old", "", "takes no seed"),
    ],
)
def test_it_ends_on_the_weights_of_a_tame_env(sackit, tame, name, flags, told):
    def globals_now():
        torchs = torch.is_grad_enabled(), torch.get_default_dtype(), torch.empty(0).device
        return os.getcwd(), np.geterr(), signal.getsignal(signal.SIGTERM), *torchs

    before = globals_now()
    assert told in sackit(f"{simulator(name)} {flags} -info odd")
    assert globals_now() == before
    assert weights("runs/odd") == tame(flags.replace("process", "sync"))


@pytest.mark.parametrize(
    ("name", "flags", "told"),
    [
        ("Noisy", "", "does not repeat an episode from its seed"),
        ("NoisySingleton", "--vector sync", "disturb each other"),
        ("Rich", "-frames 210", "Add --normalize --reward_scale 1."),
        ("Rich", "-frames 210 --normalize", "Add --reward_scale 1."),
        ("Rounded", "", "gives fractions in 'carts'"),
        ("Standardised", "", "use --normalize"),
    ],
)
def test_a_habit_that_spoils_learning_is_named_once(sackit, name, flags, told):
    assert sackit(f"{simulator(name)} {flags}").count(told) == 1


@pytest.mark.parametrize(
    "env",
    ["simulators:Cart-v0", "Pendulum-v1", "CartPole-v1", "Acrobot-v1", "HopperBulletEnv-v0"],
)
def test_a_sound_env_gets_no_warning(sackit, env):
    assert "warning" not in sackit(f"{simulator('Cart')} -env {env} -frames 210")


def test_the_checks_cost_two_short_episodes_and_leave_the_training_env_alone(train, events):
    train(f"{simulator('Cart')} -frames 16")
    assert events().count("make") == events().count("close") == 2
    assert events().count("step") == 2 * 8 + 16 + 2 * 8  # checks, training, evaluations
    assert events().count("reset") == 2 + 3 + 2


def test_workers_whose_envs_would_share_a_world_are_refused(sackit):
    assert "Use -w 1" in sackit(f"{simulator('Singleton')} --hogwild 2 -w 2", status=2)


@pytest.mark.parametrize("name", ["Hardware", "LateHardware"])
def test_an_env_that_exists_once_names_the_flag_for_it(sackit, name):
    printed = sackit(simulator(name), status=2)
    assert "add --eval_env training" in printed
    assert "FileExistsError" in printed
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "evaluated"),
    [
        ("--eval_env training", [0, 24, 40, 60]),
        ("--eval_env training --vector process", [0, 24, 40, 60]),
        ("-eval_runs 0", []),
    ],
)
def test_one_instance_takes_no_spare_step_or_reset(train, tame, events, flags, evaluated):
    folder = train(f"{simulator('Hardware')} -eval_every 20 {flags}")
    assert [row["frame"] for row in rows(folder)] == evaluated
    assert events().count("make") == 1
    assert events().count("step") == 60 + 8 * len(evaluated)
    assert events().count("reset") == 8 + len(evaluated)
    assert weights(folder) == tame()
    assert run.load_policy(folder).act(np.zeros(3)).shape == (2,)


def test_looking_for_a_mask_takes_no_spare_reset(train, monkeypatch):
    resets, reset = [], simulators.Menu.reset
    monkeypatch.setattr(
        simulators.Menu, "reset", lambda *a, **k: resets.append(k) or reset(*a, **k)
    )
    train(f"{simulator('Menu', mask='info')} --eval_env training")
    assert len(resets) == 60 + 2


@pytest.mark.parametrize("first", [40, 43])
def test_one_instance_resumes_exactly(train, sackit, tame, first):
    folder = train(f"{simulator('Hardware')} --eval_env training -n_step 3 -frames {first}")
    sackit(f"--resume {folder} -frames 60")
    assert weights(folder) == tame("-n_step 3")


def test_no_action_is_replayed_on_one_instance_that_does_not_repeat(train, sackit, events):
    folder = train(f"{simulator('Noisy')} -eval_runs 0 -frames 43")
    assert "starts new episodes" in sackit(f"--resume {folder} -frames 60")
    assert events().count("step") == checkpoint(folder)["loop"]["frames"] == 60


def test_a_module_that_parses_arguments_sees_none_of_ours():
    environment = ENVIRONMENT | {"PARSES_ARGUMENTS": "1"}
    assert "Done" in finish(start(f"{simulator('Cart')} --vector process", env=environment))


def test_the_old_gym_package_is_named_with_its_adapter(monkeypatch, sackit):
    old_box = type("Box", (), {"__module__": "gym.spaces.box"})()
    old_env = type("Env", (), {"__module__": "gym.core"})
    half = type("Half", (simulators.Cart,), {"action_space": old_box})
    for env in (old_env(), old_env, half):
        with pytest.raises(UserError, match=r"old gym package.*shimmy"):
            run.train(env=env)
    package = types.SimpleNamespace(envs=types.SimpleNamespace(registry={"Legacy-v0": None}))
    monkeypatch.setitem(sys.modules, "gym", package)
    assert "shimmy" in sackit("-env simulators:Legacy-v0", status=2)


def test_a_constructors_error_shows_the_envs_frames(sackit):
    Path("port").touch()
    assert 'Path("port").touch(exist_ok=False)' in sackit(simulator("Hardware"), status=2)


def test_bipedal_walker_repeats_an_episode():
    env, _ = make_env("BipedalWalker-v3", {})

    def play():
        env.reset(seed=1)
        return [env.step(np.float32(np.sin(step + np.arange(4))))[1] for step in range(40)]

    assert play() == play() == play()


def test_an_atari_game_has_its_own_time_limit():
    assert make_env("ALE/Pong-v5", {"obs_type": "ram"})[1].max_steps == 27_000


def test_mujoco_without_a_display_says_what_to_install(monkeypatch):
    from agents.envs.screens import prepare_rendering

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(sys, "platform", "linux")
    with pytest.raises(UserError, match="libosmesa6"):
        prepare_rendering("Hopper-v5", gym.spec("Hopper-v5").entry_point, "rgb_array")
