"""Runs a function of plain torch without Python or autograd, like a CUDA graph for the CPU.

On networks of SAC's size, most of an update goes to the interpreter, the autograd engine and
allocation. A `Tape` watches one call, and from then on repeats only the arithmetic.

Python code inside the function therefore runs only now and then. A function that depends on
running it (it reads a tensor's value, counts its calls, follows a schedule, or does not do the same
thing each time) is called directly instead, with a warning.
Copy with the other files of this folder.
"""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .adam import Group
from .program import Program
from .recording import NotRecordable, Recording, record, replace
from .threads import Governor, use_threads

# The calls at which the function is recorded again, to check that it still does the same.
EARLY_CHECKS, CHECK_EVERY = (2, 17, 300), 4999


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
        """`owner` is the object whose attributes the function might read or change."""
        self.function, self.owner, self.threads = function, owner, threads
        self.calls = 0
        self.eager: Eager | None = None
        self.inputs: list[np.ndarray] = []
        self.holders: list[Any] = []
        self.names: list[Any] = []
        self.numbers: list[Any] = []

    def __call__(self, *arrays: np.ndarray) -> Any:
        self.calls += 1
        if self.eager is None:
            try:
                self.prepare(arrays)
            except NotRecordable as reason:
                warnings.warn(f"Using plain autograd, which is slower: {reason}.", stacklevel=2)
                self.eager = Eager(self.function)
            else:
                self.run()
                return self.program.outputs
        return self.eager(*arrays)

    def prepare(self, arrays: tuple[np.ndarray, ...]) -> None:
        checking = self.calls in EARLY_CHECKS or self.calls % CHECK_EVERY == 0
        if [array.shape for array in arrays] != [array.shape for array in self.inputs]:
            self.compile(arrays)
        elif list(map(dict.get, self.holders, self.names)) != self.numbers:
            raise NotRecordable("a Python attribute that the function may read has changed")
        elif checking and not self.record().repeats(self.recording):
            raise NotRecordable("the function does not do the same thing on every call")
        for kept, array in zip(self.inputs, arrays, strict=True):
            kept[...] = array

    def compile(self, arrays: tuple[np.ndarray, ...]) -> None:
        self.inputs = [np.array(array, order="C") for array in arrays]
        self.tensors = [torch.from_numpy(array) for array in self.inputs]
        self.recording = self.record()
        found = list(_numbers(self.owner, set()))
        self.holders, self.names, self.numbers = ([row[i] for row in found] for i in range(3))
        self.program = Program(self.recording, self.threads)
        self.run: Callable[[], None] = self.program.run
        if self.threads > 1:
            if self.program.same_bits(1, self.threads):
                self.run = partial(Governor(self.threads).run, self.program.run)
            use_threads(self.threads)

    def record(self) -> Recording:
        before = list(_numbers(self.owner, set()))
        try:
            recording = record(lambda: self.function(*self.tensors))
            for attributes, name, value in before:
                if attributes.get(name) != value:
                    raise NotRecordable(f"the function changes the Python attribute {name!r}")
        finally:
            for attributes, name, value in before:  # recording is a dry run
                attributes[name] = value
        return recording


def _numbers(value: object, seen: set[int]) -> Iterator[tuple[dict[Any, Any], Any, float]]:
    """Every plain number among the attributes of `value` and of the objects that it holds."""
    if id(value) in seen or isinstance(value, Tensor | type | type(np)):
        return
    seen.add(id(value))
    if isinstance(value, list | tuple):
        for item in value:
            yield from _numbers(item, seen)
    attributes = value if isinstance(value, dict) else getattr(value, "__dict__", {})
    for name, item in attributes.items():
        if isinstance(value, Group) and name == "lr":
            continue  # it reaches the operations in a tensor
        if isinstance(item, int | float):
            yield attributes, name, item
        else:
            yield from _numbers(item, seen)
