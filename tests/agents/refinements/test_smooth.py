from types import SimpleNamespace

import pytest
import torch

from agents.protocols import Batch
from agents.refinements.lr_decay import LinearDecay
from agents.refinements.smooth import Smoothness
from agents.temperature import Temperature


def test_the_loss_is_the_mean_absolute_change_of_continuous_actions_within_an_episode():
    def actor(observations):
        return SimpleNamespace(mode=lambda: observations)

    now, following = torch.zeros(2, 3), torch.tensor([[0.2, -0.6, 1.0]] * 2)
    batch = Batch(now, None, None, following, torch.tensor([[0.9], [0.0]]), None)
    loss = Smoothness(0.5, 2).actor_loss(SimpleNamespace(actor=actor), batch, actor(now))
    assert loss.flatten().tolist() == pytest.approx([0.2, 0])


def test_discrete_actions_are_refused(sackit):
    assert "continuous" in sackit("-env CartPole-v1 --smooth 0.1", status=2)


@pytest.mark.parametrize(("progress", "cap"), [(0, 0.4), (0.5, 0.1), (1, 0.01)])
def test_the_temperatures_cap_falls_with_the_square_of_the_rates(progress, cap):
    temperature = Temperature(1.0, target_entropy=5, least=0.01, most=0.4)
    LinearDecay([temperature.optimizer], temperature, 0.0)(progress)
    temperature.update(torch.tensor(0.0))
    assert temperature.value().item() == pytest.approx(cap)


@pytest.mark.parametrize(("progress", "share"), [(0, 1), (0.6, 1), (0.7, 0.8), (1, 0.2)])
def test_the_rates_hold_until_their_fall_begins(progress, share):
    temperature = Temperature(lr=1.0)
    LinearDecay([temperature.optimizer], temperature, 0.2, start=0.6)(progress)
    assert temperature.optimizer.param_groups[0]["lr"] == pytest.approx(share)
