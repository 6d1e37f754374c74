"""Records the tensor operations of one call, the backward pass and optimiser steps included.

Recording is a dry run: tensors that existed before the call, their gradients, and generators are
left as they were. Views are not recorded, since a `Slot` already says where the elements lie. The
call's own tensors are freed as usual, and only their sizes are kept.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from . import private
from .blame import users_line
from .slot import Slot

READERS = ("tolist", "numpy", "__dlpack__")  # they hand out values without an operation
_one_at_a_time = threading.RLock()


class NotRecordable(Exception):
    """The call does something that repeating its tensor operations would not repeat."""

    line: str | None = None  # of the user's code
    remedy: str | None = None

    def __str__(self) -> str:
        text = str(self.args[0])
        if self.line:
            text += f", in {self.line}"
        if self.remedy:
            text += f". {self.remedy}"
        return text


class Refused(NotRecordable):
    remedy = "Compute with plain tensors alone: use torch.where in place of if, and Logged to log"


@dataclass
class Operation:
    op: private.Op
    args: Any
    kwargs: dict[str, Any]
    results: list[Slot | None]  # new tensors; empty when the operation only works in place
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
    sizes: list[int]  # of each block, in bytes
    outside: dict[int, torch.UntypedStorage]  # the blocks that existed before the call
    literals: dict[int, bytes] = field(default_factory=dict)  # outside blocks from torch.tensor
    gradients: list[tuple[Tensor, Slot]] = field(default_factory=list)  # what it left in `.grad`

    def repeats(self, other: "Recording") -> bool:
        """Returns whether both recordings did the same things to the same outside memory."""
        if (self.operations, self.outputs) != (other.operations, other.outputs):
            return False
        if self.outside.keys() != other.outside.keys() or self.literals != other.literals:
            return False
        return all(
            self.outside[block].data_ptr() == other.outside[block].data_ptr()
            for block in self.outside.keys() - self.literals.keys()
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


def global_generators() -> list[torch.Generator]:
    """Returns the generators that dropout uses: the CPU's, and each GPU's once CUDA is in use."""
    return [torch.default_generator, *torch.cuda.default_generators]


def slots_in(value: Any) -> Iterator[Slot]:
    found: list[Slot] = []
    replace(value, Slot, found.append)
    return iter(found)


class _Recorder:
    def __init__(self, generators: Iterable[torch.Generator]) -> None:
        self.recording = Recording([], None, [], {})
        self.numbers: dict[StorageWeakRef, int] = {}  # no later tensor can take such a key
        self.generators: dict[int, torch.Generator] = {}
        self.first_states: dict[int, Tensor] = {}
        self.states: dict[int, Tensor] = {}  # as the latest operation left them
        self.refusal: NotRecordable | None = None  # kept, in case the function catches it
        for generator in generators:
            self.generator(generator)

    def refuse(self, reason: str) -> NotRecordable:
        self.refusal = Refused(reason)
        self.refusal.line = users_line()
        return self.refusal

    def slot(self, tensor: Tensor, is_result: bool = False) -> Slot:
        odd = tensor.is_conj() or tensor.is_neg() or tensor.is_quantized or tensor.is_nested
        if odd or not tensor.is_cpu or tensor.layout != torch.strided:
            raise self.refuse("it uses a tensor that is not a plain one on the CPU")
        storage = tensor.untyped_storage()
        sizes = self.recording.sizes
        number = self.numbers.setdefault(StorageWeakRef(storage), len(sizes))
        if number == len(sizes):
            sizes.append(0)
            if not is_result:
                self.recording.outside[number] = storage
        sizes[number] = max(sizes[number], storage.nbytes())
        layout = tuple(tensor.shape), tensor.stride(), int(tensor.storage_offset())
        return Slot(number, tensor.dtype, *layout)

    def generator(self, generator: torch.Generator) -> torch.Generator:
        """Returns the first Python handle seen for a generator. Each operation gets a new one."""
        key = private.identity(generator)
        if key not in self.generators:
            self.generators[key] = generator
            self.first_states[key] = self.states[key] = generator.get_state()
        return self.generators[key]

    def check_generators(self) -> None:
        for key, generator in self.generators.items():
            if not self.states[key].equal(generator.get_state()):
                raise self.refuse("it seeds a generator, or sets its state")

    def intercept(self, op: private.Op, args: Any, kwargs: dict[str, Any]) -> Any:
        if op is torch.ops.aten.lift_fresh.default and args[0].untyped_storage().resizable():
            values = args[0].flatten().view(torch.uint8).cpu()
            self.recording.literals[self.slot(args[0]).block] = bytes(values.untyped_storage())
            op = torch.ops.aten.clone.default  # since the call may go on to change it
        if op.is_view or op.namespace == "profiler":
            return op(*args, **kwargs)
        if torch.Tag.inplace_view in op.tags:
            if "resize" in op.__name__ and (
                args[0].numel() or self.slot(args[0]).block in self.recording.outside
            ):
                raise self.refuse("it resizes a tensor that holds values")
            return op(*args, **kwargs)
        if _depends_on_values(op, args):
            raise self.refuse(f"it looks at the values of a tensor ({op})")
        described = replace([args, kwargs], Tensor, self.slot)
        slot_args, slot_kwargs = replace(described, torch.Generator, self.generator)
        operation = Operation(op, slot_args, slot_kwargs, [], [])
        if operation.is_random():
            self.check_generators()
        result = self.dry_run(operation, list(args), dict(kwargs))
        if operation.is_random():
            self.states = {key: g.get_state() for key, g in self.generators.items()}
        given = {slot.block for slot in operation.reads()}
        results = result if isinstance(result, list | tuple) else [result]
        results = replace(results, Tensor, lambda tensor: self.slot(tensor, True))
        results = [r if isinstance(r, Slot) and r.block not in given else None for r in results]
        operation.results = results if any(results) else []
        if operation.writes():  # an operation that writes nothing was a view after all
            self.recording.operations.append(operation)
        elif not isinstance(result, Tensor | list | tuple | bool) and op.namespace != "aten":
            raise self.refuse(f"it calls {op} for an effect of its own")
        return result

    def dry_run(self, operation: Operation, args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Runs the operation and returns its result. Outside tensors are changed only in copies."""
        originals: dict[int, Tensor] = {}

        def spare(tensor: Tensor) -> Tensor:
            if self.slot(tensor).block in self.recording.outside:
                copy = tensor.clone()
                originals[id(copy)] = tensor
                return copy
            return tensor

        changed = []
        for key in private.changed_arguments(operation.op, args, kwargs):
            holder: Any = args if isinstance(key, int) else kwargs
            changed.append(holder[key])
            holder[key] = replace(holder[key], Tensor, spare)
        before = replace([args, kwargs], Tensor, Tensor.size)
        result = operation.op(*args, **kwargs)
        if replace([args, kwargs], Tensor, Tensor.size) != before:
            raise self.refuse(f"it has {operation.op} resize its `out`")
        operation.changes = list(slots_in(replace(changed, Tensor, self.slot)))
        restored = replace(result, Tensor, lambda tensor: originals.get(id(tensor), tensor))
        return tuple(restored) if isinstance(result, tuple) else restored

    @contextmanager
    def without_reading(self, name: str) -> Iterator[None]:
        original = getattr(Tensor, name)
        own = name in vars(Tensor)
        thread = threading.get_ident()

        def reader(*args: Any, **options: Any) -> Any:
            if threading.get_ident() == thread:
                raise self.refuse(f"it looks at the values of a tensor (.{name}())")
            return original(*args, **options)

        setattr(Tensor, name, reader)
        try:
            yield
        finally:
            if own:
                setattr(Tensor, name, original)
            else:
                delattr(Tensor, name)


def _depends_on_values(op: private.Op, args: Any) -> bool:
    if op is torch.ops.aten.index.Tensor:  # only a mask decides the shape
        return any(i is not None and i.dtype in (torch.bool, torch.uint8) for i in args[1])
    return bool({torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags))


def record(
    call: Callable[[], Any],
    tensors: Iterable[Tensor] = (),
    generators: Iterable[torch.Generator] = (),
) -> Recording:
    """Returns the recording of a dry run of `call`.

    `tensors` and `generators` are those that the call is known to reach.
    """
    recorder = _Recorder([*global_generators(), *generators])
    gradients = [(tensor, tensor.grad) for tensor in tensors if tensor.is_leaf]
    recording = recorder.recording
    try:
        with _one_at_a_time, ExitStack() as stack:
            for name in READERS:
                stack.enter_context(recorder.without_reading(name))
            with private.Interceptor(recorder.intercept):
                outputs = call()
        recorder.check_generators()
        if recorder.refusal:
            raise recorder.refusal
        recording.outputs = replace(outputs, Tensor, recorder.slot)
        for tensor, before in gradients:
            if tensor.grad is not None and tensor.grad is not before:
                recording.gradients.append((tensor, recorder.slot(tensor.grad)))
    finally:
        for key, generator in recorder.generators.items():
            generator.set_state(recorder.first_states[key])
        for tensor, before in gradients:
            tensor.grad = before
    return recording
