import copy

import numpy as np
import pytest
import torch

from agents.protocols import Batch, Experience
from agents.refinements.value_scale import RelativeValues, ValueScale

REWARDS = -np.random.default_rng(0).exponential(size=3000)


def taught(rewards, scale=None):
    scale = scale or ValueScale()
    for reward in rewards:
        scale.see(Experience.of([(0, 0, reward, 0, 0.9)]))
    return scale


def scaled(scale, rewards, discount=0.9):
    column = torch.tensor(rewards, dtype=torch.float32)[:, None]
    batch = Batch(*[column] * 6)._replace(discounts=torch.full_like(column, discount))
    return scale(batch).rewards.flatten().numpy()


def test_every_value_moves_by_the_centre_also_where_an_episode_terminates():
    scale = ValueScale()
    scale.centre.fill_(30)
    scale.spread.fill_(2)
    [first], [last] = scaled(scale, [5.0]), scaled(scale, [10.0], discount=0)
    assert first + 0.9 * last == pytest.approx((5 + 0.9 * 10 - 30) / 2)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (1, 1000)])
def test_no_unit_or_offset_matters(unit, offset):
    other = offset + unit * REWARDS
    assert scaled(taught(other), other) == pytest.approx(scaled(taught(REWARDS), REWARDS), abs=0.01)


@pytest.mark.parametrize(("spike", "growth"), [(-1e6, 1.3), (1e6, 2)])
def test_one_huge_reward_hardly_moves_the_scale(spike, growth):
    spiked = REWARDS.copy()
    spiked[2000] = spike
    assert 1 <= taught(spiked).spread.item() / taught(REWARDS).spread.item() < growth


def test_a_success_in_one_step_of_twenty_lies_two_units_above_the_centre():
    rewards = np.tile(np.concatenate([np.ones(50), -REWARDS[:950] / 1000]), 10)
    best = taught(rewards).scaled(torch.tensor(1 / (1 - 0.9)))
    assert best.item() == pytest.approx(2, rel=0.05)


def test_rare_rewards_set_the_scale():
    rare = np.zeros(3000)
    rare[::1000] = 1e-3
    assert 1 < scaled(taught(rare), [1e-3]).item() < 100


def test_a_warm_start_takes_up_a_new_unit_at_once():
    warm = ValueScale()
    warm.load_state_dict(taught(REWARDS).state_dict())
    assert taught(REWARDS[:200] / 1000, warm).spread.item() < 0.01


def test_it_goes_on_exactly_from_its_state():
    first, resumed = taught(REWARDS[:1234]), ValueScale()
    resumed.load_state_dict(first.state_dict())
    resumed.load_state(copy.deepcopy(first.state()))
    assert taught(REWARDS, first).spread == taught(REWARDS, resumed).spread


def test_a_state_weighs_less_in_the_actors_loss_the_farther_its_value_is_below_the_centre():
    values = torch.tensor([0.0, -0.75, -2.4, 2.4], requires_grad=True)

    class Given:
        next_values = stored_values = None

        def policy_values(self, *_):
            return values, None

    RelativeValues(Given()).policy_values(None, None, None)[0].sum().backward()
    assert values.grad.tolist() == pytest.approx([1, 1 / 1.25, 1 / 2.6, 1])
