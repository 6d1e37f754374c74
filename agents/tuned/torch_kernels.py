"""Torch operations as calls that write into given memory, for large tensors and several threads.

Needs no sibling file.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

Call = Callable[[], Any]

NARROW = 8  # columns, up to which BLAS is several times faster on the transposed problem


def product_calls(out: Tensor, bias: Tensor | None, left: Tensor, right: Tensor) -> list[Call]:
    """`out = bias + left @ right`, in the form that BLAS runs fastest for these shapes."""
    add_bias: list[Call] = [] if bias is None else [partial(out.add_, bias)]
    if left.shape[-1] == 1:
        return [partial(torch.mul, left, right, out=out), *add_bias]
    if left.dim() == 2:
        # Two halves of the rows divide between threads better than one product does.
        halves = 2 if len(left) % 2 == 0 and len(left) >= 64 else 1
        left, out = left.unflatten(0, (halves, -1)), out.unflatten(0, (halves, -1))
        if bias is not None and bias.dim() == 2 and len(bias) > 1:
            bias = bias.unflatten(0, (halves, -1))
    calls: list[Call] = []
    if right.shape[-1] == 1:
        as_row = right.expand(len(left), -1, -1).mT.as_strided(
            (len(left), 1, left.shape[2]),
            (right.stride(0) if right.dim() == 3 else 0, left.shape[2], right.stride(-2)),
        )
        return [partial(torch.bmm, as_row, left.mT, out=out.view(len(left), 1, -1)), *add_bias]
    if right.shape[-1] <= NARROW and left.stride(-1) != 1:
        turned = out.new_empty(out.mT.shape)
        product = partial(torch.bmm, right.mT.expand(len(left), -1, -1), left.mT, out=turned)
        return [product, partial(out.copy_, turned.mT), *add_bias]
    if right.shape[-1] <= NARROW and right.stride(-2) != 1:
        by_columns = right.new_empty(right.mT.shape).mT
        calls.append(partial(by_columns.copy_, right))
        right = by_columns
    right = right.expand(len(left), -1, -1)
    if bias is None:
        return [*calls, partial(torch.bmm, left, right, out=out)]
    return [*calls, partial(torch.baddbmm, bias, left, right, out=out)]


def general_call(op: Any, args: list[Any], kwargs: dict[str, Any], results: list[Any]) -> Call:
    """Any operation. It has no `results` if it works in place."""
    if op.overloadpacket is torch.ops.aten._fused_adam_:  # this binding converts long lists faster
        return partial(torch._fused_adam_, *args, **kwargs)
    if not results:
        return partial(op._op, *args, **kwargs)
    if op is torch.ops.aten.relu.default:  # its own out= form computes a temporary and copies it
        return partial(torch.clamp_min, args[0], 0, out=results[0])
    if op in (torch.ops.aten.randn.generator, torch.ops.aten.rand.generator):
        fill = results[0].normal_ if op is torch.ops.aten.randn.generator else results[0].uniform_
        return partial(fill, generator=kwargs["generator"])
    writer = _out_overload(op)
    if writer is None or any(result is None for result in results):
        return partial(_call_and_copy, partial(op, *args, **kwargs), results)
    names = [argument.name for argument in writer._schema.arguments]
    kwargs = {key: value for key, value in kwargs.items() if key in names}
    outs = dict(zip(names[-len(results) :], results, strict=True))
    return partial(writer._op, *args, **kwargs, **outs)


def _out_overload(op: Any) -> Any:
    """The form of `op` that writes into given tensors, if there is one."""

    def inputs(overload: Any) -> list[tuple[str, str]]:
        implied = ("dtype", "layout", "device", "pin_memory")  # by the tensor written into
        return [
            (argument.name, str(argument.type))
            for argument in overload._schema.arguments
            if not argument.is_out and not (argument.kwarg_only and argument.name in implied)
        ]

    if any(str(result.type) != "Tensor" for result in op._schema.returns):
        return None
    for name in op.overloadpacket.overloads():
        other = getattr(op.overloadpacket, name)
        writes = any(argument.is_out for argument in other._schema.arguments)
        if writes and inputs(other) == inputs(op):
            return other
    return None


def _call_and_copy(call: Call, results: list[Tensor | None]) -> None:
    values = call()
    for result, value in zip(results, [values] if torch.is_tensor(values) else values, strict=True):
        if result is not None:
            result.copy_(value)
