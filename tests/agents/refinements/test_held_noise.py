import itertools
from collections import Counter

import numpy as np
import pytest
from support import checkpoint, replay_rows

from agents.refinements.held_noise import HeldNoise


def test_holds_follow_the_power_law_up_to_the_longest():
    held, rng = HeldNoise(4), np.random.default_rng(0)
    seeds = (held.next_seed(rng) for _ in range(30_000))
    holds = Counter(len(list(run)) for _, run in itertools.groupby(seeds))
    assert holds.keys() == {1, 2, 3, 4}
    assert [holds[k] * k**2 / holds[1] for k in (2, 3, 4)] == pytest.approx([1] * 3, rel=0.1)


@pytest.mark.parametrize("warm_up", [0, 999])
def test_successive_actions_are_alike_in_warm_up_and_after(train, warm_up):
    def likeness(hold):
        folder = train(
            f"--noise_hold {hold} --learning_starts {warm_up} -frames 600 --updates 1e-9"
        )
        actions = checkpoint(folder)["loop"]["trainer"]["replay"]["rows"][0][:, 5]
        return np.corrcoef(actions[1:], actions[:-1])[0, 1]

    assert abs(likeness(1)) < 0.15 < 0.4 < likeness(50)


def test_warmup_hold_holds_the_random_actions_and_not_the_policys_noise(train):
    flags = "-env Pendulum-v1 --warmup_hold 50 --learning_starts 100 -frames 200 --updates 0.01"
    repeats = abs(np.diff(replay_rows(train(flags))[:, 3])) < 1e-3
    assert repeats[:99].mean() > 0.3 > 10 * repeats[100:].mean()


def test_the_warm_up_may_hold_longer_than_the_policy():
    held, rng = HeldNoise(1, 50), np.random.default_rng(0)
    seeds = [held.next_seed(rng, is_warming_up=True) for _ in range(3000)]
    assert 20 < max(len(list(run)) for _, run in itertools.groupby(seeds)) <= 50
    assert held.next_seed(rng) is None
