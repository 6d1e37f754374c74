import itertools

import pytest
import torch

from agents.quantile import QuantileReturn, quantile_losses


@pytest.mark.parametrize("kappa", [0.0, 0.3, 1.0])
def test_the_loss_equals_a_triple_loop(kappa):
    generator = torch.Generator().manual_seed(0)
    values, targets = (
        torch.randn(2, 7, 5, generator=generator),
        torch.randn(7, 4, generator=generator),
    )
    taus, expected = torch.rand(5, generator=generator), torch.zeros(2, 7, 5)
    for critic, row, i, j in itertools.product(range(2), range(7), range(5), range(4)):
        error = float(targets[row, j] - values[critic, row, i])
        huber = error**2 / 2 / kappa if abs(error) < kappa else abs(error) - kappa / 2
        expected[critic, row, i] += abs(float(taus[i]) - (error < 0)) * huber / 4
    torch.testing.assert_close(quantile_losses(values, targets, taus, kappa), expected)


def test_a_fit_to_a_skewed_distribution_recovers_its_quantiles():
    taus = torch.tensor([0.1, 0.3, 0.5, 0.7, 0.9])
    samples = -(1 - (torch.arange(1000) + 0.5) / 1000).log()  # exponential
    values = torch.zeros(1, 1, 5, requires_grad=True)
    optimizer = torch.optim.SGD([values], lr=1)
    for _ in range(200):
        optimizer.zero_grad()
        quantile_losses(values, samples[None], taus, 0.01).sum().backward()
        optimizer.step()
    torch.testing.assert_close(values.flatten(), -(1 - taus).log(), atol=0.01, rtol=0)


def test_taus_are_fresh_and_stratified():
    returns, generator = QuantileReturn(5), torch.Generator().manual_seed(0)
    first, second = returns.taus(generator), returns.taus(generator)
    assert (first * 5).floor().tolist() == [0, 1, 2, 3, 4]
    assert not torch.equal(first, second)


def test_targets_take_the_minimum_at_each_tau_and_the_actor_each_twins_mean():
    values = torch.tensor([[[0.0, 6.0]], [[2.0, 3.0]]])
    assert QuantileReturn(2).pessimistic(values).tolist() == [[0, 3]]
    assert QuantileReturn(2).expected(values).flatten().tolist() == [3, 2.5]
