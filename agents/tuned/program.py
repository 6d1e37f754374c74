"""Turns a recording into segments of machine code, with calls of torch between them if need be.

    operations -> kernels (native/lowering.py) -> fewer kernels (native/fusion.py)
               -> places in memory (memory.py) -> code, shared out to threads (native/segment.py)

Every choice follows from shapes and the kind of CPU alone. Choosing by timing or by the number of
threads would round differently from run to run.
"""

from collections.abc import Callable
from functools import partial
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from . import private
from .memory import Placement, lasting_blocks, refuse_aliases, split_constants, without_unused
from .native.compiler import Compiler, host_compiler
from .native.fusion import fused
from .native.kernels import InTorch, Product
from .native.operations import lowered
from .native.segment import Segment
from .native.team import team_of
from .recording import Operation, Recording, replace
from .slot import Slot
from .threads import Governor, use_threads

Call = Callable[[], Any]


def general_call(
    op: private.Op, args: list[Any], kwargs: dict[str, Any], results: list[Any]
) -> Call:
    """Returns a call of torch that repeats an operation. One in place has no `results`.

    Its `out=` overload would save a copy, but some of those use their result as scratch space.
    """
    call = partial(private.direct(op), *args, **kwargs)
    if op in (torch.ops.aten.randn.generator, torch.ops.aten.rand.generator):
        fill = results[0].normal_ if op is torch.ops.aten.randn.generator else results[0].uniform_
        return partial(fill, generator=kwargs["generator"])
    return partial(_call_and_copy, call, results) if results else call


def _call_and_copy(call: Call, results: list[Tensor | None]) -> None:
    values = call()
    for result, value in zip(results, [values] if torch.is_tensor(values) else values, strict=True):
        if result is not None:
            result.copy_(value)


LARGE_ARENA = 2**25  # bytes
SMALL = 2048  # elements, which torch does not share out to its threads


class Program:
    def __init__(
        self,
        recording: Recording,
        threads: int,
        compiler: Compiler | None = None,
        bf16: bool = False,
    ) -> None:
        """`bf16` asks for large products in bfloat16. A CPU without it keeps to float32."""
        compiler = compiler or host_compiler()
        refuse_aliases(recording)
        once, self.operations = split_constants(without_unused(recording))
        constant = {slot.block for operation in once for slot in operation.writes()}
        sizes = list(recording.sizes)
        lowering = lowered(
            self.operations, sizes, compiler.target.lanes, bf16 and compiler.target.has_bf16
        )
        results = {slot.block for slot in lowering.faults} | lasting_blocks(recording)
        self.kernels = fused(lowering.kernels, results)
        uses = [{s.block for s in kernel.reads() + kernel.writes()} for kernel in self.kernels]
        uses += [{slot.block for slot in lowering.faults}]
        self.memory = Placement(recording, uses, sizes, lasting_blocks(recording) | constant)
        self.is_large = self.memory.arena.nbytes >= LARGE_ARENA
        for operation in once:
            self.torch_call(operation)()
        self.outputs = replace(recording.outputs, Slot, lambda s: self.memory.tensor(s).numpy())
        self.faults = [self.memory.tensor(slot).numpy() for slot in lowering.faults]
        self.in_torch = [k.operation for k in self.kernels if isinstance(k, InTorch)]
        self.calls: list[Callable[..., None]] = []
        self.segments: list[Segment] = []
        for is_torch, kernels in groupby(self.kernels, lambda kernel: isinstance(kernel, InTorch)):
            if is_torch:
                self.calls += [self.torch_call(kernel.operation) for kernel in kernels]  # type: ignore[union-attr]
            else:
                team = team_of(threads, compiler)
                self.segments.append(Segment(list(kernels), self.memory, compiler, team))  # type: ignore[arg-type]
                self.calls.append(self.segments[-1].run)
        self.last = (
            self.calls.pop() if self.kernels and not isinstance(self.kernels[-1], InTorch) else None
        )
        if any(s.size > SMALL for op in self.in_torch for s in op.reads() + op.writes()):
            self.calls = [partial(_on_one_torch_thread, self.calls)]
        use = partial(_share_out, self.segments)  # a method would keep the memory in a cycle
        self.governor = Governor(threads, use=use) if threads > 1 else None

    def run(self, meanwhile: Call | None = None) -> None:
        """`meanwhile` is called near the end, while other threads work, or else after the end."""
        if self.governor:
            self.governor.run(partial(self.run_calls, meanwhile))
        else:
            self.run_calls(meanwhile)

    def torch_call(self, operation: Operation) -> Call:
        parts = [operation.args, operation.kwargs, operation.results]
        return general_call(operation.op, *replace(parts, Slot, self.memory.tensor))

    def run_calls(self, meanwhile: Call | None) -> None:
        for call in self.calls:
            call()
        if self.last:
            self.last(meanwhile)
        elif meanwhile:
            meanwhile()
        for fault in self.faults:
            if fault.item():
                raise IndexError("an index is out of bounds in gather, scatter or indexing")

    def flops(self) -> int:
        """Returns the floating-point operations of the matrix products in one run."""
        return sum(kernel.flops for kernel in self.kernels if isinstance(kernel, Product))


def _on_one_torch_thread(calls: list[Call]) -> None:
    """Torch's results can depend on its threads, and they would fight with ours for the cores."""
    before = torch.get_num_threads()
    use_threads(1)
    try:
        for call in calls:
            call()
    finally:
        use_threads(before)


def _share_out(segments: list[Segment], threads: int) -> None:
    for segment in segments:
        segment.working = threads
