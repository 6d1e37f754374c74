"""Plots, values, controllers and kept policies: what shows why a policy acts as it does."""

import re
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from support import EVERYTHING, NORMALISED, between, curves, rows, task_env, weights

import run
from agents.envs.layout import Layout
from agents.errors import UserError
from agents.train.diagnosis import returns_that_followed
from agents.train.evaluation import Episode


def test_hand_computed_returns_with_and_without_a_time_limit():
    ended = Episode(None, None, np.array([1.0, 2, 4]), terminated=True)
    assert [x.tolist() for x in returns_that_followed(ended, 10, 0.5)] == [[3, 4, 4], [1, 1, 1]]
    cut = returns_that_followed(ended._replace(terminated=False), 10, 0.5)
    assert [x.tolist() for x in cut] == [[4.5, 7, 10], [0.75, 0.5, 0]]


class Countdown(gym.Env):
    """Pays about 1,000 in each of three steps, so that its values are known."""

    observation_space = spaces.Box(0, 3, (1,))
    action_space = spaces.Box(-2, 2, (1,))
    metadata = {"observation_names": ["steps left"], "action_names": ["valve"]}  # noqa: RUF012

    def reset(self, seed=None, options=None):
        self.left = 3
        return np.float32([self.left]), {}

    def step(self, action):
        self.left -= 1
        return np.float32([self.left]), 1000.0, self.left == 0, False, {}


@pytest.mark.parametrize(
    "scale", [{"preset": "fast"}, {"reward_scale": 1}, {"return_scale": True, "dist": True}]
)
def test_values_are_in_the_envs_own_units(scale):
    flags = {"gamma": 0.5, "alpha": 0, "layer_size": 32, "bs": 32, "lr_c": 3e-3, "tau": 0.1}
    folder = run.train(env=Countdown, frames=1000, learning_starts=200, **flags | scale)
    values = run.load_critics(folder)([[3], [2], [1]], [[0.0]] * 3)
    assert values == pytest.approx(np.array([[1750, 1500, 1000]] * 2), rel=0.05)
    logged = {tag: points[-1][1] for tag, points in curves(folder).items()}
    assert logged["policy/Q"] == pytest.approx(1417, rel=0.15)
    assert logged["eval/Q"] - logged["eval/Q_bias"] == pytest.approx(4250 / 3)
    assert 0 < logged["loss/td_error"] < 80
    assert {"eval/spread", "eval/saturation", "eval/action_change"} <= logged.keys()


@pytest.mark.parametrize(
    ("observation", "action"),
    [([1.0, 0, 0], 0.0), ([1.0, 0, 0], [0.0]), ([1.0, 0, 0], [0.0] * 3), ([], [])],
)
def test_critics_ask_for_lists_of_pairs(observation, action):
    critics = run.load_critics(run.train(env="Pendulum-v1", frames=0, layer_size=8))
    with pytest.raises(UserError, match="Give a list of observations"):
        critics(observation, action)


def texts_of(path):
    return re.findall(r"<!-- (.*?) -->", Path(path).read_text())


def test_a_plot_names_what_it_shows_and_replaces_no_file():
    folder = run.train(env=Countdown, frames=0, layer_size=8)
    run.evaluate(folder, Countdown, plot="run.svg")
    assert {"steps left", "valve", "episode 3: return 3000"} <= set(texts_of("run.svg"))
    assert any("critics" in text for text in texts_of("run.svg"))
    run.evaluate(folder / "policy.pt", Countdown, plot="alone.svg")
    assert not any("critics" in text for text in texts_of("alone.svg"))
    with pytest.raises(UserError, match="exists"):
        run.evaluate(folder, Countdown, plot="run.svg")
    with pytest.raises(UserError, match="only the actor"):
        run.load_critics(folder / "policy.pt")


@pytest.mark.parametrize(
    "flags",
    [
        f"-env CartPole-v1 {EVERYTHING}",
        f"-env robot_envs:Gripper-v0 --recurrent 4 --sequence 2 {NORMALISED}",
        "-env robot_envs:Payload-v0 --privileged hidden --frame_stack 9",
        "-env vector:Pendulum-v1 -w 2",
        task_env("Blob", beside=True),
        between("bytes", "nested") + " --eval_max_steps 9",
    ],
)
def test_any_run_can_be_plotted(train, sackit, flags):
    sackit(f"--saved_model {train(f'{flags} -frames 0')} --plot it.svg")
    assert "reward" in texts_of("it.svg")


def test_a_row_turns_back_into_its_observation():
    space = spaces.Dict(
        eye=spaces.Box(0, 255, (8, 8), np.uint8),
        pair=spaces.Tuple([spaces.Discrete(3, start=2), spaces.MultiDiscrete([2, 4])]),
        ram=spaces.Box(0, 255, (50,), np.uint8),
        seed=0,
    )
    layout, seen = Layout(space), space.sample()
    np.testing.assert_equal(layout.raw(layout.row(seen)), seen)


@pytest.mark.parametrize("env", ["Pendulum-v1", "vector:Pendulum-v1", "CartPole-v1"])
def test_a_function_gets_the_episodes_that_a_policy_gets(train, env):
    folder = train(f"-env {env} -seed 4 -frames 0")
    act = run.load_policy(folder).act
    expected = run.evaluate(folder, eval_runs=3)
    assert run.evaluate(act, env, seed=4, eval_runs=3) == pytest.approx(expected, rel=1e-3)
    assert run.evaluate(act, config=folder, eval_runs=3) == pytest.approx(expected, rel=1e-3)


def test_a_controller_is_reset_clipped_and_blamed():
    class Ramp:
        def reset(self):
            self.torque = 0

        def __call__(self, seen):
            self.torque += 1.5
            return [self.torque]

    run.evaluate(Ramp(), Countdown, eval_runs=2, record="log.npz", plot="ramp.png")
    assert np.load("log.npz")["actions"].ravel().tolist() == [1.5, 2, 2] * 2
    with pytest.raises(UserError, match="is not in Box"):
        run.evaluate(lambda seen: [np.nan], Countdown)
    with pytest.raises(UserError, match="raised ZeroDivisionError"):
        run.evaluate(lambda seen: 1 / 0, Countdown)
    with pytest.raises(UserError, match="needs an env"):
        run.evaluate(Ramp())


def test_kept_policies_are_those_of_their_frames_and_change_nothing(train):
    folder = train("--keep_every 25")
    assert sorted(path.name for path in folder.glob("policy-*")) == ["policy-25.pt", "policy-50.pt"]
    assert run.evaluate(folder / "policy-50.pt") == run.evaluate(train("-frames 50"))
    assert weights(folder) == weights(train(""))


def test_a_preset_chooses_its_best_policy_on_ten_episodes(train):
    assert rows(train("--preset fast -frames 0"))[0]["eval_episodes"] == 10
    assert rows(train("--preset fast -frames 0 -eval_runs 1"))[0]["eval_episodes"] == 1


class Fickle(gym.Env):
    """Pays for changing the action, and shows nothing."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.actions = []
        return np.ones(1, "f"), {}

    def step(self, action):
        self.actions.append(action)
        return np.ones(1, "f"), len(set(self.actions[-2:])) - 1, False, len(self.actions) == 20, {}


def test_a_run_says_when_sampled_actions_score_far_better(caplog):
    folder = run.train(env=Fickle, frames=100, learning_starts=80, layer_size=8, eval_runs=5)
    assert "Add --eval_sampled" in caplog.text
    assert run.evaluate(folder, Fickle) == [0] * 5
    sampled = run.evaluate(folder, Fickle, eval_sampled=True)
    assert min(sampled) > 3
    assert run.evaluate(folder, Fickle, eval_sampled=True) == sampled
