import copy
from types import SimpleNamespace

import torch

from networks import MLP, Normalized, Normalizer


def test_it_standardises_what_it_has_seen_and_bounds_the_rest():
    noise = torch.randn(50, 700, 3, generator=torch.Generator().manual_seed(0))
    batches = torch.tensor([1e3, -2, 5]) + torch.tensor([50, 0.1, 0]) * noise
    normalizer = Normalizer(3)
    for observations in batches:
        normalizer.see(SimpleNamespace(observations=observations.numpy()))
    torch.testing.assert_close(normalizer.mean, batches.mean(dim=(0, 1)))
    torch.testing.assert_close(normalizer(batches)[..., :2], noise[..., :2], atol=0.06, rtol=0)
    assert normalizer(torch.tensor([[0.0, 0, 5], [0, 0, 6]]))[:, 2].tolist() == [0, 10]


def test_a_target_network_shares_the_statistics_and_not_the_weights():
    network = Normalized(Normalizer(3), MLP(3, 5))
    target = copy.deepcopy(network)
    assert target.normalizer is network.normalizer
    assert not set(target.parameters()) & set(network.parameters())
