"""A large 3x3 convolution of stride 1 with half the multiplications (Lavin and Gray, 1509.09308).

Winograd's F(4, 3) is applied down the image. Six lines of the input are mixed into six new ones,
each is convolved with a 1x3 kernel of its own, and the results are mixed into four lines of output.
Each of these steps is a matrix product.
"""

from collections.abc import Sequence

import torch

from ..slot import Slot
from .expressions import Expr, as_expr, load, positions, where
from .lowering import Lowering

FOR_INPUT = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
FOR_KERNEL: list[list[float]] = [
    [1 / 4, 0, 0],
    [-1 / 6, -1 / 6, -1 / 6],
    [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6],
    [1 / 24, -1 / 12, 1 / 6],
    [0, 0, 1],
]
FOR_OUTPUT = [
    [1, 1, 1, 1, 1, 0],
    [0, 1, -1, 2, -2, 0],
    [0, 1, 1, 4, 4, 0],
    [0, 1, -1, 8, -8, 1],
]
SMALLEST = 16  # channels and pixels a side, below which the mixing costs more than is saved


def lines_for(patches: Slot, outputs: int) -> int:
    """Returns how many lines of the output can be done this way, which may be none.

    `patches` is `[batch, height, width, 3, 3, channels]`, here and below.
    """
    _, height, width, *size, channels = patches.shape
    _, down, across, *within = patches.strides
    is_plain = within in ([down, across, 1], [-down, -across, 1]) and across == channels
    is_large = min(height, width, channels, outputs) >= SMALLEST
    return height // 4 * 4 if size == [3, 3] and is_plain and is_large else 0


def convolve(code: Lowering, out: Slot, patches: Slot, matrix: Slot, bias: Slot | None) -> None:
    """`out` is `[batch, height, width, outputs]`, and `matrix` is a dense `[patch, outputs]`."""
    images, height, width, outputs = out.shape
    per_pixel = matrix.size // 9
    kernel = matrix.strided([3, 3, per_pixel], [3 * per_pixel, per_pixel, 1])
    if patches.strides[3] < 0:  # an input's gradient reads its patches backwards
        patches = patches.narrow(3, 2, 3, -1).narrow(4, 2, 3, -1)
        kernel = kernel.narrow(0, 2, 3, -1).narrow(1, 2, 3, -1)
    kernels = code.temporary([6, 3 * patches.shape[5], outputs])
    by_column = kernels.strided([3, 6, per_pixel], [per_pixel, 3 * per_pixel, 1])
    code.multiply(by_column, table(code, FOR_KERNEL).expand([3, 6, 3]), kernel.axes(1, 0, 2))

    for_input = table(code, FOR_INPUT)
    for_output = table(code, FOR_OUTPUT).expand([height // 4, width, 4, 6])
    for image in range(images):  # one at a time, so that the mixed lines stay in the cache
        windows = mixed_windows(code, patches.narrow(0, image, 1), for_input)
        convolved = code.temporary([height // 4, width, 6, outputs])
        code.multiply(convolved.axes(2, 0, 1, 3), windows, kernels)
        in_fours = out.narrow(0, image, 1).split(1, 4).axes(1, 3, 2, 4)
        code.multiply(in_fours, for_output, convolved, bias)


def kernel_gradient(code: Lowering, patches: Slot, slope: Slot) -> Expr:
    """Returns `[3, 3, channels, outputs]`. The lines of `slope` must be dense."""
    images, height, width, outputs = slope.shape
    fours, channels, down = height // 4, patches.shape[5], slope.strides[1]
    for_input = table(code, FOR_INPUT)
    for_slope = table(code, FOR_OUTPUT).axes(1, 0).expand([fours, 6, 4])
    parts = code.temporary([images, 6, 3 * channels, outputs])
    for image in range(images):
        windows = mixed_windows(code, patches.narrow(0, image, 1), for_input)
        lines = slope.narrow(0, image, 1).strided([fours, 4, width * outputs], [4 * down, down, 1])
        mixed = code.temporary([6, fours, width * outputs])
        code.multiply(mixed.axes(1, 0, 2), for_slope, lines)
        pixels = mixed.strided([6, fours * width, outputs], [mixed.strides[0], outputs, 1])
        code.multiply(parts.narrow(0, image, 1).axes(1, 2, 3), windows.axes(0, 3, 1, 2), pixels)

    total = code.reduce("sum", load(parts), [0])
    size = 3 * channels * outputs
    kernels = code.stored(total).args[0].strided([6, size], [size, 1])
    gradient = code.temporary([3, 3, channels, outputs])
    for_gradient = table(code, FOR_KERNEL).axes(1, 0)
    code.multiply(gradient.strided([3, size], [size, 1]), for_gradient, kernels)
    return load(gradient)


def mixed_windows(code: Lowering, patches: Slot, for_input: Slot) -> Slot:
    """Returns one image's mixed lines as `[6, height / 4, width, 3 x channels]`."""
    _, height, width, _, _, channels = patches.shape
    fours, down, line = height // 4, patches.strides[1], (width + 2) * channels
    mixed = code.temporary([fours, 6, line])
    lines = patches.strided([fours, 6, line], [4 * down, down, 1])
    code.multiply(mixed, for_input.expand([fours, 6, 6]), lines)
    return mixed.strided([6, fours, width, 3 * channels], [line, 6 * line, channels, 1])


def table(code: Lowering, rows: Sequence[Sequence[float]]) -> Slot:
    """Returns a matrix that holds these numbers."""
    matrix = code.temporary([len(rows), len(rows[0])])
    places = positions(matrix.shape, 0) * len(rows[0]) + positions(matrix.shape, 1)
    value = as_expr(0, torch.float32)
    for place, number in enumerate(number for row in rows for number in row):
        if number:
            value = where(places.equals(place), number, value)
    code.assign(matrix, value)
    return matrix
