import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from agents.api import native_sum_tree
from buffers import SumTree

every_tree = pytest.mark.parametrize("kind", [SumTree, native_sum_tree])


@pytest.mark.parametrize("capacity", [3, 500, 1000, 5000, 70_000])
@every_tree
@given(seed=st.integers(0, 1000), fill=st.floats(0.01, 1))
def test_agrees_with_a_plain_array(kind, capacity, seed, fill):
    rng = np.random.default_rng(seed)
    tree, plain = kind(capacity), np.zeros(capacity)
    for _ in range(4):
        indices = rng.integers(max(1, int(capacity * fill)), size=50)  # with duplicates
        values = 10 ** rng.uniform(-8, 8, 50)
        tree.set(indices, values)
        for index, value in zip(indices, values, strict=True):
            plain[index] = value
    masses = rng.random(40) * plain.sum()
    assert tree.total() == pytest.approx(plain.sum(), rel=1e-12)
    assert tree.largest() == plain.max()
    assert np.array_equal(tree.find(masses), plain.cumsum().searchsorted(masses, side="right"))
    for index in (0, capacity // 3, capacity):
        assert tree.mass_before(index) == pytest.approx(plain[:index].sum(), rel=1e-12)
    edges = np.concatenate([plain.cumsum()[plain > 0], [0, -1, 2 * plain.sum()]])
    assert (plain[tree.find(edges)] > 0).all()


@every_tree
def test_a_huge_value_leaves_no_trace(kind):
    tree = kind(5000)
    tree.set(np.array([0, 1]), np.array([1e-8, 1e8]))
    tree.set(np.array([1]), 1e-8)
    assert (tree.total(), tree.largest()) == (2e-8, 1e-8)
