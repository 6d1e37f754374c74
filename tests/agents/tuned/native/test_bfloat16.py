"""Products in bfloat16, against torch's rounding and a product in float64."""

import json

import numpy as np
import pytest
import torch

import run
from agents.tuned.native.compiler import compiler_for, has_bf16
from agents.tuned.program import Program
from agents.tuned.recording import record

needs_bf16 = pytest.mark.skipif(not has_bf16(), reason="this CPU lacks AVX-512 BF16")
TINY = dict(env="Pendulum-v1", layer_size=64, bs=64, learning_starts=70, frames=100, eval_runs=0)


def product(left, right, threads=1, target=None):
    program = Program(record(lambda: left @ right), threads, compiler_for(target), bf16=True)
    program.run()
    return torch.from_numpy(program.outputs.copy())


def operand(rng, *shape):
    """Half of them lie transposed in memory."""
    values = torch.tensor(rng.standard_normal(shape), dtype=torch.float32)
    return values.mT.contiguous().mT if rng.random() < 0.5 else values


@needs_bf16
@pytest.mark.parametrize("seed", range(12))
def test_operands_are_rounded_to_bfloat16_and_sums_are_not(seed):
    rng = np.random.default_rng(seed)
    rows, depth, columns = rng.choice([32, 33, 47, 64, 131, 256], 3)
    members = [2] if seed % 2 else []
    left, right = operand(rng, *members, rows, depth), operand(rng, *members, depth, columns)
    wanted = left.bfloat16().double() @ right.bfloat16().double()
    torch.testing.assert_close(product(left, right).double(), wanted, rtol=0, atol=3e-5)
    assert (wanted - left @ right).abs().max() > 1e-2


@needs_bf16
def test_a_tie_rounds_to_even_and_nan_stays():
    left = torch.zeros(32, 32)
    left[:3, 0] = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, torch.nan])
    first_column = product(left, torch.eye(32))[:3, 0]
    assert first_column[:2].tolist() == [1, 1 + 2**-6]
    assert first_column[2].isnan()


@needs_bf16
def test_threads_change_no_bit():
    rng = np.random.default_rng(0)
    left, right = operand(rng, 2, 256, 256), operand(rng, 2, 256, 256)
    assert product(left, right, threads=2).equal(product(left, right))


@pytest.mark.parametrize(("depth", "target"), [(31, None), (64, "avx2")])
def test_a_shallow_product_or_an_older_cpu_keeps_float32(depth, target):
    rng = np.random.default_rng(0)
    left, right = operand(rng, 64, depth), operand(rng, depth, 64)
    torch.testing.assert_close(product(left, right, target=target), left @ right)


def test_a_run_says_whether_it_uses_bfloat16(sackit):
    flags = "-env Pendulum-v1 -frames 0 -eval_runs 0 --precision bf16"
    assert ("compiled in bfloat16" in sackit(flags)) == has_bf16()
    assert "needs --tuned 1" in sackit(f"{flags} --tuned 0")


def test_a_run_resumes_in_float32_with_a_notice_on_a_cpu_without_it(tmp_path, monkeypatch, capsys):
    folder = run.train(**TINY, precision="bf16", runs_dir=tmp_path)
    assert ("uses float32" in capsys.readouterr().err) != has_bf16()
    monkeypatch.setenv("SACKIT_CPU", "avx2")
    run.train(resume=folder, frames=120)
    assert "uses float32" in capsys.readouterr().err
    config = json.loads((folder / "config.json").read_text())
    assert (config["precision"], config["frames"]) == ("bf16", 120)
