import copy

import numpy as np
import pytest
import torch
from toy_envs import SPACES

import run
from agents import api
from agents.state import as_arrays, load_state, state_of
from agents.train.isolation import restore

TASK = api.Task.of("toy", SPACES["nested"], SPACES["plain"])


def filled_replay(settings):
    replay, rng = run.build_replay(settings, TASK), np.random.default_rng(0)
    for _ in range(20):
        replay.add(rng.random(5), rng.random(3), 1.0, rng.random(5), 0.9)
    return replay


@pytest.mark.parametrize("tuned", [False, True])
def test_a_learner_takes_a_buffers_sample_and_goes_on_from_anothers_state(tuned):
    first, second = (
        run.build_learner(api.Settings(layer_size=6, seed=seed, normalize=True, tuned=tuned), TASK)
        for seed in (0, 1)
    )
    replay = filled_replay(api.Settings(per=True, replay_memory=50))
    sample = replay.sample(7)
    replay.update_priorities(sample.indices, first.update(sample).td_errors)
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    second.generator.set_state(first.generator.get_state())
    for learner in (first, second):
        learner.update(sample)
    torch.testing.assert_close(second.state_dict(), first.state_dict(), atol=0, rtol=0)


class Counting:
    """A part that is no module, with an optimiser that makes its state at its first step."""

    def __init__(self):
        self.calls, self.weight = 0, torch.ones(2, requires_grad=True)
        self.optimizer = torch.optim.SGD([self.weight], lr=0.1, momentum=0.5)

    def step(self):
        self.calls, self.weight.grad = self.calls + 1, torch.ones(2)
        self.optimizer.step()

    def state_dict(self):
        return {"calls": self.calls, "weight": self.weight}

    def load_state_dict(self, state):
        self.calls = state["calls"]
        self.weight.copy_(state["weight"])


def test_any_part_and_any_optimiser_come_back():
    first, second = Counting(), Counting()
    first.step()
    load_state({"part": second.step}, as_arrays(state_of({"part": first.step})))
    second.step()
    assert (second.calls, second.weight[0].item()) == (2, pytest.approx(1 - 0.1 - 0.15))


def test_a_generator_of_another_device_seeds_ours():
    draws = []
    for state in (0, 0, 1):
        restore(generator := torch.Generator(), np.full(16, state, np.uint8))  # CUDA's has 16 bytes
        draws.append(torch.rand(1, generator=generator).item())
    assert draws[0] == draws[1] != draws[2]
