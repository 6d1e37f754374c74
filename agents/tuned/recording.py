"""Records the tensor operations of one call, the backward pass and optimiser steps included.

Recording is a dry run: tensors that existed before the call, and generators, are left as they
were. Views are not recorded, since a `Slot` already says where a tensor's elements lie.
Needs no sibling file.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

UNDECLARED = {torch.ops.aten.native_batch_norm.default}  # changes its statistics without saying so


class NotRecordable(Exception):
    """The call does something that repeating its tensor operations would not repeat."""


@dataclass(frozen=True)
class Slot:
    """A tensor's place: a numbered block of memory, and a layout within it."""

    block: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int


@dataclass
class Operation:
    op: Any  # an overload such as torch.ops.aten.add.Tensor
    args: Any
    kwargs: dict[str, Any]
    results: list[Slot | None]  # new tensors; empty when the operation works in place
    changes: list[Slot]  # arguments changed in place

    @property
    def name(self) -> str:
        return self.op.overloadpacket.__name__

    def reads(self) -> list[Slot]:
        return list(slots_in([self.args, list(self.kwargs.values())]))

    def writes(self) -> list[Slot]:
        return [*slots_in(self.results), *self.changes]

    def is_random(self) -> bool:
        return torch.Tag.nondeterministic_seeded in self.op.tags


@dataclass
class Recording:
    operations: list[Operation]
    outputs: Any  # what the call returned, with slots for tensors
    blocks: list[torch.UntypedStorage]
    outside: set[int]  # blocks that existed before the call

    def repeats(self, other: "Recording") -> bool:
        """Whether both did the same things to the same outside memory."""
        return (
            (self.operations, self.outputs) == (other.operations, other.outputs)
            and self.outside == other.outside
            and all(self.blocks[i].data_ptr() == other.blocks[i].data_ptr() for i in self.outside)
        )


def replace(value: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
    """Converts each `kind` found in nested lists, tuples and dicts."""
    if isinstance(value, kind):
        return convert(value)
    if isinstance(value, dict):
        return {key: replace(item, kind, convert) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [replace(item, kind, convert) for item in value]
        return value._make(items) if hasattr(value, "_make") else items
    return value


def slots_in(value: Any) -> Iterator[Slot]:
    found: list[Slot] = []
    replace(value, Slot, found.append)
    return iter(found)


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.recording = Recording([], None, [], set())
        self.numbers: dict[int, int] = {}
        self.generators: dict[int, tuple[torch.Generator, Tensor]] = {}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # otherwise the first operation imports torch's compiler, which takes seconds

    def slot(self, tensor: Tensor, is_result: bool = False) -> Slot:
        storage, blocks = tensor.untyped_storage(), self.recording.blocks
        if storage._cdata not in self.numbers:
            self.numbers[storage._cdata] = len(blocks)
            if not is_result:
                self.recording.outside.add(len(blocks))
            blocks.append(storage)  # kept alive, so that no later tensor takes its address
        layout = tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
        return Slot(self.numbers[storage._cdata], tensor.dtype, *layout)

    def generator(self, generator: torch.Generator) -> torch.Generator:
        """Each operation gets a new Python handle on its generator; keep the first."""
        key = generator._cdata  # type: ignore[attr-defined]
        return self.generators.setdefault(key, (generator, generator.get_state()))[0]

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op.is_view or torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags):
            raise NotRecordable(f"it looks at the values of a tensor ({op})")
        slot_args, slot_kwargs = replace([args, kwargs], Tensor, self.slot)
        slot_args, slot_kwargs = replace([slot_args, slot_kwargs], torch.Generator, self.generator)
        operation = Operation(op, slot_args, slot_kwargs, [], [])
        if op in UNDECLARED and args[5]:  # while training
            operation.changes += slots_in(slot_args[3:5])
            args = [*args[:3], *replace(args[3:5], Tensor, torch.clone), *args[5:]]
            result = op(*args)
            operation.results = replace(result, Tensor, lambda tensor: self.slot(tensor, True))
            self.recording.operations.append(operation)
            return result
        declared = op._schema.arguments
        given = dict(zip((argument.name for argument in declared), slot_args, strict=False))
        for argument in declared:
            if argument.alias_info is not None and argument.alias_info.is_write:
                operation.changes += slots_in((given | slot_kwargs).get(argument.name))

        if any(slot.block in self.recording.outside for slot in operation.changes):
            result = kwargs.get("out", args[0]) if op._schema.returns else None
        else:
            result = op(*args, **kwargs)
        if not operation.changes:
            results = result if isinstance(result, list | tuple) else [result]
            operation.results = replace(results, Tensor, lambda tensor: self.slot(tensor, True))
            if {s.block for s in operation.writes()} <= {s.block for s in operation.reads()}:
                return result  # a view after all
        self.recording.operations.append(operation)
        return result


def record(call: Callable[[], Any]) -> Recording:
    recorder = _Recorder()
    recorder.generator(torch.default_generator)
    try:
        with recorder:
            outputs = call()
    finally:
        for generator, state in recorder.generators.values():
            generator.set_state(state)
    recorder.recording.outputs = replace(outputs, Tensor, recorder.slot)
    return recorder.recording
