"""Describes where a tensor's elements lie in memory. Needs no sibling file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch


@dataclass(frozen=True, slots=True)
class Slot:
    """Names a block of memory by number, and a layout in it. Strides and offset count elements."""

    block: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def strided(self, shape: Sequence[int], strides: Sequence[int], skip: int = 0) -> "Slot":
        return Slot(self.block, self.dtype, tuple(shape), tuple(strides), self.offset + skip)

    def axes(self, *order: int) -> "Slot":
        """Permutes the axes. One that is left out stays at its first element."""
        return self.strided([self.shape[i] for i in order], [self.strides[i] for i in order])

    def expand(self, shape: Sequence[int]) -> "Slot":
        own = [step if size > 1 else 0 for size, step in zip(self.shape, self.strides, strict=True)]
        return self.strided(shape, [0] * (len(shape) - len(own)) + own)

    def narrow(self, axis: int, start: int, length: int, step: int = 1) -> "Slot":
        shape = list(self.shape)
        strides = list(self.strides)
        shape[axis] = length
        strides[axis] = step * strides[axis]
        return self.strided(shape, strides, start * self.strides[axis])

    def unsqueeze(self, *axes: int) -> "Slot":
        """Inserts axes of size 1 at `axes`, which are ascending positions in the result."""
        shape = list(self.shape)
        strides = list(self.strides)
        for axis in axes:
            shape.insert(axis, 1)
            strides.insert(axis, 0)
        return self.strided(shape, strides)

    def split(self, axis: int, inner: int) -> "Slot":
        """Makes two axes of one, the second with `inner` elements."""
        shape = list(self.shape)
        strides = list(self.strides)
        shape[axis : axis + 1] = shape[axis] // inner, inner
        strides[axis : axis + 1] = strides[axis] * inner, strides[axis]
        return self.strided(shape, strides)


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
