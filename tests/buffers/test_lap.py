import numpy as np
import pytest

from buffers import LossAdjustedReplay


def test_small_errors_share_one_priority_and_no_row_is_weighted():
    replay = LossAdjustedReplay(9, 1, 1, np.random.default_rng(0))
    for n in range(4):
        replay.add(n, 0, 0, 0, 0)
    replay.update_priorities(np.arange(4), np.array([0.0, 0.7, -32.0, 243.0]))
    sample = replay.sample(15_000, progress=0.5)
    assert np.bincount(sample.indices) == pytest.approx([1000, 1000, 4000, 9000], abs=2)
    assert (sample.weights == 1).all()
