import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler

from agents.tuned.adam import FusedAdam
from agents.tuned.tape import Eager, Tape


def test_a_dead_units_moments_never_become_denormal_and_its_weight_stays():
    weight = torch.tensor([0.05])
    optimizer, history = FusedAdam([weight], lr=3e-4), []
    for step in range(2000):
        weight.grad = torch.tensor([0.0 if step else 1.0])
        optimizer.step()
        history.append(weight.item())
    assert optimizer.state[weight]["exp_avg"].abs() > torch.finfo(torch.float32).tiny
    assert history[500] == history[-1] < 0.05


@pytest.mark.parametrize(
    "schedule",
    [partial(lr_scheduler.CosineAnnealingLR, T_max=7), partial(lr_scheduler.StepLR, step_size=2)],
)
def test_torchs_schedulers_move_it_under_a_tape_as_they_move_torchs_adam(schedule):
    def descend(optimizer_class, runner):
        weight = torch.ones(3, requires_grad=True)
        optimizer = optimizer_class([weight], lr=0.1)

        def step(target):
            optimizer.zero_grad()
            (weight - target).square().sum().backward()
            optimizer.step()

        scheduler, call = schedule(optimizer), runner(step, optimizer)
        for _ in range(6):
            call(np.float32([3, -1, 0]))
            scheduler.step()
        return weight

    expected = descend(torch.optim.Adam, lambda step, _: Eager(step))
    torch.testing.assert_close(descend(FusedAdam, Tape), expected)


def test_it_takes_the_state_of_torchs_adam():
    weights = [torch.ones(2, requires_grad=True) for _ in range(2)]
    theirs, ours = torch.optim.Adam(weights[:1], lr=0.1), FusedAdam(weights[1:], lr=5)
    weights[0].grad = torch.tensor([1.0, -2.0])
    theirs.step()
    ours.load_state_dict(copy.deepcopy(theirs.state_dict()))
    for weight, optimizer in zip(weights, (theirs, ours), strict=True):
        weight.data, weight.grad = torch.ones(2), torch.tensor([0.5, 3.0])
        optimizer.step()
    torch.testing.assert_close(*weights)


@pytest.mark.parametrize(
    ("change", "weight"),
    [(lambda o: o.param_groups[0].__ior__({"lr": 0.5}), 0.5), (lambda o: o.state.clear(), 0.99)],
)
def test_its_groups_and_state_can_be_changed_as_torchs_can(change, weight):
    parameter = torch.ones(1, requires_grad=True)
    change(optimizer := FusedAdam([parameter], lr=0.01))
    optimizer.zero_grad()
    parameter.sum().backward()
    optimizer.step()
    assert parameter.item() == pytest.approx(weight)
