"""Torch operations as numpy calls, which take a third of the time on small arrays.

A kernel gets the operation's results, then its arguments, with arrays in place of tensors. It
returns calls that are ready to run, or None to leave the operation to torch. The first result of
an element-wise kernel may share memory with an argument. Needs no sibling file.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

Array = np.ndarray
Calls = list[Callable[[], Any]] | None


def _array(value: Any) -> Array:
    """Numpy converts a Python number anew on every call, so do it once."""
    return value if isinstance(value, Array) else np.array(value, np.float32)


def _ufunc(function: np.ufunc) -> Callable[..., Calls]:
    def kernel(out: Array, *args: Any) -> Calls:
        return (
            None if len(args) != function.nin else [partial(function, *map(_array, args), out=out)]
        )

    return kernel


def _product(out: Array, left: Array, right: Array) -> Calls:
    if left.shape[-1] == 1:  # numpy's matmul has no BLAS path for an outer product; dot has
        if out.ndim == 2:
            return [partial(np.dot, left, right, out)]
        return [partial(np.dot, *members) for members in zip(left, right, out, strict=True)]
    return [partial(np.matmul, left, right, out)]


def _affine(out: Array, bias: Array, left: Array, right: Array) -> Calls:
    product = _product(out, left, right)
    return product and [*product, partial(np.add, out, bias, out)]


def _relu(out: Array, values: Array) -> Calls:
    return [partial(np.maximum, values, np.zeros_like(out), out=out)]  # a scalar 0 is slower


def _relu_backward(out: Array, slopes: Array, values: Array, threshold: float) -> Calls:
    active = np.empty_like(out, dtype=bool)
    return [
        partial(np.greater, values, _array(threshold), active),
        partial(np.multiply, slopes, active, out),
    ]


def _clamp(out: Array, values: Array, low: float | None = None, high: float | None = None) -> Calls:
    if low is None or high is None:
        return None
    return [
        partial(np.maximum, values, _array(low), out=out),
        partial(np.minimum, out, _array(high), out=out),
    ]


def _power(out: Array, values: Array, exponent: float) -> Calls:
    return [partial(np.square, values, out)] if exponent == 2 else None


def _weighted_sum(out: Array, values: Array, axes: Sequence[int], mean: bool) -> Calls:
    """As a product with a constant vector, since numpy reduces short axes slowly."""
    axes = sorted(axis % values.ndim for axis in axes) if axes else range(values.ndim)
    count = values.size // out.size
    adjacent = len(axes) > 0 and axes[-1] - axes[0] == len(axes) - 1
    if not (adjacent and values.flags.c_contiguous and out.flags.c_contiguous):
        return None
    weights = np.full(count, 1 / count if mean else 1, np.float32)
    values = values.reshape(int(np.prod(values.shape[: axes[0]])), count, -1)
    if count == 1:
        return [partial(np.copyto, out, values.reshape(out.shape))]
    if values.shape[2] == 1:
        return [partial(np.dot, values[..., 0], weights, out.reshape(-1))]
    return [partial(np.matmul, weights, values, out.reshape(len(values), -1))]


def _sum(out: Array, values: Array, axes: Sequence[int] = (), keepdim: bool = False) -> Calls:
    return _weighted_sum(out, values, axes, mean=False)


def _mean(out: Array, values: Array, axes: Sequence[int] = (), keepdim: bool = False) -> Calls:
    return _weighted_sum(out, values, axes, mean=True)


def _twin_minimum(out: Array, values: Array, axes: Sequence[int], keepdim: bool = False) -> Calls:
    if axes != [0] or len(values) != 2 or keepdim or values.ndim < 2:
        return None
    return [partial(np.minimum, values[0], values[1], out=out)]


def _twin_argmin(
    out: Array, indices: Array, values: Array, axis: int, keepdim: bool = False
) -> Calls:
    minimum = _twin_minimum(out, values, [axis], keepdim)
    return minimum and [*minimum, partial(np.less, values[1], values[0], indices)]


def _concatenate(out: Array, parts: list[Array], axis: int = 0) -> Calls:
    return [partial(np.concatenate, parts, axis, out)]


def _squared_error(out: Array, values: Array, targets: Array, reduction: int = 1) -> Calls:
    if reduction:
        return None
    return [partial(np.subtract, values, targets, out), partial(np.square, out, out)]


def _squared_error_backward(
    out: Array, slopes: Array, values: Array, targets: Array, reduction: int
) -> Calls:
    if reduction:
        return None
    return [
        partial(np.subtract, values, targets, out),
        partial(np.add, out, out, out),
        partial(np.multiply, out, slopes, out),
    ]


def _tanh_backward(out: Array, slopes: Array, tanh: Array) -> Calls:
    return [
        partial(np.square, tanh, out),
        partial(np.subtract, _array(1), out, out),
        partial(np.multiply, out, slopes, out),
    ]


def _where(out: Array, condition: Array, chosen: Array, otherwise: Array) -> Calls:
    return [partial(np.copyto, out, otherwise), partial(np.copyto, out, chosen, where=condition)]


def _lerp(out: Array, start: Array, end: Array, weight: float) -> Calls:
    step = np.empty_like(out)
    return [
        partial(np.subtract, end, start, step),
        partial(np.multiply, step, _array(weight), step),
        partial(np.add, start, step, out),
    ]


def _reverse_subtract(out: Array, right: Array, left: float) -> Calls:
    return [partial(np.subtract, _array(left), right, out)]


def _copy(out: Array, values: Array, memory_format: Any = None) -> Calls:
    return [partial(np.copyto, out, values)]


KERNELS: dict[str, Callable[..., Calls]] = {
    "add.Tensor": _ufunc(np.add),
    "add_.Tensor": _ufunc(np.add),
    "sub.Tensor": _ufunc(np.subtract),
    "rsub.Scalar": _reverse_subtract,
    "mul.Tensor": _ufunc(np.multiply),
    "mul.Scalar": _ufunc(np.multiply),
    "div.Tensor": _ufunc(np.divide),
    "div.Scalar": _ufunc(np.divide),
    "neg.default": _ufunc(np.negative),
    "abs.default": _ufunc(np.absolute),
    "exp.default": _ufunc(np.exp),
    "log.default": _ufunc(np.log),
    "sqrt.default": _ufunc(np.sqrt),
    "reciprocal.default": _ufunc(np.reciprocal),
    "cos.default": _ufunc(np.cos),
    "tanh.default": _ufunc(np.tanh),
    "ge.Scalar": _ufunc(np.greater_equal),
    "le.Scalar": _ufunc(np.less_equal),
    "logical_and_.default": _ufunc(np.logical_and),
    "pow.Tensor_Scalar": _power,
    "clamp.default": _clamp,
    "relu.default": _relu,
    "threshold_backward.default": _relu_backward,
    "tanh_backward.default": _tanh_backward,
    "mm.default": _product,
    "bmm.default": _product,
    "addmm.default": _affine,
    "baddbmm.default": _affine,
    "sum.dim_IntList": _sum,
    "mean.dim": _mean,
    "mean.default": _mean,
    "amin.default": _twin_minimum,
    "min.dim": _twin_argmin,
    "cat.default": _concatenate,
    "clone.default": _copy,
    "where.self": _where,
    "mse_loss.default": _squared_error,
    "mse_loss_backward.default": _squared_error_backward,
    "lerp_.Scalar": _lerp,
}
