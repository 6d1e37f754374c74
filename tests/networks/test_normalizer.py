import copy
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from networks import MLP, Normalized, Normalizer
from networks.normalizer import robust_moments

NOISE = np.random.default_rng(0).normal(size=(6000, 1))


def taught(observations, normalizer=None, envs=4):
    normalizer = normalizer or Normalizer(observations.shape[1])
    for rows in observations.astype(np.float32).reshape(-1, envs, observations.shape[1]):
        normalizer.see(SimpleNamespace(observations=rows))
    return normalizer


def standardised(normalizer, observations):
    return normalizer(torch.tensor(observations, dtype=torch.float32)).numpy()


def test_the_moments_leave_an_outlier_out():
    means, variances = robust_moments(np.array([[1.0], [2], [3], [4], [5], [1e5]]))
    assert (means.item(), variances.item()) == pytest.approx((3, 2))


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-12, 0), (1e12, 0), (0.1, 1e3)])
def test_no_unit_or_offset_matters(unit, offset):
    observations = offset + unit * NOISE
    result = standardised(taught(observations), observations)
    assert result == pytest.approx(standardised(taught(NOISE), NOISE), abs=0.01)
    assert (result.mean(), result.std()) == pytest.approx((0, 0.9), abs=0.1)


@pytest.mark.parametrize(("every", "value"), [(1000, 1e5), (3, -9999), (2, 3e38)])
def test_glitches_and_sentinels_leave_the_scale_alone(every, value):
    observations = NOISE.copy()
    observations[::every] = value
    normalizer = taught(observations)
    result = standardised(normalizer, NOISE)
    assert (result.mean(), result.std()) == pytest.approx((0, 0.9), abs=0.1)
    assert abs(standardised(normalizer, [[value]]).item()) == 10


def test_a_number_that_never_varied_is_hidden_until_it_does():
    normalizer = taught(np.full((2000, 1), 5.0))
    assert standardised(normalizer, [[5], [5.05], [-100]]).tolist() == [[0], [0], [0]]
    switched = np.full((2000, 1), 5.0)
    switched[7] = 6
    assert 0.5 < standardised(taught(switched, normalizer), [[6]]).item() <= 10


def test_the_scale_tightens_as_a_controller_does():
    normalizer = taught(np.concatenate([100 * NOISE[:1000], NOISE, NOISE, NOISE]))
    assert normalizer.variance.sqrt().item() == pytest.approx(1, rel=0.5)


def warm_started():
    warm = Normalizer(1)
    warm.load_state_dict(taught(300 + NOISE).state_dict())
    return warm


def test_an_early_sentinel_does_not_spoil_a_warm_start():
    observations = 300 + NOISE[:400]
    observations[1::30] = -9999
    assert taught(observations, warm_started(), envs=1).mean.item() == pytest.approx(300, abs=0.1)


def test_a_warm_start_follows_readings_that_have_left_their_range():
    moved = taught(1400 + NOISE[:400], warm_started(), envs=1)
    assert moved.mean.item() == pytest.approx(1400, abs=0.2)


def test_it_goes_on_exactly_from_its_state():
    first, resumed = taught(NOISE[:3004]), Normalizer(1)
    resumed.load_state_dict(first.state_dict())
    resumed.load_state(copy.deepcopy(first.state()))
    assert taught(NOISE, first).variance == taught(NOISE, resumed).variance


def test_a_target_network_shares_the_statistics_and_not_the_weights():
    network = Normalized(Normalizer(3), MLP(3, 5))
    target = copy.deepcopy(network)
    assert target.normalizer is network.normalizer
    assert not set(target.parameters()) & set(network.parameters())
