"""Operations that are a few reductions and formulas: softmax, the normalisations, and Adam.

Each takes the lowering, its results (None for one that is not wanted), and torch's own arguments.
"""

import math
from collections.abc import Sequence

from ..slot import Slot
from .expressions import Expr, Unsupported, load
from .lowering import Lowering

Results = Sequence[Slot | None]


def _shifted(code: Lowering, x: Slot, axis: int) -> Expr:
    """A NaN in `x` reaches every result through the sum, so the shift need not keep it."""
    return load(x) - code.reduce("largest", load(x), [axis % len(x.shape)])


def softmax(code: Lowering, results: Results, x: Slot, axis: int, half: bool) -> None:
    grown = code.stored(_shifted(code, x, axis).call("exp"))
    code.assign(results[0], grown / code.reduce("sum", grown, [axis % len(x.shape)]))


def log_softmax(code: Lowering, results: Results, x: Slot, axis: int, half: bool) -> None:
    shifted = _shifted(code, x, axis)
    total = code.reduce("sum", shifted.call("exp"), [axis % len(x.shape)])
    code.assign(results[0], shifted - code.stored(total.call("log")))


def softmax_backward(
    code: Lowering, results: Results, slope: Slot, y: Slot, axis: int, dtype: object
) -> None:
    total = code.reduce("sum", load(slope) * y, [axis % len(y.shape)])
    code.assign(results[0], load(y) * (load(slope) - total))


def log_softmax_backward(
    code: Lowering, results: Results, slope: Slot, y: Slot, axis: int, dtype: object
) -> None:
    total = code.reduce("sum", load(slope), [axis % len(y.shape)])
    code.assign(results[0], load(slope) - load(y).call("exp") * total)


def _moments(code: Lowering, x: Slot, axes: list[int]) -> tuple[Expr, Expr]:
    mean = code.stored(code.mean(load(x), axes))
    centred = load(x) - mean
    return mean, code.mean(centred * centred, axes)


def _affine(value: Expr, weight: Slot | None, bias: Slot | None = None) -> Expr:
    value = value if weight is None else value * weight
    return value if bias is None else value + bias


def _through_statistics(code: Lowering, slope: Expr, standard: Expr, axes: list[int]) -> Expr:
    """The gradient for x, times its deviation, when mean and variance come from x itself."""
    along, across = code.mean(slope, axes), code.mean(slope * standard, axes)
    return slope - code.stored(along) - standard * code.stored(across)


def layer_norm(
    code: Lowering,
    results: Results,
    x: Slot,
    shape: list[int],
    weight: Slot | None,
    bias: Slot | None,
    eps: float,
) -> None:
    out, means, scales = results
    assert means and scales
    mean, variance = _moments(code, x, list(range(len(x.shape) - len(shape), len(x.shape))))
    code.assign(means, mean)
    code.assign(scales, 1 / (variance + eps).sqrt())
    code.assign(out, _affine((load(x) - means) * scales, weight, bias))


def layer_norm_backward(
    code: Lowering,
    results: Results,
    slope: Slot,
    x: Slot,
    shape: list[int],
    means: Slot,
    scales: Slot,
    weight: Slot | None,
    bias: Slot | None,
    wanted: list[bool],
) -> None:
    rows, standard = len(x.shape) - len(shape), (load(x) - means) * scales
    for out, terms in ((results[1], load(slope) * standard), (results[2], load(slope))):
        if out is not None:
            code.assign(out.unsqueeze(*range(rows)), code.reduce("sum", terms, range(rows)))
    axes = list(range(rows, len(x.shape)))
    inner = _through_statistics(code, _affine(load(slope), weight), standard, axes)
    code.assign(results[0], inner * scales)


def _by_channel(x: Slot, *vectors: Slot | None) -> tuple[list[int], list[Slot | None]]:
    """The other axes of `x`, and the vectors laid along its second."""
    axes = [0, *range(2, len(x.shape))]
    return axes, [v.unsqueeze(*axes) if v and v.size else None for v in vectors]


def batch_norm(
    code: Lowering,
    results: Results,
    x: Slot,
    *options: Slot | None,
    training: bool,
    momentum: float,
    eps: float,
) -> None:
    axes, (weight, bias, kept_mean, kept_variance, means, scales) = _by_channel(
        x, *options, *results[1:]
    )
    if training:
        mean, variance = _moments(code, x, axes)
        count = x.size // x.shape[1]
        for kept, new in ((kept_mean, mean), (kept_variance, variance * (count / (count - 1)))):
            if kept is not None:
                code.assign(kept, momentum * new + (1 - momentum) * load(kept))
    elif kept_mean and kept_variance:
        mean, variance = load(kept_mean), load(kept_variance)
    else:
        raise Unsupported
    scale = code.stored(1 / (variance + eps).sqrt())
    code.assign(means, mean)
    code.assign(scales, scale)
    code.assign(results[0], _affine((load(x) - mean) * scale, weight, bias))


def batch_norm_backward(
    code: Lowering,
    results: Results,
    slope: Slot,
    x: Slot,
    *options: Slot | None,
    training: bool,
    eps: float,
) -> None:
    axes, (weight, kept_mean, kept_variance, means, scales, *outs) = _by_channel(
        x, *options, *results[1:]
    )
    if training and means and scales:
        mean, scale = load(means), load(scales)
    elif kept_mean and kept_variance and not training:
        mean, scale = load(kept_mean), code.stored(1 / (load(kept_variance) + eps).sqrt())
    else:
        raise Unsupported
    standard, count = (load(x) - mean) * scale, x.size // x.shape[1]
    across = code.reduce("sum", load(slope) * standard, axes)
    along = code.reduce("sum", load(slope), axes)
    code.assign(outs[0], across)
    code.assign(outs[1], along)
    inner = load(slope)
    if training:
        inner = inner - code.stored(along / count) - standard * code.stored(across / count)
    code.assign(results[0], inner * code.stored(_affine(scale, weight)))


def adam(
    code: Lowering,
    results: Results,
    *tensors: list[Slot],
    lr: Slot | float,
    beta1: float,
    beta2: float,
    weight_decay: float,
    eps: float,
    amsgrad: bool,
    maximize: bool,
) -> None:
    weights, gradients, means, squares, _, steps = tensors
    if amsgrad or maximize or not beta1 * beta2:
        raise Unsupported
    factors = []
    for step in map(load, steps):  # all of these first, so that threads need not wait for each
        first, second = (-(step * math.log(beta)).call("expm1") for beta in (beta1, beta2))
        factors.append((code.stored(step.like(lr) / first), code.stored(1 / second.sqrt())))
    for weight, raw, mean, square, (rate, unbias) in zip(
        weights, gradients, means, squares, factors, strict=True
    ):
        gradient = load(weight).real("fmuladd", weight_decay, raw)
        code.assign(mean, (gradient - mean).real("fmuladd", 1 - beta1, mean))
        code.assign(
            square, ((1 - beta2) * gradient).real("fmuladd", gradient, beta2 * load(square))
        )
        code.assign(weight, load(weight) - rate * mean / (load(square).sqrt() * unbias + eps))
