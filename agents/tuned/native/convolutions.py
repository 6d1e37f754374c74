"""Two-dimensional convolutions and their gradients, as matrix products.

The product reads its left side through any strides, so the patches are never copied out. Slots are
`[batch, channels, height, width]`, and it is fastest when the channels lie last in memory.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ..slot import Slot
from . import winograd
from .expressions import Unsupported, load
from .layers import Results
from .lowering import Lowering


class Geometry(NamedTuple):
    stride: Sequence[int]
    padding: Sequence[int]
    dilation: Sequence[int]
    transposed: bool
    output_padding: Sequence[int]
    groups: int

    def checked(self, x: Slot) -> "Geometry":
        if self.transposed or self.groups != 1 or len(x.shape) != 4 or set(self.dilation) != {1}:
            raise Unsupported
        return self._replace(
            stride=(list(self.stride) * 2)[:2], padding=(list(self.padding) * 2)[:2]
        )


def _framed(code: Lowering, x: Slot, before: Sequence[int], sides: Sequence[int]) -> Slot:
    """`[batch, height, width, channels]`, inside a frame of zeros that brings it to `sides`."""
    if not any(before) and tuple(sides) == x.shape[1:3]:
        return x
    framed = code.temporary([x.shape[0], *sides, x.shape[3]], x.dtype)
    code.assign(framed, 0)
    code.assign(framed.narrow(1, before[0], x.shape[1]).narrow(2, before[1], x.shape[2]), x)
    return framed


def _patches(
    code: Lowering, x: Slot, kernel: Slot, out: Slot, geometry: Geometry
) -> tuple[Slot, Slot]:
    """`[batch, height, width, *patch]`, and the kernel as `[*patch, outputs]`."""
    sides = [size + 2 * pad for size, pad in zip(x.shape[2:], geometry.padding, strict=True)]
    x = _framed(code, x.axes(0, 2, 3, 1), geometry.padding, sides)
    image, down, right, _ = x.strides
    order = sorted((1, 2, 3), key=lambda axis: -x.strides[axis])  # as it lies in memory
    kernel = kernel.axes(0, 2, 3, 1).axes(*order, 0)
    steps = image, down * geometry.stride[0], right * geometry.stride[1]
    shape = [out.shape[0], *out.shape[2:], *kernel.shape[:3]]
    return x.strided(shape, [*steps, *(x.strides[axis] for axis in order)]), kernel


def _matrix(code: Lowering, slot: Slot, rows: int) -> Slot:
    """With its first `rows` axes as one, and the others as another. It is copied if need be."""
    dense = code.temporary(slot.shape, slot.dtype)
    if slot.expand(slot.shape).strides == dense.expand(slot.shape).strides:
        dense = slot
    else:
        code.assign(dense, slot)
    columns = slot.axes(*range(rows, len(slot.shape))).size
    return dense.strided([slot.size // columns, columns], [columns, 1])


def _convolve(code: Lowering, out: Slot, patches: Slot, matrix: Slot, bias: Slot | None) -> None:
    fast = winograd.lines_for(patches, out.shape[3])
    if fast:
        winograd.convolve(code, out.narrow(1, 0, fast), patches.narrow(1, 0, fast), matrix, bias)
    if rest := out.shape[1] - fast:
        code.multiply(out.narrow(1, fast, rest), patches.narrow(1, fast, rest), matrix, bias)


def _kernel_gradient(code: Lowering, out: Slot, patches: Slot, slope: Slot) -> None:
    """`out` is `[*patch, outputs]`, and `slope` is `[batch, height, width, outputs]`."""
    _, height, width, outputs = slope.shape
    slope = _matrix(code, slope, 3).split(0, width).split(0, height)
    fast = winograd.lines_for(patches, outputs)
    rest = height - fast
    if rest:
        later = patches.narrow(1, fast, rest).axes(3, 4, 5, 0, 1, 2)
        code.multiply(out, later, _matrix(code, slope.narrow(1, fast, rest), 3))
    if fast:
        first = winograd.kernel_gradient(code, patches.narrow(1, 0, fast), slope.narrow(1, 0, fast))
        code.assign(out, first + out if rest else first)


def convolution(
    code: Lowering, results: Results, x: Slot, kernel: Slot, bias: Slot | None, *options: object
) -> None:
    [out] = results
    assert out
    patches, kernel = _patches(code, x, kernel, out, Geometry(*options).checked(x))  # type: ignore[arg-type]
    _convolve(code, out.axes(0, 2, 3, 1), patches, _matrix(code, kernel, 3), bias)


def convolution_backward(
    code: Lowering, results: Results, slope: Slot, x: Slot, kernel: Slot, *options: object
) -> None:
    for_x, for_kernel, for_bias = results
    geometry = Geometry(*options[1:-1]).checked(x)  # type: ignore[arg-type]
    if for_x is not None:
        _input_gradient(code, for_x, slope.axes(0, 2, 3, 1), kernel, geometry)
    if for_kernel is not None:
        patches, out = _patches(code, x, for_kernel, slope, geometry)
        _kernel_gradient(code, out, patches, slope.axes(0, 2, 3, 1))
    if for_bias is not None:
        code.assign(for_bias.unsqueeze(0, 2, 3), code.reduce("sum", load(slope), [0, 2, 3]))


def _input_gradient(
    code: Lowering, out: Slot, slope: Slot, kernel: Slot, geometry: Geometry
) -> None:
    """The padded input is cut into cells of one stride. A cell hears from the outputs whose kernel
    covers it, so it is a convolution of `slope` with a column for each pixel of the cell."""
    (outputs, channels, *size), stride = kernel.shape, geometry.stride
    reach = [-(-size[i] // stride[i]) for i in (0, 1)]  # the kernel's size, in cells
    cells = [-(-(out.shape[2 + i] + geometry.padding[i]) // stride[i]) for i in (0, 1)]
    padded = _framed(code, kernel.axes(0, 2, 3, 1), (0, 0), [reach[i] * stride[i] for i in (0, 1)])
    right = _matrix(code, padded.split(2, stride[1]).split(1, stride[0]).axes(1, 3, 0, 2, 4, 5), 3)
    sides = [max(cells[i], slope.shape[1 + i]) + reach[i] - 1 for i in (0, 1)]
    slope = _framed(code, slope, [count - 1 for count in reach], sides)
    image, down, across, channel = slope.strides
    left = slope.strided(
        [out.shape[0], *cells, *reach, outputs],
        [image, down, across, -down, -across, channel],
        (reach[0] - 1) * down + (reach[1] - 1) * across,
    )
    by_cell = code.temporary([out.shape[0], *cells, *stride, channels])
    columns = by_cell.strided([*by_cell.shape[:3], right.shape[1]], [*by_cell.strides[:3], 1])
    _convolve(code, columns, left, right, None)
    pixels = _matrix(code, by_cell.axes(0, 1, 3, 2, 4, 5), 5)
    height, width = cells[0] * stride[0], cells[1] * stride[1]
    pixels = pixels.split(0, width).split(0, height).axes(0, 3, 1, 2)
    for axis in (2, 3):
        pixels = pixels.narrow(axis, geometry.padding[axis - 2], out.shape[axis])
    code.assign(out, pixels)
