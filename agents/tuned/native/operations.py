"""Which of torch's operations become kernels, and how. All others are left to torch."""

import inspect
import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import torch

from ..recording import Operation, replace
from ..slot import Slot
from . import convolutions, indexing, layers
from .elementwise import FORMULAS
from .expressions import Expr, Unsupported, Value, as_expr, load, where
from .kernels import InTorch
from .layers import Results
from .lowering import Lowering

COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
signature = cache(inspect.signature)


def lowered(operations: list[Operation], sizes: list[int], lanes: int, bf16: bool) -> Lowering:
    code = Lowering(sizes, lanes, bf16)
    for operation in operations:
        kernels, faults = len(code.kernels), len(code.faults)
        try:
            _lower(code, operation)
        except (Unsupported, ArithmeticError, LookupError, TypeError, ValueError):  # of odd shapes
            code.kernels[kernels:], code.faults[faults:] = [InTorch(operation)], []
            code.forget_copies({slot.block for slot in operation.reads()})
        code.forget_copies({slot.block for slot in operation.changes})
    return code


def _lower(code: Lowering, operation: Operation) -> None:
    name, args, kwargs = operation.name, operation.args, operation.kwargs
    results, plain = operation.results or operation.changes, name.removesuffix("_")
    if operation.op.namespace != "aten" or operation.is_random():
        raise Unsupported
    if name.startswith(("empty", "new_empty")):
        return
    if plain.startswith("_foreach_") and name != plain and plain[9:] in FORMULAS:
        if any(isinstance(arg, Slot) and arg.shape for arg in args):  # a number for each
            raise Unsupported
        for index, out in enumerate(args[0]):
            own = [arg[index] if isinstance(arg, list) else arg for arg in args]
            _formula(code, plain[9:], out, own, kwargs)
    elif plain in FORMULAS:
        _formula(code, plain, results[0], args, kwargs)
    elif plain in OTHERS:
        _called(OTHERS[plain], code, results, *args, **kwargs)
    else:
        raise Unsupported


def _called(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    try:
        signature(function).bind(*args, **kwargs)
    except TypeError:
        raise Unsupported from None  # an option that it does not have, such as `out`
    return function(*args, **kwargs)


def _formula(code: Lowering, name: str, out: Any, args: list[Any], kwargs: dict[str, Any]) -> None:
    if "out" in kwargs or (name.startswith("logical") and out.dtype != torch.bool):
        raise Unsupported
    first, *rest = replace(args, Slot, lambda slot: load(slot).to(out.dtype))
    if name == "pow" and isinstance(rest[0], Expr):
        raise Unsupported
    code.assign(out, _called(FORMULAS[name], as_expr(first, out.dtype), *rest, **kwargs))


def _compare(op: str, code: Lowering, results: Results, x: Slot, y: Slot | float) -> None:
    samples = replace([x, y], Slot, lambda s: torch.empty([0] * bool(s.shape), dtype=s.dtype))
    code.assign(results[0], as_expr(x, torch.result_type(*samples)).compare(op, y))


def _where(
    code: Lowering, results: Sequence[Slot], condition: Slot, chosen: Value, otherwise: Value
) -> None:
    sides = (as_expr(side, results[0].dtype) for side in (chosen, otherwise))
    code.assign(results[0], where(load(condition).to(torch.bool), *sides))


def _axes(x: Slot, dims: Sequence[int] | int | None) -> list[int]:
    chosen = [dims] if isinstance(dims, int) else dims or range(len(x.shape))
    return sorted(axis % len(x.shape) for axis in chosen if x.shape)


def _like_kept(out: Slot | None, x: Slot, axes: list[int]) -> Slot | None:
    """`out`, with the reduced axes as ones."""
    return out.unsqueeze(*axes) if out and len(out.shape) < len(x.shape) else out


def _reduction(
    kind: str,
    code: Lowering,
    results: Sequence[Slot],
    x: Slot,
    dim: Any = None,
    keepdim: bool = False,
    dtype: Any = None,
) -> None:
    axes, value = _axes(x, dim), load(x).to(results[0].dtype)
    total = code.mean(value, axes) if kind == "mean" else code.reduce(kind, value, axes)
    code.assign(_like_kept(results[0], x, axes), total)


def _extreme(
    kind: str, code: Lowering, results: Results, x: Slot, dim: Any = None, keepdim: bool = False
) -> None:
    """`results` are the values and their places."""
    if not x.shape or isinstance(dim, Slot) or (dim is None and len(results) > 1):
        raise Unsupported
    axes = _axes(x, dim)
    best = code.reduce(kind, load(x), axes)
    code.assign(_like_kept(results[0], x, axes), best)
    for out in results[1:]:
        code.assign(_like_kept(out, x, axes), indexing.first_place(code, x, best, axes[0]))


def _place(kind: str, code: Lowering, results: Results, *args: Any, **kwargs: Any) -> None:
    _called(_extreme, kind, code, [None, *results], *args, **kwargs)


def _variance(
    code: Lowering,
    results: Results,
    x: Slot,
    dim: Any = None,
    *,
    correction: Any = None,
    keepdim: bool = False,
) -> None:
    axes = _axes(x, dim)
    mean = code.stored(code.mean(load(x), axes))
    count = max(
        0, math.prod(x.shape[axis] for axis in axes) - (1 if correction is None else correction)
    )
    variance = code.reduce("sum", (load(x) - mean) * (load(x) - mean), axes) / count
    for out, value in zip(results, (variance, mean), strict=False):
        code.assign(_like_kept(out, x, axes), value)


def _length(
    code: Lowering,
    results: Results,
    x: Slot,
    order: float = 2,
    dim: Any = None,
    keepdim: bool = False,
) -> None:
    if order != 2:
        raise Unsupported
    axes = _axes(x, dim)
    code.assign(_like_kept(results[0], x, axes), code.reduce("sum", load(x) * x, axes).sqrt())


def _product(code: Lowering, results: Sequence[Slot], *tensors: Slot) -> None:
    *bias, left, right = tensors
    if any(slot.block == results[0].block for slot in tensors):
        raise Unsupported
    code.multiply(results[0], left, right, *bias)


def _batch_norm(code: Lowering, results: Results, *args: Any) -> None:
    layers.batch_norm(code, results, *args[:5], training=args[5], momentum=args[6], eps=args[7])


def _batch_norm_backward(code: Lowering, results: Results, *args: Any) -> None:
    layers.batch_norm_backward(code, results, *args[:7], training=args[7], eps=args[8])


OTHERS: dict[str, Callable[..., None]] = {
    "where": _where,
    "masked_fill": lambda code, results, x, mask, value: _where(code, results, mask, value, x),
    "zeros": lambda code, results, shape, **layout: code.assign(results[0], 0),
    "sum": partial(_reduction, "sum"),
    "mean": partial(_reduction, "mean"),
    "amax": partial(_reduction, "max"),
    "amin": partial(_reduction, "min"),
    "max": partial(_extreme, "max"),
    "min": partial(_extreme, "min"),
    "argmax": partial(_place, "max"),
    "argmin": partial(_place, "min"),
    "var": _variance,
    "var_mean": _variance,
    "linalg_vector_norm": _length,
    "mm": _product,
    "bmm": _product,
    "addmm": _product,
    "baddbmm": _product,
    "convolution": convolutions.convolution,
    "convolution_backward": convolutions.convolution_backward,
    "cat": indexing.concatenate,
    "stack": indexing.stack,
    "slice_backward": indexing.slice_backward,
    "select_backward": indexing.select_backward,
    "gather": indexing.gather,
    "index": indexing.by_indices,
    "scatter": indexing.scatter,
    "scatter_add": indexing.scatter_add,
    "sort": indexing.sort,
    "_softmax": layers.softmax,
    "_log_softmax": layers.log_softmax,
    "_softmax_backward_data": layers.softmax_backward,
    "_log_softmax_backward_data": layers.log_softmax_backward,
    "native_layer_norm": layers.layer_norm,
    "native_layer_norm_backward": layers.layer_norm_backward,
    "native_batch_norm": _batch_norm,
    "native_batch_norm_backward": _batch_norm_backward,
    "_fused_adam": layers.adam,
    **{name: partial(_compare, name) for name in COMPARISONS},
}
