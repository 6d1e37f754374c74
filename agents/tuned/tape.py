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
LARGE_ARENA = 2**25  # bytes, which are freed while the function is recorded again


class Eager:
    """Calls a function of tensors with arrays, and returns arrays."""

    def __init__(
        self, function: Callable[..., Any], device: torch.device | str = "cpu", reads: bool = True
    ) -> None:
        """Unless it `reads` them, the results stay on the device."""
        self.function, self.device, self.reads = function, device, reads

    def __call__(self, *arrays: np.ndarray) -> Any:
        outputs = self.function(*(torch.as_tensor(array, device=self.device) for array in arrays))
        return replace(outputs, Tensor, lambda x: x.numpy(force=True)) if self.reads else outputs


class Tape:
    """Like `Eager`, but the arrays that it returns are overwritten by the next call."""

    program: Program

    def __init__(
        self, function: Callable[..., Any], owner: object, threads: int = 1, bf16: bool = False
    ) -> None:
        """`owner` is an object whose attributes the function might read or change.

        With `bf16`, large matrix products round their operands to bfloat16, if the CPU has that.
        """
        self.bf16 = bf16
        self.function, self.owner, self.threads = function, owner, threads
        self.calls = self.recordings = 0
        self.is_alone = self.is_sure = False  # see `undisturbed`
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
                self.eager = Eager(self.function)
            else:
                self.program.run(meanwhile)
                return self.program.outputs
        return self.eager(*arrays)

    def prepare(self, arrays: tuple[np.ndarray, ...]) -> None:
        if not self.is_sure:
            kinds = [(array.shape, array.dtype) for array in arrays]
            if kinds != self.kinds or not self.watch.unchanged():
                self.kinds = None
                self.compile(arrays)
                self.kinds = kinds
            self.is_sure = self.is_alone and self.watch.is_own
        for kept, array in zip(self.inputs, arrays, strict=True):
            kept[...] = array
        if self.calls in EARLY_CHECKS or self.calls % CHECK_EVERY == 0:
            if self.program.memory.arena.nbytes < LARGE_ARENA:
                self.check()
            else:
                del self.program
                self.check()
                self.program = Program(self.recording, self.threads, bf16=self.bf16)

    def compile(self, arrays: tuple[np.ndarray, ...]) -> None:
        self.recordings += 1
        vars(self).pop("program", None)  # its memory goes before the recording takes as much
        if self.recordings > FREE_RECORDINGS + self.calls // CALLS_PER_RECORDING:
            raise NotRecordable(
                "its inputs' shapes, or a Python value that it may read, keep changing"
            )
        self.inputs = [np.array(array, order="C") for array in arrays]
        self.tensors = [torch.from_numpy(array) for array in self.inputs]
        self.watch = Watch(self.function, self.owner)
        self.recording = self.record()
        before = [(tensor, tensor.grad) for tensor, _ in self.recording.gradients]
        try:
            self.program = Program(self.recording, self.threads, bf16=self.bf16)
            self.check()  # now with the gradients that a call leaves behind
        except Exception as error:
            for tensor, gradient in before:
                tensor.grad = gradient
            if isinstance(error, NotRecordable):
                raise
            raise NotRecordable(f"it cannot be compiled ({error!r})") from error

    def check(self) -> None:
        if not self.record().repeats(self.recording):
            raise NotRecordable("the function does not do the same thing on every call")

    def record(self) -> Recording:
        watch, snapshot = self.watch, self.watch.checkpoint()
        try:
            recording = record(
                lambda: self.function(*self.tensors), watch.tensors, watch.generators
            )
        finally:
            change = snapshot.undo()
        if change:
            raise NotRecordable(f"the function {change}")
        return recording


@contextmanager
def undisturbed(*calls: object) -> Iterator[None]:
    """A promise that nothing in the block changes the tapes among `calls`: owners or shapes.

    If such a tape can reach no code of a user's, it then looks for changes at its first call only.
    """
    tapes = [call for call in calls if isinstance(call, Tape)]
    for tape in tapes:
        tape.is_alone = True
    try:
        yield
    finally:
        for tape in tapes:
            tape.is_alone = tape.is_sure = False
