"""A learner with a preset, in a loop that shows it nothing but batches."""

import gymnasium as gym
import numpy as np
import pytest
import torch

import buffers
import run
from agents import api

ENV = gym.make("Pendulum-v1")
TASK = api.Task.of("Pendulum-v1", ENV.observation_space, ENV.action_space, 200)
SCALED = {"normalize": True, "return_scale": True, "layer_size": 8}


def errors_and_learner(compiled, reward_unit=1.0, **flags):
    rng = np.random.default_rng(0)
    replay = buffers.UniformReplay(200, 3, 1, rng)
    observation = ENV.reset(seed=0)[0]
    for action in np.float32(rng.uniform(-1, 1, (200, 1))):
        following, reward, *_ = ENV.step(2 * action)
        replay.add(observation, action, reward * reward_unit, following, 0.975)
        observation = following
    learner = run.build_learner(api.Settings(**flags), TASK)
    update = api.compiled(learner) if compiled else learner.update
    errors = [update(replay.sample(32)).td_errors.abs().mean().item() for _ in range(8)]
    return errors, learner


@pytest.mark.parametrize("compiled", [False, True])
def test_a_preset_keeps_errors_within_the_range_of_scaled_returns(compiled):
    errors, _ = errors_and_learner(compiled, preset="fast", **SCALED)
    assert 0 < min(errors) <= max(errors) < 10


def test_the_unit_of_rewards_makes_no_difference():
    errors, _ = errors_and_learner(False, preset="fast", **SCALED)
    in_other_units, _ = errors_and_learner(False, 1024.0, preset="fast", **SCALED)
    assert in_other_units == pytest.approx(errors, rel=1e-3)


def test_the_compiled_update_learns_the_same_statistics_as_the_plain_one():
    expected, plain = errors_and_learner(False, preset="fast", **SCALED)
    errors, compiled = errors_and_learner(True, preset="fast", **SCALED)
    assert errors == pytest.approx(expected, rel=1e-2)
    for ours, theirs in zip(compiled.statistics, plain.statistics, strict=True):
        torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
