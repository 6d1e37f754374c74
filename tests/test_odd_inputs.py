"""Unusual spaces, keys and values either work or are refused, and never go wrong in silence."""

import warnings
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
from feature_envs import PICTURE, Features
from gymnasium import spaces
from small import Walk, train
from support import replay_rows

import networks
import run
from agents.errors import RunError, UserError
from agents.protocols import Experience


def batch_of(make):
    return lambda num_envs=2: gym.vector.SyncVectorEnv([make] * num_envs)


alone_and_batched = pytest.mark.parametrize(
    "given", [lambda make: make, batch_of], ids=["alone", "batched"]
)


def test_a_choice_may_have_an_empty_box_of_parameters():
    class Valves(Walk):
        rates = spaces.Tuple([spaces.Box(0, 1, (size,)) for size in (1, 1, 0)])
        action_space = spaces.Tuple([spaces.Discrete(3), rates])

        def step(self, action):
            assert self.action_space.contains(action)
            return super().step(action)

    action = run.load_policy(train(Valves, preset="fast")).act(np.zeros(1, "f"))
    assert Valves.action_space.contains(action)


@alone_and_batched
def test_batch_info_adds_up_over_the_repeats_of_an_action(given):
    class Bumps(Walk):
        def cost(self):
            return 3.0 * (self.time % 2)

    rows = replay_rows(train(given(Bumps), action_repeat=2, batch_info="cost"))
    assert set(rows[:, 2]) == {3}


@alone_and_batched
@pytest.mark.parametrize("cost", [np.ones(2), np.inf, np.nan], ids=["vector", "inf", "nan"])
def test_batch_info_that_is_not_one_finite_number_stops_the_run(given, cost):
    class Costly(Walk):
        def cost(self):
            return cost if np.ndim(cost) or self.time == 3 else 0.0

    with pytest.raises(RunError, match="batch_info"):
        train(given(Costly), batch_info="cost")


def test_the_memory_check_counts_the_steps_of_each_sequence():
    class Wide(Walk):
        observation_space = spaces.Box(-1, 1, (20_000,))

        def seen(self):
            return np.zeros(20_000, "f")

    sizes = {"recurrent": 8, "batch_size": 256, "replay_memory": 100, "frames": 0}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("agents.config.capacity.usable_memory", lambda: 4 * 2**30)
        with pytest.raises(UserError, match="--sequence"):
            train(Wide, sequence=1024, **sizes)
        assert not Path("runs").exists()
        train(Wide, sequence=1, **sizes)


@pytest.mark.parametrize(
    ("key", "part", "names"),
    [
        ("action", PICTURE, ["observation", "image", "state"]),
        ("next_state", PICTURE, ["observation", "image", "state"]),
        ("state", PICTURE, ["observation", "state", "memory_state"]),
        ("", Walk.observation_space, ["observation", "state"]),
    ],
    ids=["action", "next_state", "state", "empty"],
)
def test_onnx_inputs_have_the_printed_names_whatever_the_keys_are(capsys, key, part, names):
    class Keyed(Walk):
        observation_space = spaces.Dict([("v", Walk.observation_space), (key, part)])

        def seen(self):
            return {name: space.high for name, space in self.observation_space.items()}

    folder = train(Keyed, recurrent=2, sequence=2)
    assert not run.load_policy(folder).task.privileged
    run.evaluate(folder, env=Keyed, export="policy.onnx")
    inputs = onnxruntime.InferenceSession("policy.onnx").get_inputs()
    assert [node.name for node in inputs] == names
    printed = capsys.readouterr().out
    assert all(f"  {name}: " in printed for name in names)


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [("learning_rate", "--lr_a and --lr_c"), ("buffer_size", "--replay_memory")],
)
def test_another_librarys_name_is_answered_with_the_flag_that_it_means(theirs, ours):
    with pytest.raises(UserError, match=f"Here that is {ours}"):
        train(Walk, **{theirs: 1})


def test_privileged_critics_take_read_only_rows_without_a_warning():
    observations = np.float32([[0, 0, 1], [0, 0, 3]])
    observations.flags.writeable = False
    critic = networks.Privileged(None, slice(2, 3))
    with warnings.catch_warnings(action="error"):
        critic.see(Experience([observations, None, np.zeros(2), None, None], np.zeros(2, int)))
    [mean] = [value for name, value in critic.state_dict().items() if name.endswith("mean")]
    assert mean.tolist() == [2]


class TooLong(Features):
    def info(self):
        return {"action_mask": np.ones(4, np.int8)}


class TooShort(Features):
    def action_masks(self):
        return np.ones(1, np.int8)


class OnlyInStep(Features):
    def info(self):
        return {"action_mask": self.legal()} if self.time else {}


@pytest.mark.parametrize("kind", [TooLong, TooShort, OnlyInStep])
def test_an_unfit_mask_of_a_batched_simulator_stops_the_run_unless_masks_are_off(kind):
    env = batch_of(lambda: gym.wrappers.TimeLimit(kind("discrete"), 5))
    with pytest.raises((UserError, RunError), match="mask"):
        train(env)
    train(env, masks=False)
