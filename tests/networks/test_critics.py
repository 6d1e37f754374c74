import math

import pytest
import torch

from networks import D2RL, MLP, IQNCritic, ScalarCritic


def layer(dense, member, inputs):
    return inputs @ dense.weight[member] + dense.bias[member, 0]


def slow_features(trunk, member, inputs):
    hidden = layer(trunk.layers[0], member, inputs).relu()
    for dense in trunk.layers[1:]:
        joined = torch.cat([hidden, inputs], -1) if isinstance(trunk, D2RL) else hidden
        hidden = layer(dense, member, joined).relu()
    return hidden


def test_d2rl_appends_the_input_before_layers_two_to_four():
    shapes = [tuple(dense.weight.shape) for dense in D2RL(4, 16).layers]
    assert shapes == [(4, 16), (20, 16), (20, 16), (20, 16)]


@pytest.mark.parametrize("trunk_class", [MLP, D2RL])
def test_batched_twins_equal_two_separate_different_networks(trunk_class):
    generator = torch.Generator().manual_seed(0)
    critic = ScalarCritic(trunk_class(7, 16, 2, generator), 16, None, generator)
    inputs = torch.randn(6, 7, generator=generator)
    values = critic(inputs[:, :4], inputs[:, 4:])
    slow = [layer(critic.head, m, slow_features(critic.trunk, m, inputs)) for m in range(2)]
    torch.testing.assert_close(values, torch.stack(slow))
    assert all(not torch.equal(*parameter) for parameter in critic.parameters())


@pytest.mark.parametrize("choices", [None, 3])
def test_the_folded_iqn_head_equals_multiplying_each_tau_into_the_features(choices):
    generator = torch.Generator().manual_seed(0)
    critic = IQNCritic(MLP(4, 16, 2, generator), 16, choices, generator)
    inputs, taus = torch.randn(7, 4, generator=generator), torch.rand(5, generator=generator)
    slow = torch.empty(2, 7, choices or 1, 5)
    for member in range(2):
        for j, tau in enumerate(taus):
            cosines = torch.tensor([math.cos(math.pi * i * tau) for i in range(64)])
            embedded = layer(critic.embedding, member, cosines).relu()
            features = slow_features(critic.trunk, member, inputs)
            slow[member, :, :, j] = layer(critic.head, member, features * embedded)
    torch.testing.assert_close(critic(inputs, taus=taus), slow if choices else slow[:, :, 0])
