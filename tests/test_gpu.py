"""--device cuda. These are skipped without an NVIDIA GPU."""

import numpy as np
import pytest
import torch
from support import (
    EVERYTHING,
    NORMALISED,
    REFINED,
    between,
    checkpoint,
    rows,
    task_env,
    weights,
)

import run
from agents import api

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
CASES = {
    "plain": "",
    "refined": REFINED,
    "normalised": f"{NORMALISED} -munchausen 1 -w 2 --lr_decay 0.1",
    "discrete": f"-env CartPole-v1 {EVERYTHING}",
    "factored": between("dict", "multi"),
    "masked": "-env Taxi-v4",
    "pixels": f"{task_env('Blob', beside=True)} --frame_stack 2 --normalize",
    "goals": f"{task_env('Target')} --her -n_step 2",
    "dropout": "--parts own_parts.regularised",
}


@pytest.mark.parametrize("case", CASES)
def test_graphs_follow_plain_autograd(train, case):
    flags = f"{CASES[case]} --device cuda -frames 30"
    graphed, plain = (checkpoint(train(f"{flags} --tuned {t}"))["learner"] for t in (1, 0))
    # BatchNorm cancels a bias before it, so that one's steps are rounding errors which Adam scales.
    moments = [name for name in plain if name.endswith(".exp_avg")]
    assert moments
    for name in moments:
        np.testing.assert_allclose(graphed[name], plain[name], atol=1e-3, rtol=1e-2, err_msg=name)


@pytest.mark.parametrize("case", ["refined", "discrete", "pixels", "dropout"])
def test_it_resumes_exactly(train, sackit, case, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    flags = f"{CASES[case]} --device cuda --per_beta 1 --ere_eta 1"
    folder, unbroken = train(f"{flags} -frames 33"), train(flags)
    sackit(f"--resume {folder} -frames 60")
    assert weights(folder) == weights(unbroken)


def test_a_run_moves_between_devices(train, sackit):
    folder = train(f"{REFINED} --device cuda")
    sackit(f"--resume {folder} -frames 90 --device cpu")
    sackit(f"--resume {folder} -frames 120 --device cuda:0")
    scores = [run.evaluate(folder, device=device)[0] for device in ("cpu", "cuda")]
    assert scores == pytest.approx([rows(folder)[-1]["eval_return"]] * 2, abs=1e-3)
    sackit(f"--saved_model {folder} --device cuda --export it.onnx")
    assert run.load_policy(folder).act(np.zeros(run.load_policy(folder).task.observation_size)).size


def test_a_graph_follows_a_changed_python_value():
    factor = [2.0]
    graph = api.tape_on("cuda", lambda x: x * factor[0], factor)
    assert graph(np.float32([1, 2])).tolist() == [2, 4]
    factor[0] = 3.0
    assert graph(np.float32([2, 3])).tolist() == [6, 9]


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x[1].item(),
        lambda x: x * torch.tensor(2.0, device=x.device),
        lambda x: x * torch.full((1,), 2.0).to(x.device),
    ],
)
def test_what_a_graph_cannot_repeat_runs_as_it_is(function):
    with pytest.warns(UserWarning, match="plain autograd"):
        assert api.tape_on("cuda", function, None)(np.float32([1, 2])).tolist() == [2, 4]
