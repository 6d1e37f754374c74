import math

import pytest
import torch
from support import checkpoint

from agents.protocols import Batch, Experience
from agents.refinements.histogram import EvenBins, HistogramReturn, WideningBins
from agents.refinements.wary import WaryReturn
from agents.sac import SAC
from agents.temperature import Temperature
from networks import MLP, GaussianActor


def test_the_value_is_the_mean_of_the_bins_and_the_target_takes_the_lower_critic():
    returns = HistogramReturn(EvenBins(3))  # at -5, 0 and 5
    logits = torch.tensor([[[0.2, 0.3, 0.5]], [[0.5, 0.4, 0.1]]]).log()
    assert returns.expected(logits).flatten().tolist() == pytest.approx([1.5, -2.0])
    assert returns.pessimistic(logits).item() == pytest.approx(-2.0)


@pytest.mark.parametrize(("target", "centre"), [(1.0, 1.0), (40.0, 5.0)])
def test_the_loss_is_the_cross_entropy_against_a_gaussian(target, centre):
    predicted = [0.2, 0.3, 0.5]
    density = [math.exp(-((x - centre) ** 2) / (2 * 3.75**2)) for x in (-5, 0, 5)]
    expected = -sum(d * math.log(p) for d, p in zip(density, predicted, strict=True)) / sum(density)
    logits, targets = torch.tensor([[predicted]]).log(), torch.tensor([[target]])
    assert HistogramReturn(EvenBins(3)).losses(logits, targets, None).item() == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("pessimism", "value"), [(1, -5), (0.5, -2.5), (0, 0)])
def test_pessimism_goes_from_the_critics_mean_to_their_minimum(pessimism, value):
    logits = 99 * torch.eye(2)[:, None]  # one critic says -5, and the other 5
    assert HistogramReturn(EvenBins(2), pessimism=pessimism).pessimistic(
        logits
    ).item() == pytest.approx(value)


def test_auto_pessimism_is_the_targets_alone_for_2000_rows_after_a_termination():
    logits, returns, values = 99 * torch.eye(2)[:, None], WaryReturn(EvenBins(2)), []
    for discounts in ([0.9, 0.5], [0.9, 0.0], [0.9] * 1999, [0.9], [0.0]):
        returns.see(Experience.of([(0, 0, 0, 0, discount) for discount in discounts]))
        values.append(returns.pessimistic(logits).item())
        assert returns.expected(logits).min().item() == pytest.approx(0)
    assert values == pytest.approx([0, -5, -5, 0, -5])
    resumed = WaryReturn(EvenBins(2))
    resumed.load_state_dict(returns.state_dict())
    assert resumed.pessimistic(logits).item() == pytest.approx(-5)


@pytest.mark.parametrize(("env", "wary"), [("Pendulum-v1", False), ("CartPole-v1", True)])
def test_a_run_tells_a_termination_from_a_time_limit(train, env, wary):
    folder = train(f"-env {env} -frames 300 --return_scale --bins 11 --pessimism auto")
    assert (checkpoint(folder)["learner"]["returns.calm"] < 2000) == wary


def test_the_priority_is_the_mean_of_each_critics_error_under_auto_pessimism():
    class Opposed(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.logits = torch.nn.Parameter(99 * torch.eye(2)[:, None])  # -5 and 5

        def forward(self, *inputs, taus):
            return self.logits * 1

    learner = SAC(
        GaussianActor(MLP(1, 2), 2, 1), Opposed(), Temperature(), returns=WaryReturn(EvenBins(2))
    )
    update = learner.update(Batch(*[torch.zeros(1, 1)] * 6), with_actor=False)
    assert update.td_errors.item() == pytest.approx(5)  # the error of their mean is 0


@pytest.mark.parametrize(
    ("targets", "mean"),
    [([0.03], 0.03), ([-700.0], -700), ([1.0] * 99 + [-500.0], -4.01), ([1e9], 1490)],
)
def test_widening_bins_learn_the_true_mean_of_their_targets(targets, mean):
    returns = HistogramReturn(WideningBins(64))
    logits = torch.zeros(1, len(targets), 64, requires_grad=True)
    returns.losses(logits, torch.tensor(targets)[:, None], None).sum().backward()
    # The gradient is the predicted distribution less the wanted one, whose mean is the optimum.
    wanted = (returns.bins.with_prior(logits).softmax(-1) - logits.grad).mean(dim=1)
    tolerance = 0.15 if mean == 1490 else 0.002  # the edge cuts the Gaussian off
    assert (wanted * returns.bins.values).sum().item() == pytest.approx(mean, rel=tolerance)


def test_a_new_critic_with_widening_bins_has_values_near_zero():
    logits = torch.randn(2, 100, 64, generator=torch.Generator().manual_seed(0))
    assert HistogramReturn(WideningBins(64)).means(logits).abs().max() < 1
