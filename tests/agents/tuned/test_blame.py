"""What stays compiled, and how a user hears of what does not."""

import copy
import warnings

import numpy as np
import pytest
import torch

from agents.tuned.adam import make_recordable
from agents.tuned.tape import Tape


class Counts:
    calls = 0

    def __call__(self, x):
        doubled = x * 2
        self.calls += 1
        return doubled + 1


def branches(x):
    doubled = x * 2
    return doubled if doubled.sum() > 0 else x


@pytest.mark.parametrize(
    ("function", "code", "remedy"),
    [(Counts(), "self.calls += 1", "build_hooks"), (branches, "doubled.sum() > 0", "torch.where")],
)
def test_one_line_names_the_users_line_and_a_remedy(function, code, remedy):
    tape = Tape(function, function)
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        for _ in range(4):
            tape(np.ones(3, "f"))
    [text] = [str(warning.message) for warning in heard]
    assert "\n" not in text
    assert all(part in text for part in (__file__, code, remedy))
    assert getattr(function, "calls", 4) == 4


@pytest.mark.parametrize("kind", [torch.optim.AdamW, torch.optim.Adam, torch.optim.RMSprop])
def test_torchs_optimisers_stay_compiled_through_a_reset_and_give_torchs_weights(kind):
    def trained(layer, compiles):
        optimizer = kind(layer.parameters(), lr=0.01, weight_decay=0.5)

        def step(x):
            optimizer.zero_grad()
            layer(x).square().sum().backward()
            optimizer.step()

        if compiles:
            make_recordable(optimizer)
        tape = Tape(step, optimizer)
        for number, x in enumerate(np.random.default_rng(0).random((12, 5, 3), "f")):
            tape(x) if compiles else step(torch.tensor(x))
            if number == 5:
                optimizer.state.clear()
        assert isinstance(optimizer, kind)
        assert not tape.has_fallen_back
        assert tape.recordings <= (4 if kind is torch.optim.RMSprop else 1)
        return layer.weight

    layer = torch.nn.Linear(3, 2)
    torch.testing.assert_close(trained(copy.deepcopy(layer), True), trained(layer, False))
