"""Torch's element-wise operations as formulas, with torch's own arguments after the tensors."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from .expressions import Expr, Unsupported, Value, at_least, at_most, maximum, minimum, where
from .functions import FUNCTIONS

Formula = Callable[..., Expr]


def _times(value: Expr, factor: float) -> Expr:
    return value if factor == 1 else value * factor


def _clamp(x: Expr, low: Value | None = None, high: Value | None = None) -> Expr:
    for bound, by_number, by_tensor in ((low, at_least, maximum), (high, at_most, minimum)):
        if isinstance(bound, int | float) and not math.isnan(bound):
            x = by_number(x, bound)
        elif bound is not None:
            x = by_tensor(x, x.like(bound))
    return x


def _power(x: Expr, exponent: Any) -> Expr:
    if exponent not in (1, 2, 3, 0.5, -0.5, -1, -2):
        raise Unsupported
    value = x.sqrt() if abs(exponent) == 0.5 else math.prod([x] * int(abs(exponent) - 1), start=x)
    return value if exponent > 0 else 1 / value


def _lerp(start: Expr, end: Value, weight: Value) -> Expr:
    gap = start.like(end) - start
    near, far = gap.real("fmuladd", weight, start), gap.real("fmuladd", start.like(weight) - 1, end)
    if isinstance(weight, int | float):
        return near if abs(weight) < 0.5 else far
    return where(abs(start.like(weight)) < 0.5, near, far)


def _sigmoid(x: Expr) -> Expr:
    return 1 / (1 + (-x).call("exp"))


def _softplus(x: Expr, beta: float = 1, threshold: float = 20) -> Expr:
    scaled = _times(x, beta)
    return where(scaled > threshold, x, _times(scaled.call("exp").call("log1p"), 1 / beta))


def _softplus_backward(slope: Expr, x: Expr, beta: float, threshold: float) -> Expr:
    grown = _times(x, beta).call("exp")
    return where(_times(x, beta) > threshold, slope, slope * grown / (grown + 1))


def _elu_backward(
    slope: Expr, alpha: float, scale: float, input_scale: float, is_result: bool, x: Expr
) -> Expr:
    below = x + alpha * scale if is_result else _times(x, input_scale).call("exp") * (alpha * scale)
    return where(x <= 0, _times(slope, input_scale) * below, _times(slope, scale))


def _normal_share(x: Expr, approximate: str) -> Expr:
    if approximate != "none":
        raise Unsupported
    return 0.5 * (1 + (x * math.sqrt(0.5)).call("erf"))


def _gelu_backward(slope: Expr, x: Expr, approximate: str = "none") -> Expr:
    density = (-0.5 * x * x).call("exp") / math.sqrt(2 * math.pi)
    return slope * (_normal_share(x, approximate) + x * density)


def _unreduced(value: Expr, reduction: int) -> Expr:
    if reduction:
        raise Unsupported
    return value


def _huber(x: Expr, target: Expr, reduction: int = 1, beta: float = 1.0) -> Expr:
    gap = abs(x - target)
    return _unreduced(where(gap < beta, 0.5 * gap * gap / beta, gap - 0.5 * beta), reduction)


def _huber_backward(slope: Expr, x: Expr, target: Expr, reduction: int, beta: float) -> Expr:
    gap = x - target
    inside = where(gap >= beta, slope, slope * gap / beta)
    return _unreduced(where(gap <= -beta, -slope, inside), reduction)


def _sign(x: Expr) -> Expr:
    return where(x > 0, x.like(1), where(x < 0, x.like(-1), 0))


def _constant(value: float) -> Formula:
    return lambda x, *shape, **layout: x.like(value)


# Every tensor comes in the result's dtype. The first argument is always an `Expr`.
FORMULAS: dict[str, Formula] = {
    "add": lambda x, y, alpha=1: x + _times(x.like(y), alpha),
    "sub": lambda x, y, alpha=1: x - _times(x.like(y), alpha),
    "rsub": lambda x, y, alpha=1: x.like(y) - _times(x, alpha),
    "mul": lambda x, y: x * y,
    "div": lambda x, y: x / y,
    "addcmul": lambda x, y, z, value=1: x + _times(y, value) * z,
    "addcdiv": lambda x, y, z, value=1: x + _times(y, value) / z,
    "neg": lambda x: -x,
    "abs": abs,
    "sign": _sign,
    "sgn": _sign,
    "reciprocal": lambda x: 1 / x,
    "sqrt": Expr.sqrt,
    "rsqrt": lambda x: 1 / x.sqrt(),
    "pow": _power,
    "lerp": _lerp,
    "clamp": lambda x, min=None, max=None: _clamp(x, min, max),
    "clamp_min": _clamp,
    "clamp_max": lambda x, high: _clamp(x, None, high),
    "hardtanh": lambda x, low=-1, high=1: _clamp(x, low, high),
    "maximum": maximum,
    "minimum": minimum,
    "atanh": lambda x: 0.5 * (x.call("log1p") - (-x).call("log1p")),
    "relu": lambda x: at_least(x, 0),
    "leaky_relu": lambda x, below=0.01: where(x > 0, x, x * below),
    "elu": lambda x, alpha=1, scale=1, input_scale=1: where(
        x > 0, _times(x, scale), _times(_times(x, input_scale).call("expm1"), alpha * scale)
    ),
    "gelu": lambda x, approximate="none": x * _normal_share(x, approximate),
    "sigmoid": _sigmoid,
    "silu": lambda x: x * _sigmoid(x),
    "softplus": _softplus,
    "mse_loss": lambda x, y, reduction=1: _unreduced((x - y) * (x - y), reduction),
    "smooth_l1_loss": _huber,
    "threshold_backward": lambda slope, x, threshold: where(x <= threshold, 0, slope),
    "leaky_relu_backward": lambda slope, x, below, is_result: where(x > 0, slope, slope * below),
    "elu_backward": _elu_backward,
    "gelu_backward": _gelu_backward,
    "tanh_backward": lambda slope, y: slope * (-y).real("fmuladd", y, 1),
    "sigmoid_backward": lambda slope, y: slope * (1 - y) * y,
    "silu_backward": lambda slope, x: slope * (s := _sigmoid(x)) * (1 + x * (1 - s)),
    "softplus_backward": _softplus_backward,
    "mse_loss_backward": lambda slope, x, y, reduction: _unreduced(2 * (x - y) * slope, reduction),
    "smooth_l1_loss_backward": _huber_backward,
    "logical_and": lambda x, y: x & y,
    "logical_or": lambda x, y: x | y,
    "logical_not": lambda x: ~x,
    "bitwise_and": lambda x, y: x & y,
    "bitwise_or": lambda x, y: x | y,
    "clone": lambda x, memory_format=None: x,
    "_to_copy": lambda x, **layout: x,
    "copy": lambda x, source, non_blocking=False: source,
    "fill": lambda x, value: x.like(value),
    "zero": _constant(0),
    "zeros_like": _constant(0),
    "new_zeros": _constant(0),
    "ones_like": _constant(1),
}
for _name in FUNCTIONS:
    FORMULAS[_name] = partial(Expr.call, function=_name)
