import pytest
import torch

from agents.protocols import Batch, Experience
from agents.refinements.reward_scale import RewardScale


def scaled(scale, *rewards):
    batch = Batch(*[torch.tensor(rewards)[:, None]] * 6)
    scale.see(Experience.of_batch(batch))
    return scale(batch).rewards[:, 0].tolist()


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_rewards_come_to_the_size_asked_for_whatever_their_unit(unit):
    scale = RewardScale(2.0)
    assert scaled(scale, unit * 1.0, unit * -7.0) == pytest.approx([0.4, -2.8], rel=1e-4)  # rms 5
    assert scaled(scale, unit * 13.0, unit * 9.0)[0] == pytest.approx(26 / 75**0.5, rel=1e-4)


def test_rewards_that_are_all_zero_stay_so():
    assert scaled(RewardScale(1.0), 0.0, 0.0) == [0, 0]
