"""An operation that has no native kernel, as a call of torch that writes into given memory."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from . import private

Call = Callable[[], Any]


def general_call(
    op: private.Op, args: list[Any], kwargs: dict[str, Any], results: list[Any]
) -> Call:
    """Any operation. It has no `results` if it works in place."""
    if not results:
        return partial(private.direct(op), *args, **kwargs)
    if op in (torch.ops.aten.randn.generator, torch.ops.aten.rand.generator):
        fill = results[0].normal_ if op is torch.ops.aten.randn.generator else results[0].uniform_
        return partial(fill, generator=kwargs["generator"])
    form = private.writing_form(op)
    if form is None or any(result is None for result in results):
        return partial(_call_and_copy, partial(op, *args, **kwargs), results)
    writer, names = form
    kwargs = {key: value for key, value in kwargs.items() if key in names}
    outs = dict(zip(names[-len(results) :], results, strict=True))
    return partial(private.direct(writer), *args, **kwargs, **outs)


def _call_and_copy(call: Call, results: list[Tensor | None]) -> None:
    values = call()
    for result, value in zip(results, [values] if torch.is_tensor(values) else values, strict=True):
        if result is not None:
            result.copy_(value)
