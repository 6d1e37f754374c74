"""The GPU's code, on CPU tensors: against numpy's buffers, and under CUDA's rules."""

from collections import Counter
from contextlib import closing
from functools import partial

import numpy as np
import pytest
import torch
from batched_envs import KINDS, Points, Scripted
from hypothesis import given
from hypothesis import strategies as st
from pretend_gpu import PretendGPU
from support import (
    EVERYTHING,
    NORMALISED,
    PREDICTING,
    REFINED,
    TINY,
    checkpoint,
    rows,
    task_env,
    weights,
)

import buffers
import run
from agents import api
from agents.collect.batched import open_here
from agents.envs.recipe import Recipe
from agents.errors import RunError
from agents.train import hints
from buffers.on_device import DeviceNStep, DeviceReplay, PrioritizedDeviceReplay
from scripts import check_gpu

SMALL = {"layer_size": 8, "bs": 7, "learning_starts": 20, "repm": 200, "device": "cuda"}


def pair(kind):
    sizes = lambda: (20, 2, 1, np.random.default_rng(0))  # noqa: E731
    if kind == "uniform":
        return buffers.UniformReplay(*sizes()), DeviceReplay(*sizes(), "cpu")
    if kind == "lap":
        ours = PrioritizedDeviceReplay(*sizes(), "cpu", alpha=0.4, beta=None, floor=1)
        return buffers.LossAdjustedReplay(*sizes()), ours
    ours = PrioritizedDeviceReplay(*sizes(), "cpu", alpha=0.6, beta=0.4)
    return buffers.PrioritizedReplay(*sizes()), ours


@pytest.mark.parametrize("window", [None, 9])
@pytest.mark.parametrize("kind", ["uniform", "per", "lap"])
def test_replay_holds_and_draws_what_numpys_does(kind, window):
    (theirs, ours), rng = pair(kind), np.random.default_rng(1)
    for count in (5, 1, 30, 7):
        columns = [rng.random((count, *shape), "f") for shape in ((2,), (1,), (), (2,), ())]
        theirs.extend(*columns)
        ours.extend(*columns)
        indices, errors = rng.permutation(len(ours))[:4], 3 * rng.random(4, "f")
        theirs.update_priorities(indices, errors)
        ours.update_priorities(torch.tensor(indices), torch.tensor(errors))
    assert np.array_equal(ours.rows, theirs.rows)
    expected, found = (replay.sample(100_000, 0.5, window) for replay in (theirs, ours))
    shares = [np.bincount(sample.indices, minlength=20) / 1e5 for sample in (expected, found)]
    assert shares[1] == pytest.approx(shares[0], abs=0.005)
    first = [np.unique(sample.indices, return_index=True)[1] for sample in (expected, found)]
    for wanted, column in zip(expected, found, strict=True):
        assert column[first[1]].numpy() == pytest.approx(wanted[first[0]], rel=1e-5)
    for source, target in zip((theirs, ours), reversed(pair(kind)), strict=True):
        target.load_state(source.state())
        for key in source.state().keys() - {"rng"}:
            assert np.allclose(target.state()[key], source.state()[key])


episodes = st.lists(st.tuples(st.integers(2, 7), st.booleans()), min_size=1, max_size=4)


@pytest.mark.parametrize("kind", ["tensors", "tensors without the last"])
@given(st.lists(episodes, min_size=1, max_size=4), st.integers(1, 4))
def test_a_simulator_gives_the_rows_and_episodes_that_it_gives_through_the_host(kind, endings, n):
    def played(on_device, calls):
        make = partial(KINDS[kind], partial(Scripted, endings), len(endings))
        with closing(open_here(Recipe("()", info_keys=("success",), factory=make))) as group:
            collector, found = api.Collector([group], 0), set()
            assert api.stays_on(collector, "cpu")
            collector = api.DeviceCollector(collector) if on_device else collector
            window = (DeviceNStep if on_device else buffers.VectorNStep)(n, 0.5, len(endings))
            for _ in range(calls):
                collector.send(np.float32([[env / 8, 0.5] for env in range(len(endings))]))
                if len((new := window.push(collector.receive()))[1]):
                    found |= set(map(tuple, np.column_stack(new[0]).astype("f").tolist()))
            collector.settle()
            return found, [(total, total.facts) for total in collector.finished]

    (ours, returns), (theirs, expected) = played(True, 20), played(False, 20)
    assert returns == expected
    assert ours <= theirs <= played(True, 20 + n)[0]


@pytest.fixture
def gpu(monkeypatch):
    with PretendGPU(monkeypatch) as mode:
        yield mode


def crossings_in(gpu, monkeypatch, owner, name):
    """Of each call of that method."""
    method, found = getattr(owner, name), []

    def counted(*arguments):
        before = gpu.crossings.copy()
        method(*arguments)
        found.append(gpu.crossings - before)

    monkeypatch.setattr(owner, name, counted)
    return found


@pytest.mark.parametrize(
    "flags",
    ["", REFINED, f"{NORMALISED} --lap --normalize", PREDICTING, f"{EVERYTHING} -env CartPole-v1"],
)
def test_an_update_copies_only_its_random_numbers_in_and_reads_nothing_out(
    gpu, monkeypatch, train, flags
):
    updates, stores = (crossings_in(gpu, monkeypatch, api.Trainer, n) for n in ("learn", "store"))
    train(f"{flags} --device cuda -frames 30")
    assert updates == [Counter({"in": 3 if "-per" in flags or "--lap" in flags else 1})] * 10
    if "--normalize" not in flags and "--return_scale" not in flags:  # see the next test
        assert not any(crossed["out"] for crossed in stores)


def test_the_statistics_wait_for_the_device_once_in_a_hundred_steps(gpu, monkeypatch, train):
    stores = crossings_in(gpu, monkeypatch, api.Trainer, "store")
    train("--normalize --return_scale auto --device cuda -frames 600 --learning_starts 599")
    assert 0 < sum(bool(crossed["out"]) for crossed in stores[300:]) <= 3


@pytest.mark.parametrize("scale", ["return_scale", "reward_scale"])
def test_a_step_of_a_simulator_on_the_device_makes_none_either(gpu, monkeypatch, scale):
    steps = crossings_in(gpu, monkeypatch, api.SyncLoop, "step")
    env, more = partial(Points, device="cuda"), {"per": 1, "n_step": 3}
    monkeypatch.setattr(hints, "LOOKS", 0)  # of the first few steps
    folder = run.train(env=env, worker=4, frames=100, updates=1, **SMALL | more | {scale: 1})
    assert steps[5:] == [Counter({"in": 3})] * 20  # the first have numpy's random actions
    run.train(env=env, worker=4, frames=100, updates=1, normalize=1, **SMALL | more)
    assert (
        sum(bool(step["out"]) for step in steps[30:]) <= 3
    )  # at which the normaliser makes an estimate
    assert checkpoint(folder)["ledger"]["episodes"] == 4
    for frames, device in [(120, "cpu"), (140, "cuda")]:
        env = partial(Points, device=device)
        run.train(env=env, resume=folder, frames=frames, device=device, tuned=0)
    assert rows(folder)[-1]["frame"] == 140


def test_a_non_finite_number_on_the_device_is_named_and_never_stored(gpu):
    class Breaks(Points):
        def step(self, actions):
            return super().step(actions * (torch.nan if self.time == 7 else 1))

    with pytest.raises(RunError, match="training env 0 returned a non-finite"):
        run.train(env=lambda: Breaks(4, "cuda"), frames=60, eval_runs=0, info="it", **SMALL)
    assert np.isfinite(checkpoint("runs/it")["loop"]["trainer"]["replay"]["rows"][0]).all()


def test_statistics_on_the_device_are_those_on_the_host(gpu, train):
    flags = f"{TINY} -w 3 -frames 18 --normalize --reward_scale 1 --tuned 0"
    host, device = (checkpoint(train(f"{flags} --device {d}"))["learner"] for d in ("cpu", "cuda"))
    for name in host:
        assert device[name] == pytest.approx(host[name], abs=1e-6)


@pytest.mark.parametrize(
    "flags",
    [
        f"{TINY} -per 1 --per_beta 1 -n_step 3 --normalize",
        f"{task_env('Blob')} --shift 2 --lap",
        f"{TINY} --parts own_parts.rmsprop",
    ],
)
def test_resuming_is_exact(gpu, train, sackit, flags):
    whole, half = (train(f"{flags} --device cuda -frames {frames}") for frames in (36, 28))
    sackit(f"--resume {half} -frames 36")
    assert weights(half) == weights(whole)


def test_an_export_leaves_the_normaliser_on_its_device(gpu, train, sackit):
    folder = train(f"{TINY} --normalize -frames 0")
    assert "return" in sackit(f"--saved_model {folder} --device cuda --export it.onnx")


def test_a_torch_without_cuda_is_named(sackit, monkeypatch):
    monkeypatch.setattr(torch.version, "cuda", None)
    assert "has no CUDA" in sackit(f"{TINY} --device cuda:99", status=2)


@pytest.mark.slow
def test_the_check_for_a_real_gpu_passes_on_the_cpu():
    assert check_gpu.check(["fast", "--device", "cpu"]) == 0


def test_the_check_goes_on_after_a_failure_and_reports_each(capfd):
    assert check_gpu.check(["plain", "memory", "--device", "cuda:99"]) == 1
    printed = capfd.readouterr().out
    assert printed.count("FAILED plain") == printed.count("FAILED memory") == 2
    assert printed.endswith("FAILED: plain, memory\n")


@pytest.mark.parametrize("flags", ["", "-per 1"])
def test_a_diverged_learner_is_blamed_and_not_the_env(gpu, sackit, flags):
    said = sackit(f"{TINY} -env Pendulum-v1 -lr_c 1e20 --device cuda {flags}", status=1)
    assert "Lower the learning rates" in said


def test_a_parts_optimiser_follows_it_to_the_device(gpu):
    layer = torch.nn.Linear(2, 1)
    optimizer = api.FusedAdam(layer.parameters(), lr=0.1)
    before = layer.to("cuda").bias.item()
    layer(torch.ones(1, 2, device="cuda")).sum().backward()
    optimizer.step()
    assert layer.bias.item() == pytest.approx(before - 0.1, abs=1e-6)


def test_a_simulator_on_the_device_gets_the_hints_too(gpu, caplog):
    class Unpaid(Points):
        def step(self, actions):
            seen, rewards, *rest = super().step(actions)
            return seen * 1e4, rewards * 0, *rest

    run.train(env=partial(Unpaid, 15, "cuda"), frames=3100, updates=0.01, eval_runs=0, **SMALL)
    assert "Add --normalize" in caplog.text
    assert "No reward has told one action from another" in caplog.text
