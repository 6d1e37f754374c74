"""The tuned path gives what plain torch gives, or says so and steps aside."""

import array
import itertools
import random
import sys
import warnings
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest
import torch
from torch import nn

from agents.api import FusedAdam
from agents.tuned.tape import Eager, Tape, undisturbed
from agents.tuned.watch import Watch

GAIN = 1.0


class Model(nn.Module):
    offset = 0.0

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(3, 5), nn.Linear(5, 2)
        self.scale, self.shift = torch.ones(()), torch.zeros(2)
        self.kind, self.factors, self.extra = "relu", [1.0, 2.0], None
        self.number, self.array = np.float32(1), np.ones(2)
        self.options = SimpleNamespace(nested={"power": 1})

    def forward(self, x):
        y = self.last(getattr(torch, self.kind)(self.first(x))) * self.scale + self.shift
        y = y * self.factors[1] * self.number * float(self.array[1]) * GAIN + self.offset
        return y ** self.options.nested["power"] + (0 if self.extra is None else self.extra)


def history(runner, change=None, inside=None, model_class=Model, calls=7):
    """Outputs, final weights and gradients, with `change` made before the fifth call."""
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = model_class()
        optimizer = (FusedAdam if runner is Tape else torch.optim.Adam)(model.parameters(), lr=0.01)
        extra = inside(model, optimizer) if inside else lambda y: y

        def step(x):
            loss = extra(model(x)).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss.detach()

        call, losses = Tape(step, model) if runner is Tape else Eager(step), []
        for index, x in enumerate(np.random.default_rng(0).random((calls, 4, 3), np.float32)):
            if change and index == 4:
                change(model, optimizer)
            losses.append(float(call(x)))
        gradients = [p.grad for p in model.parameters() if p.requires_grad]
        return losses, model.state_dict(), gradients, torch.rand(1)


def assign(name, value):
    return lambda model, _: setattr(model, name, value() if callable(value) else value)


CHANGES = {
    ".data": lambda m, _: setattr(m.first.weight, "data", m.first.weight.data * 0.5),
    "vector_to_parameters": lambda m, _: nn.utils.vector_to_parameters(
        torch.linspace(-1, 1, 32), m.parameters()
    ),
    "a rebound tensor": assign("shift", lambda: torch.ones(2)),
    "a rebound submodule": lambda m, o: [setattr(m, "last", nn.Linear(5, 2).requires_grad_(False))],
    "requires_grad": lambda m, _: m.first.requires_grad_(False),
    "a forward hook": lambda m, _: m.first.register_forward_hook(lambda _, x, y: 2 * y),
    "a gradient hook": lambda m, _: m.last.weight.register_hook(lambda g: -g),
    "a string": assign("kind", "tanh"),
    "a list item": lambda m, _: m.factors.__setitem__(1, 3.0),
    "a numpy scalar": assign("number", np.float32(2)),
    "a numpy array's item": lambda m, _: m.array.__setitem__(1, 3),
    "None": assign("extra", 1.5),
    "a nested dict": lambda m, _: m.options.nested.update(power=2),
    "an attribute that hides the class's": assign("offset", 1.0),
    "the optimiser's betas": lambda _, o: o.param_groups[0].update(betas=(0.5, 0.9)),
    "the optimiser's rate": lambda _, o: o.param_groups[0].update(lr=0.1),
    "the optimiser's state": lambda m, o: o.state[m.last.bias].update(exp_avg=torch.ones(2)),
}


def assert_same(ours, theirs):
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("name", CHANGES)
def test_after_a_change_the_very_next_call_is_right_and_still_tuned(name):
    expected = history(Eager, CHANGES[name])
    assert expected[0] != history(Eager)[0]
    assert_same(history(Tape, CHANGES[name]), expected)


@pytest.mark.parametrize(
    ("holder", "name"), [(globals(), "GAIN"), (Model, "offset")], ids=["global", "class"]
)
def test_so_it_is_after_a_change_of_a_global_or_a_class(monkeypatch, holder, name):
    def outcome(runner):
        with monkeypatch.context() as patch:
            setter = patch.setitem if isinstance(holder, dict) else patch.setattr
            return history(runner, lambda *_: setter(holder, name, 3.0))

    assert_same(outcome(Tape), outcome(Eager))


def test_a_rebound_tensor_of_one_equal_number_is_not_taken_for_the_old_one():
    owner = SimpleNamespace(scale=torch.ones(1))
    tape, x = Tape(lambda x: x * owner.scale, owner), np.ones(1, np.float32)
    tape(x)
    owner.scale = owner.scale.clone()
    tape(x)
    owner.scale += 1
    assert tape(x) == 2


def counting(model, _):
    calls = 0

    def scaled(y):
        nonlocal calls
        calls += 1
        return y * (3 if calls > 5 else 1)

    return scaled


def in_a_list(model, _):
    seen = []
    return lambda y: [seen.append(1), y * len(seen)][1]


def iterating(model, _):
    calls = itertools.count()
    return lambda y: y * (3 if next(calls) > 5 else 1)


def caught(model, _):
    def careful(y):
        try:
            return y * (2 if y.sum() > 1 else 1)
        except Exception:
            return y

    return careful


def drawing(model, _):
    rng = np.random.default_rng(0)
    return lambda y: y * (2 if rng.random() < 0.2 else 1)


def setting(name, new):
    return lambda m, _: lambda y: [setattr(m, name, new(m)), y][1]


STEPPING_ASIDE = {
    "item": (lambda *_: lambda y: y * (2 if y.sum() > 1 else 1), "looks at the values"),
    "tolist": (lambda *_: lambda y: y * max(y.tolist()[0]), r"\.tolist"),
    "numpy": (lambda *_: lambda y: y * float(y.detach().numpy().max()), r"\.numpy"),
    "asarray": (lambda *_: lambda y: y * float(np.asarray(y.detach()).max()), r"\.numpy"),
    "a mask": (lambda *_: lambda y: y[y > -0.5], "looks at the values"),
    "an exception that is caught": (caught, "looks at the values"),
    "a counter in a closure": (counting, "variable in a closure"),
    "a growing list": (in_a_list, "changes a list"),
    "an iterator": (iterating, "iterator"),
    "numpy's random numbers": (drawing, "outside torch"),
    "a counter in an attribute": (setting("number", lambda m: m.number + 1), "attribute 'number'"),
    "a tensor that is rebound": (setting("shift", lambda m: m.shift + 1), "attribute 'shift'"),
    ".data": (lambda m, _: lambda y: [setattr(m.shift, "data", m.shift + 1), y][1], r"\.data"),
    "seeding": (
        lambda *_: lambda y: [torch.default_generator.manual_seed(1), y + torch.rand(2)][1],
        "seeds",
    ),
    "the learning rate": (lambda _, o: lambda y: y * o.param_groups[0]["lr"], "learning rate"),
}


@pytest.mark.parametrize("name", STEPPING_ASIDE)
def test_what_needs_python_on_every_call_runs_directly_and_the_user_is_told(name):
    inside, reason = STEPPING_ASIDE[name]
    with pytest.warns(UserWarning, match=f"Using plain autograd.*{reason}"):
        ours = history(Tape, inside=inside)
    assert_same(ours, history(Eager, inside=inside))


def test_pythons_own_random_numbers_are_not_frozen_or_spent():
    tape, x = Tape(lambda x: x * random.random(), None), np.ones(1)
    random.seed(0)
    expected = [random.random() for _ in range(3)]
    random.seed(0)
    with pytest.warns(UserWarning, match="outside torch"):
        assert [tape(x)[0] for _ in range(3)] == expected


def test_gradients_that_add_up_over_calls_do_so():
    weight = nn.Parameter(torch.ones(2))
    tape = Tape(lambda x: (weight * x).sum().backward(), None)
    with pytest.warns(UserWarning, match="does not do the same thing"):
        for _ in range(3):
            tape(np.float32([1, 2]))
    assert weight.grad.tolist() == [3, 6]


def test_a_value_that_keeps_changing_ends_in_plain_torch():
    owner = SimpleNamespace(scale=0)
    tape = Tape(lambda x: x * owner.scale, owner)
    with pytest.warns(UserWarning, match="keep changing"):
        for owner.scale in range(14):
            assert tape(np.ones(1, np.float32)) == owner.scale


def test_an_input_of_another_dtype_is_not_cast():
    tape = Tape(lambda x: x * 2, None)
    assert [tape(np.array([x]))[0] for x in (1, 0.5)] == [2, 1]


class Regularised(nn.Sequential):
    def __init__(self):
        layers = nn.Linear(3, 6, bias=False), nn.BatchNorm1d(6), nn.Dropout(0.4), nn.Linear(6, 2)
        super().__init__(*layers)

    def forward(self, x):
        return super().forward(x) + torch.tensor([0.5, 1.0]).add_(1)


def test_recording_moves_no_statistic_and_spends_no_random_number():
    options = {"model_class": Regularised, "calls": 20}  # past the first of the later recordings
    assert_same(history(Tape, **options), history(Eager, **options))


@pytest.mark.parametrize("runner", [Eager, Tape])
def test_a_weight_that_is_stepped_before_its_second_backward_pass_is_the_same_error(runner):
    encoder = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    optimizer = (FusedAdam if runner is Tape else torch.optim.Adam)(encoder.parameters(), lr=0.1)

    def step(x):
        features = encoder(x)
        features.sum().backward(retain_graph=True)
        optimizer.step()
        features.square().sum().backward()

    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        (Tape(step, encoder) if runner is Tape else Eager(step))(np.ones((2, 3), np.float32))


def test_an_operation_without_a_kernel_goes_to_torch_between_native_segments():
    def function(x):
        return (x.exp().cumsum(1) * 2).logsumexp(0) + 1

    with warnings.catch_warnings(action="error"):
        tape, x = Tape(function, None), np.random.default_rng(0).random((3, 4), np.float32)
        np.testing.assert_allclose(tape(x), Eager(function)(x), rtol=1e-6)
    assert [operation.name for operation in tape.program.in_torch] == ["cumsum", "logsumexp"]


def imports_its_scale(x):
    from scale_of_a_test import SCALE

    return x * SCALE


@pytest.mark.parametrize("kind", range(5))
def test_rarer_changes_count_from_the_very_next_call(kind, monkeypatch):
    monkeypatch.setitem(sys.modules, "scale_of_a_test", module := ModuleType("scale_of_a_test"))
    weight, line, square = nn.Parameter(torch.ones(3)), torch.ones(9), torch.arange(9.0).view(3, 3)
    numbers, weight.scale, module.SCALE = array.array("d", [1]), 1.0, 1.0
    function, change, expected = [
        (lambda x: x * weight.scale, lambda: setattr(weight, "scale", 3.0), [3, 3, 3]),
        (imports_its_scale, lambda: setattr(module, "SCALE", 3.0), [3, 3, 3]),
        (lambda x: x * line.sum(), lambda: setattr(line, "data", line.data[:3]), [3, 3, 3]),
        (lambda x: x * square[1], square.t_, [1, 4, 7]),
        (lambda x: x * numbers[0], lambda: numbers.__setitem__(0, 3), [3, 3, 3]),
    ][kind]
    tape, ones = Tape(function, None), np.ones(3, np.float32)
    with undisturbed(tape):  # which does not count for code of a user's
        tape(ones)
        change()
        assert tape(ones).tolist() == expected
    assert not tape.has_fallen_back


def test_a_run_of_sackits_own_parts_looks_once_a_segment_and_any_other_at_each_update(
    train, monkeypatch
):
    looks, unchanged = [], Watch.unchanged
    monkeypatch.setattr(Watch, "unchanged", lambda watch: looks.append(1) or unchanged(watch))
    train("-frames 220 --eval_runs 0")
    assert len(looks) < 20
    train("-frames 220 --eval_runs 0 --parts own_parts.curiosity")
    assert len(looks) > 400
