"""Turns a recording into stretches of machine code, with calls of torch between them if need be.

    operations -> kernels (native/lowering.py) -> fewer kernels (native/fusion.py)
               -> places in memory (memory.py) -> code, shared out to threads (native/stretch.py)

Every choice follows from shapes and the kind of CPU alone. Choosing by timing or by the number of
threads would round differently from run to run.
"""

from collections.abc import Callable
from functools import partial
from itertools import groupby

import torch

from .memory import Memory, lasting_blocks, refuse_aliases, split_constants, without_unused
from .native.compiler import Compiler, host_compiler
from .native.fusion import fused
from .native.kernels import InTorch, Product
from .native.operations import lowered
from .native.stretch import Stretch
from .native.team import team_of
from .recording import Operation, Recording, replace
from .slot import Slot
from .threads import Governor, use_threads
from .torch_kernels import Call, general_call

SMALL = 2048  # elements, which torch does not share out to its threads


class Program:
    def __init__(
        self, recording: Recording, threads: int, compiler: Compiler | None = None
    ) -> None:
        compiler = compiler or host_compiler()
        refuse_aliases(recording)
        constant, self.operations = split_constants(without_unused(recording))
        sizes = [block.nbytes() for block in recording.blocks]
        lowering = lowered(self.operations, sizes, compiler.target.lanes)
        results = {slot.block for slot in lowering.faults} | lasting_blocks(recording)
        self.kernels = fused(lowering.kernels, results)
        uses = [{s.block for s in kernel.reads() + kernel.writes()} for kernel in self.kernels]
        uses += [{slot.block for slot in lowering.faults}]
        self.memory = Memory(recording, uses, sizes, lasting_blocks(recording) | constant)
        self.outputs = replace(recording.outputs, Slot, lambda s: self.memory.tensor(s).numpy())
        self.faults = [self.memory.tensor(slot).numpy() for slot in lowering.faults]
        self.in_torch = [k.operation for k in self.kernels if isinstance(k, InTorch)]
        self.calls: list[Call] = []
        self.stretches: list[Stretch] = []
        for is_torch, kernels in groupby(self.kernels, lambda kernel: isinstance(kernel, InTorch)):
            if is_torch:
                self.calls += [self.torch_call(kernel.operation) for kernel in kernels]  # type: ignore[union-attr]
            else:
                team = team_of(threads, compiler)
                self.stretches.append(Stretch(list(kernels), self.memory, compiler, team))  # type: ignore[arg-type]
                self.calls.append(self.stretches[-1].run)
        self.run: Callable[[], None] = self.run_calls
        if any(slot.size > SMALL for op in self.in_torch for slot in op.reads() + op.writes()):
            self.run = partial(_with_one_torch_thread, self.run)
        if any(stretch.is_shared for stretch in self.stretches):
            self.run = partial(Governor(threads, use=self.use_threads).run, self.run)

    def torch_call(self, operation: Operation) -> Call:
        parts = [operation.args, operation.kwargs, operation.results]
        return general_call(operation.op, *replace(parts, Slot, self.memory.tensor))

    def use_threads(self, threads: int) -> None:
        for stretch in self.stretches:
            stretch.together = threads > 1 and stretch.is_shared

    def run_calls(self) -> None:
        for call in self.calls:
            call()
        for fault in self.faults:
            if fault.item():
                raise IndexError("an index is out of bounds in gather, scatter or indexing")

    def flops(self) -> int:
        """Of the matrix products in one run."""
        return sum(kernel.flops for kernel in self.kernels if isinstance(kernel, Product))


def _with_one_torch_thread(call: Call) -> None:
    """Torch's results can depend on its threads, and they would fight with ours for the cores."""
    before = torch.get_num_threads()
    use_threads(1)
    try:
        call()
    finally:
        use_threads(before)
