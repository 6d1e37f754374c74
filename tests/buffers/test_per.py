import numpy as np
import pytest

from buffers import PrioritizedReplay


def with_errors(errors, capacity=None, **options):
    replay = PrioritizedReplay(capacity or len(errors), 1, 1, np.random.default_rng(0), **options)
    for n in range(len(errors)):
        replay.add(n, 0, 0, 0, 0)
    replay.update_priorities(np.arange(len(errors)), np.array(errors))
    return replay


def test_rows_are_drawn_by_error_to_the_power_of_alpha_in_strata():
    errors = np.array([1.0, -2.0, 0.0, 8.0])
    priorities = (abs(errors) + 1e-5) ** 0.6
    counts = np.bincount(with_errors(errors, capacity=9).sample(10_000).indices)
    assert counts == pytest.approx(10_000 * priorities / priorities.sum(), abs=2)


@pytest.mark.parametrize(("progress", "beta"), [(0, 0.4), (0.5, 0.7), (1, 1)])
def test_weights_undo_the_bias_by_the_end_of_the_run(progress, beta):
    sample = with_errors([1.0, 4.0], alpha=1).sample(10, progress)
    expected = np.where(sample.indices == 0, 1, 0.25**beta)
    assert sample.weights[:, 0] == pytest.approx(expected, rel=1e-4)


def test_weights_are_relative_to_the_batch_not_to_the_buffer():
    assert with_errors([0.0, 1e4, 1e4], alpha=1).sample(7).weights.tolist() == [[1.0]] * 7


def test_new_rows_enter_at_the_largest_current_priority():
    replay = with_errors([2.0, 1e6], capacity=4, alpha=1)
    replay.add(2, 0, 0, 0, 0)
    replay.update_priorities(np.array([1, 2]), np.array([1.0, 1.0]))
    replay.add(3, 0, 0, 0, 0)
    assert replay.state()["priorities"] == pytest.approx([2, 1, 1, 2], abs=1e-4)


@pytest.mark.parametrize("window", [1, 2, 4, 6])
def test_inside_a_wrapped_window_frequencies_match_priorities(window):
    replay = with_errors([1.0] * 6, alpha=1)
    replay.add(6, 0, 0, 0, 0)
    replay.add(7, 0, 0, 0, 0)
    errors = np.array([1.0, 2.0, 500.0, 3.0, 4.0, 5.0])
    replay.update_priorities(np.arange(6), errors)
    expected = errors * np.isin(np.arange(6), [1, 0, 5, 4, 3, 2][:window])
    counts = np.bincount(replay.sample(10_000, window=window).indices, minlength=6)
    assert counts == pytest.approx(10_000 * expected / expected.sum(), abs=2)
    assert not counts[expected == 0].any()
