import numpy as np
import pytest
import torch
from support import checkpoint, replay_rows

import buffers
from agents.protocols import Batch, Experience
from agents.refinements.return_scale import ReturnScale


def assert_standardises(learner, observations):
    seen = observations[: int(learner["actor.normalizer.count"].item())]
    assert len(seen) >= len(observations) / 2  # the rest waits for the next estimate
    assert learner["actor.normalizer.mean"] == pytest.approx(seen.mean(0), abs=1e-6)
    assert learner["actor.normalizer.variance"] == pytest.approx(seen.var(0), rel=0.1)


@pytest.mark.parametrize("sampling", ["", "-per 1 -ere 1 --ere_min 3 --ere_eta 0.9"])
def test_statistics_are_those_of_the_stored_rows_however_they_are_sampled(train, sampling):
    state = checkpoint(train(f"--normalize --reward_scale 1 {sampling}"))
    [rows], learner = state["loop"]["trainer"]["replay"]["rows"], state["learner"]
    assert_standardises(learner, rows[:, :5])
    assert learner["preparation0.mean_square"] == pytest.approx(np.mean(rows[:, 8] ** 2), rel=1e-4)


def test_the_largest_return_so_far_is_scaled_to_five():
    scale = ReturnScale()
    for reward, discount in [(2, 0.5), (3, 0.0), (-3.5, 0.5), (1, 0.5)]:  # 2, 4, -3.5, -0.75
        scale.see(Experience.of([(0, 0, reward, 0, discount)]))
    batch = Batch(*[torch.tensor([[2.0], [-1.0]])] * 6)
    assert scale(batch).rewards.flatten().tolist() == [2.5, -1.25]


def test_each_env_has_a_running_return_of_its_own():
    scale = ReturnScale()
    for envs, rewards, discounts in [
        ([0, 2], [2, -3], [0.5, 0.5]),  # 2 and -3
        ([0, 0, 1, 2], [3, 1, 0.5, -3.5], [0.5, 0, 0.5, 0.5]),  # 4 and 3; 0.5; -5
    ]:
        columns = [None, None, np.array(rewards), None, np.array(discounts)]
        scale.see(Experience(columns, np.array(envs)))
    assert (scale.largest.item(), scale.state().tolist()) == (5, [0, 0.25, -2.5])


def test_statistics_of_many_envs_are_those_of_the_stored_rows(train):
    state = checkpoint(train("--normalize --reward_scale 1 -w 5 -n_step 3"))
    [rows], learner = state["loop"]["trainer"]["replay"]["rows"], state["learner"]
    assert_standardises(learner, rows[:, :5])
    assert learner["preparation0.mean_square"] == pytest.approx(np.mean(rows[:, 8] ** 2), rel=1e-4)


@pytest.mark.parametrize("ere", [0, 1])
def test_a_buffer_that_changes_only_add_still_gets_every_row(train, monkeypatch, ere):
    class Doubling(buffers.UniformReplay):
        def add(self, *row):
            super().add(*row)
            super().add(*row)

    monkeypatch.setattr(buffers, "UniformReplay", Doubling)
    assert len(replay_rows(train(f"-w 3 -ere {ere}"))) == 120
