import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from buffers import NStep


def test_hand_computed_rows():
    window = NStep(2, 0.5)
    assert window.push("s0", "a0", 1, "s1", False, False) == []
    assert window.push("s1", "a1", 2, "s2", False, False) == [("s0", "a0", 2, "s2", 0.25)]
    assert window.push("s2", "a2", 4, "s3", False, True) == [
        ("s1", "a1", 4, "s3", 0.25),
        ("s2", "a2", 4, "s3", 0.5),
    ]


@given(
    n=st.integers(1, 5),
    episodes=st.lists(st.tuples(st.integers(1, 8), st.sampled_from(["end", "cut", "both"]))),
)
@example(3, [(1, "end"), (2, "cut"), (7, "end"), (1, "cut"), (2, "end"), (7, "cut"), (7, "both")])
def test_agrees_with_brute_force(n, episodes):
    window, rows, expected = NStep(n, 0.9), [], []
    for episode, (length, ending) in enumerate(episodes):
        for t in range(length):
            last = t == length - 1
            flags = last and ending != "cut", last and ending != "end"
            rows += window.push((episode, t), t, t + 1.0, (episode, t + 1), *flags)
            k = min(n, length - t)
            total = pytest.approx(sum(0.9**i * (t + i + 1) for i in range(k)))
            discount = 0 if t + k == length and ending != "cut" else pytest.approx(0.9**k)
            expected.append(((episode, t), t, total, (episode, t + k), discount))
    assert rows == expected
