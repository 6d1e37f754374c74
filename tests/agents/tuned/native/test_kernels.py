"""Each kernel against torch, over shapes, strides, broadcasts, tails, infinities and NaN."""

import math
import zlib
from functools import reduce

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from agents.tuned import memory
from agents.tuned.native import winograd
from agents.tuned.native.compiler import compiler_for
from agents.tuned.program import Program
from agents.tuned.recording import record

SIZES = [1, 2, 3, 5, 8, 16, 17, 37, 70]
SPECIAL = [math.inf, -math.inf, math.nan, 0.0, -0.0, 1.0, -1.0, 1e-40, 1e-20, 3e38, -3e38, 95, -110]
CANARY = 0xA5
TARGETS = [None, "avx2", "sse"]


class Draw:
    """Tensors that lie in memory in any order, with gaps, and between canaries."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def size(self, sizes=SIZES):
        return int(self.rng.choice(sizes))

    def shape(self, least=0):
        return [self.size() for _ in range(self.rng.integers(least, 4))]

    def within(self, shape):
        """A shape that broadcasts to `shape`."""
        return [n if self.rng.random() < 0.7 else 1 for n in shape[self.rng.integers(2) :]]

    def axis(self, shape):
        return int(self.rng.integers(-len(shape), len(shape)))

    def __call__(self, *shape, special=False):
        rng = self.rng
        order = rng.permutation(len(shape)) if rng.random() < 0.5 else np.arange(len(shape))
        gaps = [int(rng.choice([1, 1, 1, 2])) for _ in shape]
        whole = rng.standard_normal([shape[i] * gaps[i] + (gaps[i] > 1) for i in order])
        if special:
            whole = np.where(rng.random(whole.shape) < 0.2, rng.choice(SPECIAL, whole.shape), whole)
        tensor = torch.tensor(whole, dtype=torch.float32).permute(tuple(np.argsort(order)))
        return tensor[
            tuple(slice(gap - 1, n * gap, gap) for n, gap in zip(shape, gaps, strict=True))
        ]

    def whole_numbers(self, low, high, *shape):
        return torch.from_numpy(self.rng.integers(low, high, shape))


@pytest.fixture(autouse=True)
def no_block_is_reused(monkeypatch):
    """So that the gaps between blocks show any store outside a result."""
    plan = memory._plan

    def apart(uses, kept, sizes):
        return plan([set().union(*uses)], kept, sizes)

    monkeypatch.setattr(memory, "_plan", apart)


def with_gradients(function, *inputs):
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    results = function(*leaves)
    results = list(results) if isinstance(results, tuple | list) else [results]
    if results[0].requires_grad:
        slope = SLOPES[: results[0].numel()].view(results[0].shape)
        wanted = [leaf for leaf in leaves if leaf.requires_grad]
        results += torch.autograd.grad(results[0], wanted, slope, allow_unused=True)
    return [result.detach() for result in results if result is not None]


SLOPES = torch.from_numpy(np.random.default_rng(0).standard_normal(2**20).astype(np.float32))


def check(function, *inputs, target=None, tolerance=3e-6):
    """Results and gradients land in guarded memory, after passing through guarded temporaries."""
    expected = with_gradients(function, *inputs)
    frames = [torch.full((x.numel() + 128,), 77).to(x.dtype) for x in expected]
    outs = [frame[64:-64].view(x.shape) for frame, x in zip(frames, expected, strict=True)]

    def call():
        for out, result in zip(outs, with_gradients(function, *inputs), strict=True):
            out.copy_(result)

    program = Program(record(call), 1, compiler_for(target))
    assert [operation.op for operation in program.in_torch] == []
    arena = torch.from_numpy(program.memory.arena).fill_(CANARY)
    program.run()
    for block, start in program.memory.starts.items():
        arena[start : start + program.memory.sizes[block]] = CANARY
    assert (arena == CANARY).all()
    for frame, out, wanted in zip(frames, outs, expected, strict=True):
        assert (torch.cat([frame[:64], frame[-64:]]) == torch.tensor(77).to(frame.dtype)).all()
        scale = float(
            wanted.float().nan_to_num(0, 0, 0).abs().clamp(max=1e3).square().mean().sqrt()
        )
        torch.testing.assert_close(
            out, wanted, rtol=10 * tolerance, atol=tolerance * (1 + scale), equal_nan=True
        )


def examples(name, count):
    for index in range(count):
        yield Draw([zlib.crc32(name.encode()), index]), TARGETS[index % 3]


UNARY = {
    "exp": torch.exp, "expm1": torch.expm1, "log": torch.log,
    "log1p": lambda x: x.clamp(max=1e37).log1p(),  # beyond which torch 2.6 overflows
    "tanh": torch.tanh, "atanh": torch.atanh, "sigmoid": torch.sigmoid, "erf": torch.erf,
    "sqrt": torch.sqrt, "rsqrt": torch.rsqrt, "reciprocal": torch.reciprocal, "neg": torch.neg,
    "abs": torch.abs, "sign": torch.sign, "relu": torch.relu, "leaky_relu": F.leaky_relu,
    "elu": lambda x: F.elu(torch.where(x == x, x, 0)),  # torch's own gradient at NaN varies
    "selu": lambda x: F.selu(torch.where(x == x, x, 0)),
    "softplus": lambda x: F.softplus(x, 2, 10),
    "sin": lambda x: x.clamp(-1e5, 1e5).sin(), "cos": lambda x: (50 * x).clamp(-1e5, 1e5).cos(),
    "gelu": lambda x: F.gelu(x.clamp(-50, 50)), "silu": lambda x: F.silu(x.clamp(-50, 50)),
    "square": torch.square, "cube": lambda x: x**3, "clamp": lambda x: x.clamp(-0.5, 1),
    "hardtanh": lambda x: F.hardtanh(x.detach()), "rsub": lambda x: torch.rsub(x, 1, alpha=2),
    "in place": lambda x: (x * 2).add_(1).relu_(),
    "casts": lambda x: [(y := x.detach()).double() * 0.1, y.bool(), (y > 0) * 2],
    "whole numbers": lambda x: [(n := (9 * x.sign()).long()) * 3 - 1, n > 0.5, (n + 9).byte() / 2],
}  # fmt: skip
BINARY = {
    "add": lambda x, y: torch.add(x, y, alpha=-2), "mul": torch.mul,
    "div": lambda x, y: x.detach() / y.detach(),
    "extremes": lambda x, y: [torch.maximum(x, y).detach(), torch.minimum(x, y)],
    "clamp": lambda x, y: x.detach().clamp(y.detach(), y.detach() + 1),
    "compare": lambda x, y: [x == y, x != y, (x < y) & (x <= 0), (x > y) | (y >= 1)],
    "where": lambda x, y: torch.where(x > y, x, y),
    "masked_fill": lambda x, y: x.masked_fill(y < 0, -math.inf),
    "lerp": lambda x, y: [x.clamp(-9, 9).lerp(y.clamp(-9, 9), w).detach() for w in (0.1, 0.9)],
    "mse": lambda x, y: F.mse_loss(x, y.expand_as(x), reduction="none"),
    "huber": lambda x, y: F.smooth_l1_loss(x, y.expand_as(x), reduction="none", beta=0.7),
}  # fmt: skip
ALONG = {
    "sum": lambda x, axis: [
        x.sum(axis),
        x.sum(),
        x.mean((0, axis % x.dim()) if axis % x.dim() else 0, keepdim=True),
    ],
    "amax": lambda x, axis: [x.detach().amax(axis), x.amin(axis, keepdim=True), x.max()],
    "min": lambda x, axis: [*x.min(axis), x.argmax(axis, keepdim=True)],
    "var": lambda x, axis: [*torch.var_mean(x.detach(), axis, correction=0), x.norm(dim=axis)],
    "softmax": lambda x, axis: x.softmax(axis),
    "log_softmax": lambda x, axis: x.log_softmax(axis),
    "sort": lambda x, axis: [*x.detach().sort(dim=axis, stable=True), x.sort(axis, True).values],
    "join": lambda x, axis: [torch.cat([x, 2 * x, x], axis), torch.stack([x, -x], axis)],
    "slice": lambda x, axis: x.select(axis, -1).sum() + x.movedim(axis, 0)[::2],
}


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_tensor(name):
    check(UNARY[name], torch.tensor([*SPECIAL, *np.linspace(-12, 12, 500)], dtype=torch.float32))
    for draw, target in examples(name, 3):
        check(UNARY[name], draw(*draw.shape(), special=True), target=target)


@pytest.mark.parametrize("name", BINARY)
def test_functions_of_two_that_broadcast(name):
    for draw, target in examples(name, 6):
        shape, special = draw.shape(), draw.rng.random() < 0.5
        x, y = draw(*shape, special=special), draw(*draw.within(shape), special=special)
        if y.shape != x.shape:  # the gradient is then a sum, whose overflow depends on the order
            x, y = (torch.where(t.isinf(), t, t.clamp(-9, 9)) if special else t for t in (x, y))
        check(BINARY[name], x, y, target=target, tolerance=1e-5)


@pytest.mark.parametrize("name", ALONG)
def test_operations_along_an_axis(name):
    for index, (draw, target) in enumerate(examples(name, 9)):
        x = draw(*draw.shape(1))
        if index > 5 and name != "var":
            x[(0,) * x.dim()], x[(-1,) * x.dim()] = [(math.nan, 1), (math.inf, 2), (-math.inf, 0)][
                index % 3
            ]
        axis = draw.axis(x.shape)
        check(lambda x, axis=axis: ALONG[name](x, axis), x, target=target, tolerance=1e-5)


def test_a_reduction_fuses_with_what_feeds_it_and_not_with_what_it_feeds():
    for draw, target in examples("fused", 9):
        x = draw(*draw.shape(2))
        check(
            lambda x: (y := x.tanh() * 2) / (y * y + 1).sum(-1, keepdim=True) + y.amax(0).detach(),
            x,
            target=target,
            tolerance=1e-5,
        )


def test_gather_scatter_and_indexing():
    for draw, target in examples("index", 9):
        shape = draw.shape(2)
        axis, x = draw.axis(shape) % len(shape), draw(*shape, special=True)
        index = draw.whole_numbers(0, shape[axis], *shape[:axis], draw.size(), *shape[axis + 1 :])
        check(
            lambda x, index, axis=axis: x.gather(axis, index),
            x,
            index,
            target=target,
            tolerance=1e-5,
        )
        rows, columns = (
            draw.whole_numbers(-shape[0], shape[0], 4, 1),
            draw.whole_numbers(0, shape[1], 19),
        )
        check(lambda x, i, j: [x.detach()[i, j], x[:, j]], x, rows, columns, target=target)


def test_an_index_out_of_range_is_an_error_and_reads_nothing():
    x, index = torch.ones(3, 4), torch.zeros(3, 1, dtype=torch.int64)
    program = Program(record(lambda: x.gather(1, index)), 1)
    for bad in (4, -1, 2**40):
        index[1] = bad
        with pytest.raises(IndexError):
            program.run()


PRODUCT_SIZES = [1, 2, 3, 4, 7, 16, 33, 64, 100, 130]


def test_products_with_bias_activation_and_their_gradients():
    for index, (draw, target) in enumerate(examples("product", 30)):
        rows, depth, columns = (draw.size(PRODUCT_SIZES) for _ in range(3))
        depth = 1536 if index % 10 == 9 else depth
        batch = [3] * (index % 2)
        left, right = draw(*batch, rows, depth), draw(*batch, depth, columns)
        if index % 5 == 4:
            left[..., -1, 0], right[..., -1, -1] = math.inf, math.nan
        bias, product = (
            draw(*draw.within([*batch, rows, columns])),
            torch.baddbmm if batch else torch.addmm,
        )
        check(lambda *x, f=product: f(*x).relu(), bias, left, right, target=target, tolerance=1e-5)


def test_convolutions_and_their_gradients():
    for index, (draw, target) in enumerate(examples("convolution", 12)):
        kernel, stride, padding = (
            tuple(draw.rng.integers(low, 4, 2).tolist()) for low in (1, 1, 0)
        )
        channels, outputs = draw.size([1, 3, 17]), draw.size([1, 5, 32])
        x = draw(draw.size([1, 2, 40]), channels, draw.size([3, 7, 10]), draw.size([4, 9]))
        weight, bias = draw(outputs, channels, *kernel), draw(outputs)
        layout = torch.channels_last if index % 2 else torch.contiguous_format
        x, weight = (
            x if index < 4 else x.clone(memory_format=layout),
            weight.clone(memory_format=layout),
        )
        check(
            lambda *x, s=stride, p=padding: F.conv2d(*x, s, p).relu(),
            x,
            weight,
            bias,
            target=target,
            tolerance=1e-5,
        )


@pytest.mark.parametrize(("height", "padding", "target"), [(18, 0, None), (21, 1, "avx2")])
def test_large_3x3_convolutions_take_winograds_way(monkeypatch, height, padding, target):
    used = []
    mix = winograd.mixed_windows
    monkeypatch.setattr(winograd, "mixed_windows", lambda *args: used.append(1) or mix(*args))
    draw = Draw(height)
    x, weight = (
        (0.1 * draw(*shape)).clone(memory_format=torch.channels_last)
        for shape in ((2, 17, height, 19), (16, 17, 3, 3))
    )
    check(lambda *x: F.conv2d(*x, 1, padding), x, weight, draw(16), target=target, tolerance=1e-5)
    assert len(used) == 2 * 3  # for each image: the result, and both gradients


def test_a_transposed_side_that_is_used_often_is_copied_anew_after_a_change():
    def repeated(x, weight):
        weight = weight.detach().clone()
        x = x.detach()
        for step in range(8):
            x = (x @ weight.T).tanh()
            if step == 4:
                weight.mul_(-0.5)
        return x

    check(repeated, Draw(0)(5, 17), Draw(1)(17, 17).contiguous(), tolerance=1e-4)


def test_a_cheap_value_is_not_computed_again_from_a_source_that_has_changed():
    def function(x):
        x = x.detach().clone()
        doubled = 2 * x
        x.add_(1)
        return (doubled * x).sum(dim=1)

    check(function, Draw(0)(5, 37), tolerance=1e-5)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("columns", [32, 64, 103])
def test_long_formulas_on_several_vectors_at_once(columns, target):
    x = Draw(columns)(40, columns).contiguous()
    x[3, 0], x[4, -1], x[5, 17] = math.nan, math.nan, -math.inf
    check(lambda x: x.softmax(-1), x, target=target, tolerance=1e-5)
    check(lambda x: x.sigmoid().tanh().sum(0), x, target=target, tolerance=1e-5)


def test_the_parts_of_a_cat_are_written_by_one_loop():
    x = torch.ones(5, 20)
    assert len(Program(record(lambda: torch.cat([x.exp(), x.tanh(), -x], 1)), 1).kernels) == 1


@pytest.mark.parametrize("shift", [1, 19, 20, 21, 40, 41, 59, 60, 80])
def test_ranges_of_one_table_are_fused_only_if_they_do_not_overlap(shift):
    def function(x):
        table = x.detach().clone()
        first, second = (table.as_strided((5, 20), (60, 1), start) for start in (0, shift))
        first.mul_(3)
        second.add_(1)
        first.tanh_()
        return table

    check(function, Draw(shift)(7, 60).contiguous())


def test_products_are_added_up_as_each_one_ends():
    lefts, right = Draw(0)(6, 9, 20).contiguous(), Draw(1)(20, 33).contiguous()

    def total(lefts, right):
        return reduce(torch.add, (left @ right for left in lefts.detach()))

    check(total, lefts, right, tolerance=1e-5)
    assert len(Program(record(lambda: total(lefts, right)), 1).kernels) == len(lefts)


def test_layer_norm_and_batch_norm():
    for index, (draw, target) in enumerate(examples("norm", 9)):
        shape = [draw.size(SIZES[3:]) for _ in range(2 + index % 2)]
        x, last = draw(*shape), shape[-1 - (index % 4 == 1) :]
        check(
            lambda x, w, b: F.layer_norm(x, w.shape, w, b),
            x,
            draw(*last),
            draw(*last),
            target=target,
            tolerance=1e-5,
        )
        mean, variance = draw(shape[1]), draw(shape[1]).abs() + 0.5

        def batch_norm(x, weight, bias, kept=(mean, variance), training=index % 3 != 1):
            kept = [t.clone() for t in kept]
            return [F.batch_norm(x, *kept, weight, bias, training, 0.3), *kept]

        check(batch_norm, x, draw(shape[1]), draw(shape[1]), target=target, tolerance=1e-5)
