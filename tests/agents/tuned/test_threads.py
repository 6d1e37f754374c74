import pytest
import torch

from agents.train.machine import using_threads
from agents.tuned.threads import Governor


def test_it_leaves_contended_threads_and_comes_back_when_they_are_free():
    now, seconds = [0.0], {1: 0.008, 2: 0.004}

    def update():
        now[0] += seconds[torch.get_num_threads()]

    def mean_time(calls):
        start = now[0]
        for _ in range(calls):
            governor.run(update)
        return (now[0] - start) / calls

    governor = Governor(2, clock=lambda: now[0])
    with using_threads(2):
        assert mean_time(5000) == pytest.approx(0.004, rel=0.03)
        seconds[2] = 0.3
        assert mean_time(10_000) == pytest.approx(0.008, rel=0.05)
        seconds[2] = 0.004
        mean_time(3000)
        assert mean_time(5000) == pytest.approx(0.004, rel=0.03)


def test_it_finds_the_number_of_fast_cores():
    now, used, seconds = [0.0], [], {10: 0.005, 5: 0.002, 2: 0.004, 1: 0.007}

    def update():
        now[0] += seconds[used[-1]]

    governor = Governor(10, clock=lambda: now[0], use=used.append)
    for _ in range(5000):
        governor.run(update)
    assert now[0] / 5000 == pytest.approx(0.002, rel=0.1)
