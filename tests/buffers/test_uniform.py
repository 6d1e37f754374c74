import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from buffers import (
    LossAdjustedReplay,
    PrioritizedReplay,
    RecencyReplay,
    RecentReplay,
    UniformReplay,
)

KINDS = {
    "uniform": UniformReplay,
    "per": PrioritizedReplay,
    "lap": LossAdjustedReplay,
    "ere": lambda *args: RecentReplay(UniformReplay(*args), 0.9, 2, 5),
    "ere with per": lambda *args: RecentReplay(PrioritizedReplay(*args), 0.9, 2, 5),
}
every_kind = pytest.mark.parametrize("kind", KINDS)


def filled(kind, capacity, count, seed=0):
    replay = KINDS[kind](capacity, 2, 3, np.random.default_rng(seed))
    for n in range(count):
        replay.add([n, n + 0.25], [n, -n, 1], n + 0.5, [n + 1, n + 1.25], n % 2)
    return replay


@every_kind
@given(capacity=st.integers(1, 40), count=st.integers(1, 100), progress=st.floats(0, 1))
def test_samples_are_whole_rows_that_are_still_stored(kind, capacity, count, progress):
    replay = filled(kind, capacity, count)
    sample = replay.sample(7, progress)
    n = sample.observations[:, :1]
    assert len(replay) == min(capacity, count)
    assert ((count - capacity <= n) & (n < count)).all()
    assert np.array_equal(sample.observations, n + np.array([0, 0.25]))
    assert np.array_equal(sample.actions, np.hstack([n, -n, n * 0 + 1]))
    assert np.array_equal(sample.rewards, n + 0.5)
    assert np.array_equal(sample.next_observations, sample.observations + 1)
    assert np.array_equal(sample.discounts, n % 2)
    assert np.array_equal(sample.indices, n[:, 0] % capacity)
    assert np.array_equal(sample.weights, np.ones((7, 1)))
    assert all(field.dtype == np.float32 for field in sample[:-1])


@every_kind
@given(capacity=st.integers(1, 40), count=st.integers(1, 100))
def test_a_restored_buffer_goes_on_identically(kind, capacity, count):
    original, restored = filled(kind, capacity, count), filled(kind, capacity, 0, seed=1)
    original.update_priorities(original.sample(7).indices, np.arange(7.0))
    original.add([0, 0], [0, 0, 0], 0, [0, 0], 0)
    restored.load_state(original.state())
    for _ in range(3):
        samples = [replay.sample(7, 0.5) for replay in (original, restored)]
        assert all(np.array_equal(a, b) for a, b in zip(*samples, strict=True))


def test_every_row_is_equally_likely():
    counts = np.bincount(filled("uniform", 8, 13).sample(40_000).indices)
    assert counts / 40_000 == pytest.approx([1 / 8] * 8, abs=0.01)


def test_a_large_state_comes_in_pieces_and_back_in_order():
    original, restored = (filled("uniform", 600_000, 0) for _ in range(2))
    original.rows[:] = np.arange(600_000)[:, None]
    original.added = 700_000
    state = original.state()
    assert len(state["rows"]) > 1
    restored.load_state(state)
    assert np.array_equal(restored.rows, original.rows)


def test_recency_draws_half_of_a_batch_from_the_newest_quarter_of_a_wrapped_ring():
    replay = RecencyReplay(UniformReplay(100, 1, 1, np.random.default_rng(0)), power=2)
    for number in range(130):
        replay.add([number], [0], 0, [0], 1)
    drawn = replay.sample(50_000).observations[:, 0]
    assert set(drawn.tolist()) == set(range(30, 130))
    assert np.mean(drawn >= 105) == pytest.approx(0.5, abs=0.01)
