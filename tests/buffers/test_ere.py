import numpy as np
import pytest

from buffers import PrioritizedReplay, RecentReplay, UniformReplay


def recent(kind, capacity, count, **options):
    replay = RecentReplay(kind(capacity, 1, 1, np.random.default_rng(0)), **options)
    for n in range(count):
        replay.add(n, 0, 0, 0, 0)
    return replay


def test_windows_follow_the_formula_and_start_over():
    replay = recent(UniformReplay, 10**6, 10_000, cycle=4)
    windows = []
    for _ in range(5):
        windows.append(replay.window(0))
        replay.sample(1)
    assert windows == [3671, 2500, 2500, 2500, 3671]  # 10,000 * 0.996^250, then the floor


def test_the_emphasis_fades_over_the_run():
    replay = recent(UniformReplay, 10_000, 10_000, cycle=4)
    assert [replay.window(progress) for progress in (0.5, 1)] == [6062, 10_000]  # 0.998^250


def test_a_span_spares_a_young_buffer():
    replay = recent(UniformReplay, 10**6, 30_000, cycle=4, span=10**6)
    windows = []
    for _ in range(4):
        windows.append(replay.window(0))
        replay.sample(1)
    assert windows == [30_000, 30_000, 30_000, 18_169]  # a million * 0.996^1000


@pytest.mark.parametrize(("samples", "progress"), [(15_000, 0.9), (10**6, 0.5)])
def test_with_a_span_the_emphasis_lasts_for_the_run_and_for_three_spans(samples, progress):
    replay = recent(UniformReplay, 10_000, 10_000, cycle=4, span=10_000)
    replay.samples = samples
    assert replay.window(progress) == 6062  # 0.998^250


def test_the_window_never_exceeds_the_rows_stored():
    assert recent(UniformReplay, 10_000, 30).window(0) == 30


@pytest.mark.parametrize("kind", [UniformReplay, PrioritizedReplay])
def test_after_wrapping_it_samples_exactly_the_newest_rows(kind):
    replay = recent(kind, 100, 230, smallest=5, cycle=10)
    for _ in range(12):
        window = replay.window(0)
        assert set(replay.sample(3000).observations[:, 0]) == set(range(230 - window, 230))
