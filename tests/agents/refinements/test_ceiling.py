from types import SimpleNamespace

import pytest
import torch

from agents.protocols import Batch
from agents.refinements.ceiling import HEADROOM, Ceiling
from agents.refinements.value_scale import ValueScale


def test_targets_stay_between_the_worst_and_the_best_reward_for_ever_while_the_scale_moves():
    values, scale = torch.tensor([[-500.0], [500.0]]), ValueScale()
    inner = SimpleNamespace(next_values=lambda *_: values, stored_values=None, policy_values=None)
    ceiling = Ceiling(inner)

    def capped(rewards, discounts):
        columns = (torch.tensor(column)[:, None] for column in (rewards, discounts))
        batch = scale(Batch(None, None, next(columns), None, next(columns), None))
        return ceiling.next_values(SimpleNamespace(preparations=[scale]), batch, None)[
            :, 0
        ].tolist()

    assert capped([2.0, 15.0], [0.9, 0.0]) == pytest.approx([15 - HEADROOM, 20 + HEADROOM])
    scale.centre += 4
    scale.spread *= 2
    assert capped([-1.0, 0.0], [0.9, 0.9]) == pytest.approx([-7 - HEADROOM, 8 + HEADROOM])
    assert capped([-1.0, -1.0], [1.0, 1.0]) == [-500, 500]  # without a discount there is no bound
