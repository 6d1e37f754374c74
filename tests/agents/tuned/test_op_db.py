"""Torch's own samples of every operator, forward and backward, between live neighbours."""

import random
import warnings
from functools import cache

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from agents.tuned.tape import Eager, Tape

PARTS = 40
NEIGHBOUR = np.arange(24, dtype=np.float32)


@cache
def operators():
    from torch.testing._internal.common_methods_invocations import op_db

    # What the former return is left open, and the latter need a GPU.
    return [
        op
        for op in op_db
        if torch.float32 in op.supported_dtypes("cpu")
        and not op.has_nondeterministic_output
        and "empty" not in op.name
        and "jiterator" not in op.name
    ]


def samples_of(op):
    torch.manual_seed(0)
    return list(op.sample_inputs("cpu", torch.float32, requires_grad=op.supports_autograd))


def is_dense(value):
    return torch.is_tensor(value) and value.layout == torch.strided


def between_neighbours(op, sample):
    """Its inputs, results and gradients are all temporaries, with others on both sides."""
    given = [sample.input, list(sample.args), sample.kwargs]

    def function(neighbour):
        before = neighbour.flip(0)
        own = tree_map_only(torch.Tensor, lambda t: t.clone() if is_dense(t) else t, given)
        results = [r for r in tree_leaves(op(own[0], *own[1], **own[2])) if is_dense(r)]
        after = neighbour.cumsum(0)
        leaves = [t for t in tree_leaves(own) if is_dense(t) and t.requires_grad]
        if smooth := [r for r in results if r.requires_grad and r.is_floating_point()]:
            slopes = [torch.arange(r.numel()).view(r.shape).cos().to(r.dtype) for r in smooth]
            results += torch.autograd.grad(smooth, leaves, slopes, allow_unused=True)
        copies = [r.detach().resolve_conj().resolve_neg().clone() for r in results if is_dense(r)]
        return [*copies, before + 1, after + 1]

    return function


def outcome(op, sample):
    function = between_neighbours(op, sample)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            torch.manual_seed(1)
            expected = Eager(function)(NEIGHBOUR)
        except Exception:
            return "torch refuses it"
        torch.manual_seed(1)
        actual = (tape := Tape(function, None))(NEIGHBOUR)
    for ours, theirs in zip(actual, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        size = np.abs(theirs[np.isfinite(theirs)].astype(complex)).max(initial=1)
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-4 * size)
    return "stepped aside" if tape.has_fallen_back else "compiled"


def check(cases):
    outcomes, failures = [], []
    for op, index, sample in cases:
        try:
            outcomes.append(outcome(op, sample))
        except Exception as error:
            failures.append(f"{op.full_name}[{index}]: {' '.join(repr(error).split())[:300]}")
    print({kind: outcomes.count(kind) for kind in set(outcomes)})
    assert not failures, "\n".join(failures)
    assert (
        outcomes.count("compiled") > len(outcomes) / 10
    )  # samples that seed a generator step aside


def test_a_seeded_part():
    rng = random.Random(0)
    chosen = [(op, samples_of(op)) for op in rng.sample(operators(), 200)]
    check((op, *rng.choice(list(enumerate(samples)))) for op, samples in chosen if samples)


@pytest.mark.slow
@pytest.mark.parametrize("part", range(PARTS))
def test_all(part):
    check((op, *case) for op in operators()[part::PARTS] for case in enumerate(samples_of(op)))
