"""Runs a function of plain torch without Python or autograd, like a CUDA graph for the CPU.

On networks of SAC's size, most of an update goes to the interpreter, the autograd engine and
allocation. A `Tape` records one call, compiles it, and from then on repeats only the arithmetic.

Python code inside the function therefore runs only while recording. When anything that it can
reach has changed, it is recorded again before the next call. A function that depends on running
each time (it reads a tensor's value, or counts its calls) is called directly, with a warning.
Copy with the whole of this folder.
"""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .program import Program
from .recording import NotRecordable, Recording, record, replace
from .watch import Watch

# The calls at which it is recorded again even so, in case it reads what cannot be watched.
EARLY_CHECKS, CHECK_EVERY = (17, 300), 19_997
FREE_RECORDINGS, CALLS_PER_RECORDING = 10, 500  # beyond this, plain torch is the faster


class Eager:
    """Calls a function of tensors with arrays, and returns arrays."""

    def __init__(self, function: Callable[..., Any], device: torch.device | str = "cpu") -> None:
        self.function, self.device = function, device

    def __call__(self, *arrays: np.ndarray) -> Any:
        outputs = self.function(*(torch.as_tensor(array, device=self.device) for array in arrays))
        return replace(outputs, Tensor, lambda tensor: tensor.numpy(force=True))


class Tape:
    """Like `Eager`, but the arrays that it returns are overwritten by the next call."""

    def __init__(self, function: Callable[..., Any], owner: object, threads: int = 1) -> None:
        """`owner` is an object whose attributes the function might read or change."""
        self.function, self.owner, self.threads = function, owner, threads
        self.device = torch.device("cpu")
        self.calls = self.recordings = 0
        self.eager: Eager | None = None
        self.kinds: object = None  # the shapes and dtypes that it was recorded with

    def __call__(self, *arrays: np.ndarray, meanwhile: Callable[[], None] | None = None) -> Any:
        """`meanwhile` is other work, which may be done while other threads finish the call."""
        self.calls += 1
        if self.eager is None:
            try:
                self.prepare(arrays)
            except NotRecordable as reason:
                warnings.warn(f"Using plain autograd, which is slower: {reason}.", stacklevel=2)
                self.eager = Eager(self.function, self.device)
            else:
                self.program.run(meanwhile)
                return self.program.outputs
        return self.eager(*arrays)

    def prepare(self, arrays: tuple[np.ndarray, ...]) -> None:
        kinds = [(array.shape, array.dtype) for array in arrays]
        if kinds != self.kinds or not self.watch.unchanged():
            self.kinds = None
            self.compile(arrays)
            self.kinds = kinds
        for kept, array in zip(self.inputs, arrays, strict=True):
            kept[...] = array
        if self.calls in EARLY_CHECKS or self.calls % CHECK_EVERY == 0:
            self.check()

    def compile(self, arrays: tuple[np.ndarray, ...]) -> None:
        self.recordings += 1
        if self.recordings > FREE_RECORDINGS + self.calls // CALLS_PER_RECORDING:
            raise NotRecordable(
                "its inputs' shapes, or a Python value that it may read, keep changing"
            )
        self.inputs, self.tensors = self.places(arrays)
        self.watch = Watch(self.function, self.owner)
        self.recording = self.record()
        before = [(tensor, tensor.grad) for tensor, _ in self.recording.gradients]
        try:
            self.program = self.translate()
            self.check()  # now with the gradients that a call leaves behind
        except NotRecordable:
            for tensor, gradient in before:
                tensor.grad = gradient
            raise

    def places(self, arrays: tuple[np.ndarray, ...]) -> tuple[list[np.ndarray], list[Tensor]]:
        """Where a call puts its arguments, and where the function finds them."""
        kept = [np.array(array, order="C") for array in arrays]
        return kept, [torch.from_numpy(array) for array in kept]

    def generators(self) -> list[torch.Generator]:
        return self.watch.generators

    def translate(self) -> Any:
        return Program(self.recording, self.threads)

    def check(self) -> None:
        if not self.record().repeats(self.recording):
            raise NotRecordable("the function does not do the same thing on every call")

    def record(self) -> Recording:
        known = self.watch.tensors, self.generators()
        with self.undone():
            return record(lambda: self.function(*self.tensors), *known, self.device.type)

    @contextmanager
    def undone(self) -> Iterator[None]:
        """Puts back what the function does to Python objects, and refuses it if there was any."""
        snapshot = self.watch.checkpoint()
        try:
            yield
        finally:
            change = snapshot.undo()
        if change:
            raise NotRecordable(f"the function {change}")
