"""Replays a recording on an NVIDIA GPU as one CUDA graph.

SAC's kernels are so small that launching them takes longer than running them, and one alone leaves
most of the GPU idle. A graph launches them all at once. The recording also says which operations
do not depend on each other, and those go to different streams, so that they run side by side.
"""

import gc
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .memory import refuse_aliases, split_constants, without_unused
from .recording import NotRecordable, Operation, Recording, replace
from .slot import Slot

STREAMS = 4


class Launch(NamedTuple):
    stream: int
    waits_for: list[int]  # the positions of earlier operations on other streams


def dependencies(operations: Sequence[Operation]) -> list[set[int]]:
    """Returns, for each operation, the positions of those that must be done before it."""
    writer: dict[int, int] = {}
    readers: dict[int, set[int]] = defaultdict(set)  # of each block, since it was last written
    found = []
    for position, operation in enumerate(operations):
        read = {slot.block for slot in operation.reads()}
        written = {slot.block for slot in operation.writes()}
        earlier = {writer[block] for block in read | written if block in writer}
        for block in written:
            earlier |= readers.pop(block, set())
            writer[block] = position
        for block in read - written:
            readers[block].add(position)
        found.append(earlier)
    return found


def schedule(operations: Sequence[Operation], streams: int) -> list[Launch]:
    """Puts each operation on the stream where it can start soonest, if all take equally long."""
    launches: list[Launch] = []
    ends: list[int] = []  # the time at which each operation is done
    free_at = [0] * streams
    last = [-1] * streams  # the position of each stream's latest operation
    for position, earlier in enumerate(dependencies(operations)):
        ready = max((ends[other] for other in earlier), default=0)
        # Of equally good streams, one that it has to wait for anyway, or else the busiest.
        ranks = [
            (max(free_at[own], ready), last[own] not in earlier, -free_at[own])
            for own in range(streams)
        ]
        stream = ranks.index(min(ranks))
        free_at[stream] = max(free_at[stream], ready) + 1
        last[stream] = position
        ends.append(free_at[stream])
        elsewhere = [other for other in sorted(earlier) if launches[other].stream != stream]
        launches.append(Launch(stream, elsewhere))
    return launches


class Blocks:
    """The memory of a recording's tensors. None is reused, so streams cannot clash over it."""

    def __init__(self, recording: Recording, device: torch.device) -> None:
        """Performs the operations that give constants. The others are left in `operations`."""
        self.storages = dict(recording.outside)
        self.device = device
        once, self.operations = split_constants(without_unused(recording))
        for operation in once:
            self.perform(operation)

    def tensor(self, slot: Slot) -> Tensor:
        if slot.block not in self.storages:  # only its shape is wanted, as by `ones_like`
            return torch.empty_strided(
                slot.shape, slot.strides, dtype=slot.dtype, device=self.device
            )
        storage = self.storages[slot.block]
        empty = torch.empty(0, dtype=slot.dtype, device=storage.device)
        return empty.set_(storage, slot.offset, slot.shape, slot.strides)

    def perform(self, operation: Operation) -> None:
        """Calls torch, and keeps the tensors that it returns."""
        args, kwargs = replace([operation.args, operation.kwargs], Slot, self.tensor)
        values = operation.op(*args, **kwargs)
        if not isinstance(values, list | tuple):
            values = [values]
        for slot, value in zip(operation.results, values, strict=False):
            if slot is not None:
                self.storages[slot.block] = value.untyped_storage()


@cache
def streams_of(device: torch.device) -> list[torch.cuda.Stream]:
    """All graphs share these, since cuBLAS keeps a workspace for each stream that it has met."""
    return [torch.cuda.Stream(device) for _ in range(1 + STREAMS)]


class Graph:
    is_large = False  # its memory is the GPU's, of which there is plenty beside a batch

    def __init__(self, recording: Recording, device: torch.device) -> None:
        refuse_aliases(recording)
        self.blocks = Blocks(recording, device)
        operations = self.blocks.operations
        varying = recording.outside.keys() - recording.literals.keys()
        varying |= {slot.block for operation in operations for slot in operation.writes()}
        if varying & recording.on_cpu:  # a graph would keep the value that it has now
            raise NotRecordable("it uses a tensor that is on the CPU, and not on the GPU")
        self.graph = torch.cuda.CUDAGraph()
        for generator in {one.kwargs.get("generator") for one in operations} - {None}:
            self.graph.register_generator_state(generator)
        gc.collect()  # an old graph that was destroyed during the capture would spoil it
        with torch.cuda.device(device), torch.no_grad():
            self.capture(operations, *streams_of(device))
        self.outputs = replace(recording.outputs, Slot, self.blocks.tensor)
        self.gradients = [(owner, self.blocks.tensor(slot)) for owner, slot in recording.gradients]
        self.show_gradients()

    def capture(self, operations: list[Operation], origin: Any, *streams: Any) -> None:
        """While a graph is being captured, the kernels are only noted, and none is run."""
        with torch.cuda.graph(self.graph, stream=origin, capture_error_mode="thread_local"):
            for stream in streams:
                stream.wait_stream(origin)
            try:
                done: list[Any] = []
                launches = schedule(operations, len(streams))
                for operation, launch in zip(operations, launches, strict=True):
                    stream = streams[launch.stream]
                    for earlier in launch.waits_for:
                        stream.wait_event(done[earlier])
                    with torch.cuda.stream(stream):
                        self.blocks.perform(operation)
                    done.append(stream.record_event())
            finally:
                for stream in streams:
                    origin.wait_stream(stream)

    def run(self, meanwhile: Callable[[], Any] | None = None) -> None:
        """`meanwhile` is called while the GPU works."""
        self.graph.replay()
        self.show_gradients()
        if meanwhile:
            meanwhile()

    def show_gradients(self) -> None:
        for owner, gradient in self.gradients:
            owner.grad = gradient
