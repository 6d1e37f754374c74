import math

import pytest
import torch
from support import checkpoint

from agents.histogram import HistogramReturn
from agents.observers import Experience, Statistics
from agents.protocols import Batch
from agents.wary import WaryReturn


def test_the_value_is_the_mean_of_the_bins_and_the_target_takes_the_lower_critic():
    returns = HistogramReturn(3)  # at -5, 0 and 5
    logits = torch.tensor([[[0.2, 0.3, 0.5]], [[0.5, 0.4, 0.1]]]).log()
    assert returns.expected(logits).flatten().tolist() == pytest.approx([1.5, -2.0])
    assert returns.pessimistic(logits).item() == pytest.approx(-2.0)


@pytest.mark.parametrize(("target", "centre"), [(1.0, 1.0), (40.0, 5.0)])
def test_the_loss_is_the_cross_entropy_against_a_gaussian(target, centre):
    predicted = [0.2, 0.3, 0.5]
    density = [math.exp(-((x - centre) ** 2) / (2 * 3.75**2)) for x in (-5, 0, 5)]
    expected = -sum(d * math.log(p) for d, p in zip(density, predicted, strict=True)) / sum(density)
    logits, targets = torch.tensor([[predicted]]).log(), torch.tensor([[target]])
    assert HistogramReturn(3).losses(logits, targets, None).item() == pytest.approx(expected)


@pytest.mark.parametrize(("pessimism", "value"), [(1, -5), (0.5, -2.5), (0, 0)])
def test_pessimism_goes_from_the_critics_mean_to_their_minimum(pessimism, value):
    logits = 99 * torch.eye(2)[:, None]  # one critic says -5, and the other 5
    assert HistogramReturn(2, pessimism=pessimism).pessimistic(logits).item() == pytest.approx(
        value
    )


@pytest.mark.parametrize("shown", ["rows", "batches"])
def test_auto_pessimism_is_the_targets_alone_for_2000_rows_after_a_termination(shown):
    logits, returns, values = 99 * torch.eye(2)[:, None], WaryReturn(2), []
    observer = Statistics(returns) if shown == "rows" else None
    for discounts in ([0.9, 0.5], [0.9, 0.0], [0.9] * 1999, [0.9], [0.0]):
        if observer:
            observer.see(Experience.of([(0, 0, 0, 0, discount) for discount in discounts]))
            discounts = [0.0]  # an old termination, sampled again
        returns.observe(Batch(*[torch.tensor(discounts)[:, None]] * 6))
        values.append(returns.pessimistic(logits).item())
        assert returns.expected(logits).min().item() == pytest.approx(0)
    assert values == pytest.approx([0, -5, -5, 0, -5])
    resumed = WaryReturn(2)
    resumed.load_state_dict(returns.state_dict())
    assert resumed.pessimistic(logits).item() == pytest.approx(-5)


@pytest.mark.parametrize(("env", "wary"), [("Pendulum-v1", False), ("CartPole-v1", True)])
def test_a_run_tells_a_termination_from_a_time_limit(train, env, wary):
    folder = train(f"-env {env} -frames 300 --return_scale --bins 11 --pessimism auto")
    assert (checkpoint(folder)["learner"]["returns.calm"] < 2000) == wary
