"""Runs a function of plain torch without Python or autograd.

On networks of SAC's size, most of an update goes to the interpreter, the autograd engine and
allocation. A `Tape` records one call, compiles it, and from then on repeats only the arithmetic.

Python code inside the function therefore runs only while recording. When anything that it can
reach has changed, it is recorded again before the next call. A call that makes lasting objects,
such as an optimiser's first step, is left to plain torch. A function that depends on running each
time (it reads a tensor's value, or counts its calls) is always called directly, with a warning.
Copy it into a folder with everything else in this folder.
"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .blame import lines_that_change
from .program import Program
from .recording import NotRecordable, Recording, record, replace
from .watch import Watch

# The calls at which it is recorded again even so, in case it reads what cannot be watched.
EARLY_CHECKS = (17, 300)
CHECK_EVERY = 19_997
FREE_RECORDINGS, CALLS_PER_RECORDING = 10, 500  # beyond this, plain torch is the faster


class ChangesPython(NotRecordable):
    """The call changes Python objects. The next one may not."""

    remedy = "Keep what changes in a tensor that is updated in place, or move it to build_hooks"


class KeepsChanging(NotRecordable):
    remedy = "Put values that change often into tensors, and update those in place"


class CannotCompile(NotRecordable):
    remedy = "--tuned 0 does without the attempt"


class Eager:
    """Calls a function of tensors with arrays, and returns arrays."""

    def __init__(
        self, function: Callable[..., Any], device: torch.device | str = "cpu", reads: bool = True
    ) -> None:
        """Unless it `reads` them, the results stay on the device."""
        self.function = function
        self.device = device
        self.reads = reads

    def __call__(self, *arrays: np.ndarray) -> Any:
        outputs = self.function(*(torch.as_tensor(array, device=self.device) for array in arrays))
        return as_arrays(outputs) if self.reads else outputs


def as_arrays(outputs: Any) -> Any:
    return replace(outputs, Tensor, lambda tensor: tensor.numpy(force=True))


class Tape:
    """Like `Eager`, but the arrays that it returns are overwritten by the next call."""

    program: Any

    def __init__(
        self, function: Callable[..., Any], owner: object, threads: int = 1, bf16: bool = False
    ) -> None:
        """`owner` is an object whose attributes the function might read or change.

        With `bf16`, large matrix products round their operands to bfloat16, if the CPU has that.
        """
        self.function = function
        self.owner = owner
        self.threads = threads
        self.bf16 = bf16
        self.plain = Eager(function)
        self.has_fallen_back = False
        self.checks_again = True  # which makes a few calls take milliseconds
        self.calls = 0
        self.recordings = 0
        self.latest_change = -1  # the last call that changed Python objects
        self.is_alone = self.is_sure = False  # see `undisturbed`
        self.kinds: object = None  # the shapes and dtypes that it was recorded with

    def __call__(self, *arrays: np.ndarray, meanwhile: Callable[[], None] | None = None) -> Any:
        """`meanwhile` is other work, which may be done while other threads finish the call."""
        self.calls += 1
        if self.has_fallen_back:
            return self.plain(*arrays)
        try:
            self.prepare(arrays)
        except NotRecordable as reason:
            if isinstance(reason, ChangesPython) and self.latest_change < self.calls - 1:
                self.latest_change = self.calls
                self.is_sure = False
                self.kinds = None
            else:
                self.fall_back(reason)
            return self.plain(*arrays)
        self.program.run(meanwhile)
        return self.outputs()

    def fall_back(self, reason: NotRecordable) -> None:
        if isinstance(reason, ChangesPython):
            snapshot = self.watch.checkpoint()
            with lines_that_change(snapshot.has_changed) as lines, suppress(NotRecordable):
                self.record()
            reason.line = lines[0] if lines else None
        warnings.warn(f"Using plain autograd, which is slower: {reason}.", stacklevel=3)
        self.has_fallen_back = True

    def prepare(self, arrays: Sequence[np.ndarray]) -> None:
        if not self.is_sure:
            kinds = [(array.shape, array.dtype) for array in arrays]
            if kinds != self.kinds or not self.watch.unchanged():
                self.kinds = None
                self.compile(arrays)
                self.kinds = kinds
            self.is_sure = self.is_alone and self.watch.is_own
        self.feed(arrays)
        if self.checks_again and (self.calls in EARLY_CHECKS or self.calls % CHECK_EVERY == 0):
            if self.program.is_large:  # its memory goes before the recording takes as much
                del self.program
                self.check()
                self.program = self.build()
            else:
                self.check()

    def compile(self, arrays: Sequence[np.ndarray]) -> None:
        self.recordings += 1
        vars(self).pop("program", None)
        if self.recordings > FREE_RECORDINGS + self.calls // CALLS_PER_RECORDING:
            raise KeepsChanging(
                "its inputs' shapes, or a Python value that it may read, keep changing"
            )
        self.tensors = self.make_inputs(arrays)
        self.watch = Watch(self.function, self.owner)
        self.recording = self.record()
        before = [(tensor, tensor.grad) for tensor, _ in self.recording.gradients]
        try:
            self.program = self.build()
            self.check()  # now with the gradients that a call leaves behind
        except Exception as error:
            for tensor, gradient in before:
                tensor.grad = gradient
            if isinstance(error, NotRecordable):
                raise
            raise CannotCompile(f"it cannot be compiled ({error!r})") from error

    def check(self) -> None:
        if not self.record().repeats(self.recording):
            raise KeepsChanging("the function does not do the same thing on every call")

    def record(self) -> Recording:
        watch = self.watch
        snapshot = watch.checkpoint()
        try:
            recording = record(
                lambda: self.function(*self.tensors), watch.tensors, watch.generators
            )
        finally:
            change = snapshot.undo()
        if change:
            raise ChangesPython(f"the function {change}")
        return recording

    def make_inputs(self, arrays: Sequence[np.ndarray]) -> list[Tensor]:
        """Returns the tensors that the function is recorded with, and that `feed` fills."""
        self.inputs = [np.array(array, order="C") for array in arrays]
        return [torch.from_numpy(array) for array in self.inputs]

    def feed(self, arrays: Sequence[np.ndarray]) -> None:
        for index, array in enumerate(arrays):
            self.inputs[index][...] = array

    def build(self) -> Any:
        return Program(self.recording, self.threads, bf16=self.bf16)

    def outputs(self) -> Any:
        return self.program.outputs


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
