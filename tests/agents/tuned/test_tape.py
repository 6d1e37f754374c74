import os
import shlex
import subprocess
import sys
from itertools import product

import numpy as np
import pytest
import torch
from support import EVERYTHING, REFINED, ROOT
from torch import nn
from toy_envs import SPACES

import run
from agents import api
from agents.config.flags import parse_command_line
from agents.train.machine import using_threads
from agents.tuned.tape import Eager, Tape
from networks.policy import SquashedGaussian


def batches(size, task, count):
    rng = np.random.default_rng(0)
    for _ in range(count):
        observations, following = rng.standard_normal((2, size, task.observation_size), np.float32)
        rewards, discounts, weights = rng.random((3, size, 1), np.float32)
        yield observations, task.actions.random(size, rng), rewards, following, discounts, weights


def assert_same_training(tuned, plain, tape, size, task):
    eager = Eager(lambda *rows: plain.update(api.Batch(*rows)))
    for batch in batches(size, task, 4):
        for ours, theirs in zip(tape(*batch), eager(*batch), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4)
    expected = plain.state_dict()
    for name, tensor in tuned.state_dict().items():
        # Adam's first moment is the gradient, smoothed. Rounding can flip a ReLU that sits at zero,
        # which changes one row's share of one unit's gradient, so compare whole tensors.
        assert (tensor - expected[name]).norm() <= 1e-3 * expected[name].norm() + 1e-8, name


@pytest.mark.parametrize("actions", ["plain", "scalar", "discrete"])
@pytest.mark.parametrize("add_ons", ["", EVERYTHING, REFINED, "-a 0.2 --weight_decay 0.1 -dist"])
@pytest.mark.parametrize(
    "sizes",
    ["-layer_size 9 -bs 7", "-layer_size 1 -bs 1", "-layer_size 192 -bs 200 --threads 2"],
)
def test_values_gradients_and_steps_match_autograd(actions, add_ons, sizes):
    task = api.Task.of("toy", SPACES["nested"], SPACES[actions])
    flags = f"{add_ons} {sizes} -lr_a 1e-6 -lr_c 1e-6"
    given = parse_command_line(shlex.split(flags))
    settings = api.Settings(**given)
    tuned, plain = (run.build_learner(api.Settings(**given, tuned=t), task) for t in (True, False))
    with using_threads(api.pick_threads(settings)):
        trainer, other = (run.build_trainer(settings, task, each) for each in (tuned, plain))
        for each, (seen, action, reward, *rest, _) in product(
            (trainer, other), batches(1, task, 9)
        ):
            row = seen[0], action[0], reward.item(), rest[0][0], 0.9
            each.store(api.Experience.of([row]))  # for the statistics
        tape = trainer.cycle[0]
        assert isinstance(tape, Tape)
        assert_same_training(tuned, plain, tape, settings.batch, task)


class OwnActor(nn.Module):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(3, 8), nn.LayerNorm(8), nn.GELU(), nn.Linear(8, 3))
        self.log_std = nn.Parameter(torch.zeros(3))

    def forward(self, observations):
        return SquashedGaussian(self.net(observations), self.log_std)


class OwnCritic(nn.Module):
    def __init__(self):
        super().__init__()
        self.twins = nn.ModuleList(
            nn.Sequential(nn.Linear(6, 8), nn.ReLU(inplace=True), nn.Linear(8, 1)) for _ in range(2)
        )

    def forward(self, observations, actions, taus):
        return torch.stack([twin(torch.cat([observations, actions], 1)) for twin in self.twins])


def test_a_users_own_modules_train_the_same_with_and_without_a_tape():
    def learner(optimizer):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            parts = OwnActor(), OwnCritic(), api.Temperature(1.0, -3, optimizer=optimizer)
        return api.SAC(*parts, optimizer=optimizer, generator=torch.Generator().manual_seed(0))

    tuned, plain = learner(api.FusedAdam), learner(torch.optim.Adam)
    tape = Tape(lambda *rows: tuned.update(api.Batch(*rows)), tuned)
    assert_same_training(
        tuned, plain, tape, 7, api.Task.of("toy", SPACES["plain"], SPACES["plain"])
    )
    assert plain.actor.log_std.abs().min() > 0


def test_a_new_shape_is_recorded_anew():
    tape = Tape(lambda x: x.sum(dim=0), None)
    assert tape(np.ones((3, 2), np.float32)).tolist() == [3, 3]
    assert tape(np.ones((1, 2), np.float32)).tolist() == [1, 1]


OPERATIONS = {
    "an argument used twice": lambda x: (y := x.exp()) * y + y.mT.sum(),
    "a view that outlives its base's other uses": lambda x: (y := x + 1)[0] * (y * 2).neg()[1],
    "a square matrix and its own transpose": lambda x: (y := x[0, :, :3] + 1) + y.T,
    "a constant changed in place": lambda x: torch.zeros(4).add_(x[0, 0]),
    "sums over each axis": lambda x: [x.sum(0), x.sum(1), x.sum((0, 2)), x.mT.mean(1), x.mean()],
    "minima": lambda x: [x.amin(0), x.amin(1), *x.min(0), *x.min(2), x.amin(0, keepdim=True)],
    "options": lambda x: [
        torch.add(x, x, alpha=3),
        torch.rsub(x, 1, alpha=2),
        x.clamp(min=0),
        x**3,
    ],
    "other dtypes": lambda x: [
        x.double() * 0.1,
        (x >= 0) * 2,
        (x >= 0) + (x <= 1),
        (x >= 0).sum(1),
    ],
    "products": lambda x: [
        x[0].T @ x[1],
        x[0, :, :1] @ x[1, :1],
        torch.addmm(x[0, :, :3], x[0], x[1].T, beta=2),
    ],
    "clipping to tensors": lambda x: x.clamp(x[0] - 1, x[1] + 1),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_operations_give_what_torch_gives(name):
    tape, rng = Tape(OPERATIONS[name], None), np.random.default_rng(0)
    for _ in range(3):
        x = rng.standard_normal((2, 3, 4), np.float32)
        for ours, theirs in zip(tape(x), Eager(OPERATIONS[name])(x), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6, strict=True)


def with_numbers_for_each(x):
    rows = [x[0] * 1, x[1] * 2]
    torch._foreach_addcmul_(rows, [x[2], x[3]], [x[4], x[5]], torch.tensor([0.1, 0.2]))
    return torch.cat(rows)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "function",
    [
        lambda x: nn.functional.huber_loss(x, x.flip(0)) + (x * 2).cumsum(0).mean(),
        lambda x: nn.functional.mse_loss(x, x.flip(0)) * 1,
        lambda x: nn.functional.binary_cross_entropy(x.sigmoid(), x.flip(0).sigmoid()) + x.sum(),
        lambda x: nn.functional.pairwise_distance(x, x.flip(0)) * 1,
        lambda x: torch.linalg.qr(x[:, :7] * 1)[1] * 1,
        lambda x: x.sum().softmax(0),
        with_numbers_for_each,
    ],
)
def test_an_operation_that_is_left_to_torch_keeps_to_its_result(function):
    x = np.random.default_rng(0).standard_normal((7, 17), np.float32)
    np.testing.assert_allclose(Tape(function, None)(x), Eager(function)(x), atol=1e-5)


def test_an_out_that_would_grow_steps_aside():
    with pytest.warns(UserWarning, match="resize its `out`"):
        result = Tape(lambda x: torch.add(x, 1, out=torch.empty(0)), None)(np.ones(2, np.float32))
    assert result.tolist() == [2, 2]


def test_large_tensors_of_any_sizes_share_memory_once_they_are_dead():
    def shrinking(x):
        for _ in range(12):
            x = x[1000:].cumsum(0) / 1e6
        return x.sum()

    x, tape = np.ones(2**19, np.float32), Tape(shrinking, None)
    assert tape(x) == pytest.approx(Eager(shrinking)(x), rel=1e-4)
    assert max(tape.program.memory.starts.values()) < 3 * x.nbytes


@pytest.mark.parametrize("with_actor", [True, False])
def test_compiled_is_the_learners_update(with_actor):
    task = api.Task.of("toy", SPACES["nested"], SPACES["plain"])
    tuned, plain = (run.build_learner(api.Settings(layer_size=9), task) for _ in range(2))
    update = api.compiled(tuned)
    results = [(update(b, with_actor), plain.update(b, with_actor)) for b in batches(7, task, 3)]
    for ours, theirs in results:
        torch.testing.assert_close(ours, theirs, atol=1e-5, rtol=1e-4)


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_forked_child_trains_after_its_parent_has():
    program = """
import multiprocessing, run
def train(): run.train(frames=103, learning_starts=100, eval_runs=0, vector="sync", threads=2)
train()
child = multiprocessing.get_context("fork").Process(target=train)
child.start(); child.join(60); status = child.exitcode; child.kill()
assert status == 0
"""
    subprocess.run(
        [sys.executable, "-c", program], env=os.environ | {"PYTHONPATH": str(ROOT)}, check=True
    )
