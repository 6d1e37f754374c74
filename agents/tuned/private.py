"""All that this folder uses of torch's private API. Look here first when a new torch breaks it."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.nn.modules import module as _module
from torch.utils._python_dispatch import TorchDispatchMode

Op = Any  # an overload, such as torch.ops.aten.add.Tensor

fused_adam = torch._fused_adam_
add_to_each = torch._foreach_add_
multiply_each = torch._foreach_mul_
GLOBAL_HOOKS = [
    _module._global_forward_hooks,
    _module._global_forward_pre_hooks,
    _module._global_backward_hooks,
    _module._global_backward_pre_hooks,
]
# Of a module or an optimiser: what no call reads, or what changes only together with a hook.
IDLE_ATTRIBUTES = (
    "state_dict_hooks",
    "state_dict_pre_hooks",
    "state_dict_post_hooks",
    "_with_kwargs",
    "_always_called",
    "_non_persistent_buffers_set",
)
TENSOR_HOOKS = "_backward_hooks", "_post_accumulate_grad_hooks"


class Interceptor(TorchDispatchMode):
    """While it is entered, `intercept` sees every operation below autograd."""

    def __init__(self, intercept: Callable[[Op, Any, dict[str, Any]], Any]) -> None:
        super().__init__()
        self.intercept = intercept

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise the first operation imports torch's compiler, which takes seconds

    def __torch_dispatch__(self, op: Op, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self.intercept(op, args, kwargs or {})


def has_step_hooks(optimizer: torch.optim.Optimizer) -> bool:
    return bool(optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks)


def identity(handle: Any) -> int:
    """Returns what identifies a generator, which can have several Python objects."""
    return handle._cdata


def changed_arguments(op: Op, args: Any, kwargs: dict[str, Any]) -> Iterator[int | str]:
    """Yields the positions and keywords of what `op` changes in place."""
    if op is torch.ops.aten.native_batch_norm.default and args[5]:
        yield from (3, 4)  # the statistics, which its schema does not declare
    for position, argument in enumerate(op._schema.arguments):
        given = position < len(args) or argument.name in kwargs
        if given and argument.alias_info is not None and argument.alias_info.is_write:
            yield position if position < len(args) else argument.name


def direct(op: Op) -> Callable[..., Any]:
    """Returns `op` without its Python wrapper."""
    return op._op
