import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from agents.ipc.wire import array_hook, split_arrays
from buffers import ImageReplay, NStep, UniformReplay

CUTS = [8, 13, 18, 24]  # two floats, and three frames


def pair(capacity):
    """Ours, and the obvious one that stores every byte of every row as a float."""
    inner, plain = (UniformReplay(capacity, n, 1, np.random.default_rng(0)) for n in (8, 24))
    return ImageReplay(inner, capacity, CUTS), plain


def episodes(lengths, n_step):
    rng, window = np.random.default_rng(0), NStep(n_step, 0.9)
    for length in lengths:
        frames = [rng.integers(0, 256, 5, np.uint8)] * 3
        frames += [rng.integers(0, 256, 5, np.uint8) for _ in range(length)]
        vectors = rng.random((length + 1, 2), np.float32).view(np.uint8)
        seen = [np.hstack([v, *frames[t : t + 3], np.uint8(0)]) for t, v in enumerate(vectors)]
        for t in range(length):
            yield from window.push(seen[t], 0.5, 1.0, seen[t + 1], t == length - 1, False)


@given(st.integers(1, 12), st.lists(st.integers(1, 7), min_size=1, max_size=6), st.integers(1, 3))
def test_rebuilt_stacks_equal_stored_ones_across_episodes_wrapping_and_resuming(
    capacity, lengths, n
):
    ours, plain = pair(capacity)
    for index, row in enumerate(episodes(lengths, n)):
        ours.add(*row)
        plain.add(*row)
        if index % 5 == 2:
            text = json.dumps(split_arrays(ours.state(), arrays := []))
            ours = pair(capacity)[0]
            ours.load_state(json.loads(text, object_hook=array_hook(lambda i: np.array(arrays[i]))))
        for found, expected in zip(ours.sample(9), plain.sample(9), strict=True):
            np.testing.assert_array_equal(found, expected)


def test_a_frame_is_kept_once_and_goes_with_its_last_row():
    ours = pair(100)[0]
    for row in episodes([1000], 3):
        ours.add(*row)
    # The last frame of a row carries a byte of padding here, so each is kept in two forms.
    assert 200 <= len(ours.frames.numbers) <= len(ours.frames.frames) <= 2 * (100 + 6)
