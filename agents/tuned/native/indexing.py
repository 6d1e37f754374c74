"""Operations that move or choose elements. They take the same arguments as those of layers.py."""

from collections.abc import Sequence

import torch

from ..slot import Slot
from .expressions import Expr, Unsupported, as_expr, at_least, at_most, load, positions, where
from .layers import Results
from .lowering import Lowering

LONGEST_SEARCH = 128  # along an axis, for what is done by comparing each element with each other


def _only(results: Results) -> Slot:
    [out] = results
    if out is None or not out.shape:
        raise Unsupported
    return out


def concatenate(code: Lowering, results: Results, parts: list[Slot], dim: int = 0) -> None:
    out, start = _only(results), 0
    for part in (part for part in parts if part.size):
        code.assign(out.narrow(dim, start, part.shape[dim]), part)
        start += part.shape[dim]


def stack(code: Lowering, results: Results, parts: list[Slot], dim: int = 0) -> None:
    axis = dim % len(_only(results).shape)
    concatenate(code, results, [part.unsqueeze(axis) for part in parts], axis)


def slice_backward(
    code: Lowering, results: Results, slope: Slot, sizes: list[int], dim: int, *ends: int
) -> None:
    start, _, step = slice(*ends).indices(sizes[dim])
    code.assign(out := _only(results), 0)
    code.assign(out.narrow(dim, start, slope.shape[dim], step), slope)


def select_backward(
    code: Lowering, results: Results, slope: Slot, sizes: list[int], dim: int, index: int
) -> None:
    axis = dim % len(sizes)
    slice_backward(
        code, results, slope.unsqueeze(axis), sizes, axis, index % sizes[axis], sizes[axis], 1
    )


def _within(code: Lowering, index: Slot, size: int, wraps: bool = False) -> Expr:
    """A bad index is reported after the run, and until then kept from reading other memory."""
    if not size or not index.size:
        raise Unsupported
    value = load(index).to(torch.int64)
    code.check_index(value, -size * wraps, size)
    return at_most(at_least(where(value < 0, value + size, value), 0), size - 1)


def gather(
    code: Lowering, results: Results, x: Slot, dim: int, index: Slot, sparse_grad: bool = False
) -> None:
    out = _only(results)
    axis = dim % len(out.shape)
    rows = x.strided(out.shape, [step * (i != axis) for i, step in enumerate(x.strides)])
    code.assign(
        out, Expr("fetch", x.dtype, rows, _within(code, index, x.shape[axis]) * x.strides[axis])
    )


def by_indices(code: Lowering, results: Results, x: Slot, indices: Sequence[Slot | None]) -> None:
    """`x[i, j]`, with the indices on neighbouring axes."""
    out, chosen = _only(results), [axis for axis, index in enumerate(indices) if index]
    first, after = chosen[0], len(x.shape) - chosen[-1] - 1
    if chosen != list(range(first, first + len(chosen))):
        raise Unsupported
    offset = as_expr(0, torch.int64)
    for axis in chosen:
        index = indices[axis]
        assert index
        index = index.unsqueeze(*range(len(index.shape), len(index.shape) + after))
        offset += code.stored(_within(code, index, x.shape[axis], True) * x.strides[axis])
    middle = [0] * (len(out.shape) - first - after)
    rows = x.strided(out.shape, [*x.strides[:first], *middle, *x.strides[chosen[-1] + 1 :]])
    code.assign(out, Expr("fetch", x.dtype, rows, offset))


def _hits(
    code: Lowering, x: Slot, dim: int, index: Slot, source: Slot | float
) -> tuple[Expr, Expr, int]:
    """Whether each index names each place along `dim`, and the values, with an axis more."""
    axis = dim % max(len(x.shape), 1)
    others = [shape[:axis] + shape[axis + 1 :] for shape in (x.shape, index.shape)]
    if others[0] != others[1] or not x.shape or not 0 < index.shape[axis] <= LONGEST_SEARCH:
        raise Unsupported
    code.check_index(load(index), 0, x.shape[axis])
    hits = positions(x.unsqueeze(axis).shape, axis + 1).equals(index.unsqueeze(axis + 1))
    if isinstance(source, Slot):
        source = source.strided(index.shape, source.strides).unsqueeze(axis + 1)
    return hits, as_expr(source, x.dtype), axis


def _without(value: Expr, axis: int) -> Expr:
    return value.with_slots(lambda s: s.axes(*(i for i in range(len(s.shape)) if i != axis)))


def scatter(
    code: Lowering, results: Results, x: Slot, dim: int, index: Slot, source: Slot | float
) -> None:
    hits, values, axis = _hits(code, x, dim, index, source)
    if index.shape[axis] != 1:
        raise Unsupported
    code.assign(results[0], where(_without(hits, axis), _without(values, axis), x))


def scatter_add(
    code: Lowering, results: Results, x: Slot, dim: int, index: Slot, source: Slot
) -> None:
    hits, values, axis = _hits(code, x, dim, index, source)
    code.assign(results[0], _without(code.reduce("sum", where(hits, values, 0), [axis]), axis) + x)


def first_place(code: Lowering, x: Slot, best: Expr, axis: int) -> Expr:
    """Where along `axis` the value `best` first is. NaN is the best of all."""
    found = load(x).equals(best) | load(x).is_nan()
    return code.reduce("min", where(found, positions(x.shape, axis), x.shape[axis]), [axis])


def sort(
    code: Lowering,
    results: Results,
    x: Slot,
    dim: int = -1,
    descending: bool = False,
    stable: bool | None = None,
) -> None:
    """Each element's rank is the number of those that come before it."""
    axis = dim % max(len(x.shape), 1)
    if not x.shape or x.shape[axis] > LONGEST_SEARCH:
        raise Unsupported
    pairs = x.unsqueeze(axis + 1).narrow(axis + 1, 0, x.shape[axis]).shape
    other, this = load(x.unsqueeze(axis + 1)), load(x.unsqueeze(axis))
    low, high = (this, other) if descending else (other, this)
    tied = low.equals(high) | (low.is_nan() & high.is_nan())
    before = (low < high) | (high.is_nan() & ~low.is_nan())
    before |= tied & (positions(pairs, axis) < positions(pairs, axis + 1))
    ranks = code.stored(_without(code.reduce("sum", before.to(torch.int32), [axis]), axis))
    hits = ranks.with_slots(lambda slot: slot.unsqueeze(axis + 1)).equals(
        positions(pairs, axis + 1)
    )
    for out, values in zip(results, (other, positions(pairs, axis)), strict=True):
        code.assign(out, _without(code.reduce("sum", where(hits, values, 0), [axis]), axis))
