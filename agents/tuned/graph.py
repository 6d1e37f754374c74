"""A tape for an NVIDIA GPU: one launch of a CUDA graph, with its copies in and out.

The recording here is only the proof that the function can be repeated, and the warm-up that torch's
libraries need before a capture. Copy with the whole of this folder.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .recording import NotRecordable, replace
from .slot import Slot
from .tape import Tape


class Graph(Tape):
    def __init__(self, function: Callable[..., Any], owner: object, device: str) -> None:
        super().__init__(function, owner)
        self.device = torch.empty(0, device=device).device  # with its index

    def places(self, arrays: tuple[np.ndarray, ...]) -> tuple[list[np.ndarray], list[Tensor]]:
        self.pinned = [tensor.pin_memory() for tensor in super().places(arrays)[1]]
        return [t.numpy() for t in self.pinned], [t.to(self.device) for t in self.pinned]

    def generators(self) -> list[torch.Generator]:
        own = [generator for generator in self.watch.generators if generator.device.type == "cuda"]
        return [*own, torch.cuda.default_generators[self.device.index]]

    def translate(self) -> "Launcher":
        graph, places = torch.cuda.CUDAGraph(), list[Tensor]()

        def place(slot: Slot) -> np.ndarray:
            places.append(torch.zeros(slot.shape, dtype=slot.dtype, pin_memory=True))
            return places[-1].numpy()

        outputs = replace(self.recording.outputs, Slot, place)
        for generator in self.generators():
            graph.register_generator_state(generator)
        # An env may be using the GPU from another thread.
        capture = torch.cuda.graph(graph, None, torch.cuda.Stream(self.device), "thread_local")
        try:
            with self.undone(), capture:
                for tensor, source in zip(self.tensors, self.pinned, strict=True):
                    tensor.copy_(source, non_blocking=True)
                results: list[Tensor] = []
                replace(self.function(*self.tensors), Tensor, results.append)
                for target, result in zip(places, results, strict=True):
                    target.copy_(result.detach(), non_blocking=True)
        except RuntimeError as error:
            raise NotRecordable(f"CUDA cannot capture it ({str(error).splitlines()[0]})") from None
        return Launcher(graph, self.device, outputs)


class Launcher:
    def __init__(self, graph: torch.cuda.CUDAGraph, device: torch.device, outputs: Any) -> None:
        self.graph, self.device, self.outputs = graph, device, outputs

    def run(self, meanwhile: Callable[[], None] | None = None) -> None:
        self.graph.replay()
        try:
            if meanwhile:
                meanwhile()
        finally:
            torch.cuda.current_stream(self.device).synchronize()


def tape_on(device: str, function: Callable[..., Any], owner: object, threads: int = 1) -> Tape:
    return Tape(function, owner, threads) if device == "cpu" else Graph(function, owner, device)
