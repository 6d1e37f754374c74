from types import SimpleNamespace

import pytest
import torch
from torch import nn

import networks
from networks.rms_norm import RMSNorm


def test_the_loss_is_on_changes_in_units_of_their_size_and_skips_terminations():
    model = networks.Dense(2, 1, 1, None)
    model.weight.data, model.bias.data = torch.tensor([[[1.0], [0]]]), torch.zeros(1, 1, 1)
    critic = networks.Predicting(networks.ScalarCritic(nn.Identity(), 2, members=1), model, 3)
    seen, ones = torch.tensor([[2.0], [0], [1]]), torch.ones(3, 1)
    batch = SimpleNamespace(
        observations=seen,
        next_observations=seen + torch.tensor([[10.0], [-10], [10]]),
        discounts=torch.tensor([[0.9], [0.9], [0]]),
        weights=ones / 2,
    )
    losses = critic.critic_loss(None, batch, critic(seen, ones))
    assert losses.flatten().tolist() == pytest.approx([1.5 * (2 - 1) ** 2, 1.5 * (0 + 1) ** 2, 0])


def test_rms_norm_is_torchs():
    rows = torch.randn(2, 5, 4)
    torch.testing.assert_close(
        RMSNorm((2, 1, 4))(rows), nn.functional.rms_norm(rows, [4], eps=1e-6)
    )
