"""Strategies for the ops that place their inputs inside a larger output."""

from dataclasses import replace
from math import prod

from tensor_conformance import ops
from tensor_conformance.ops._base import with_extent
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._ops.frame import Call, Frame, columns, dims_to_change, pad_value, strategy
from tensor_conformance.strategies._source import Source


@strategy(ops.CopyOffset)
def _(source: Source, frame: Frame) -> Call:
    frame, copies_nothing = frame.emptied_by_arguments(source)
    shape = frame.input_shape(source)
    changed = dims_to_change(source, frame.rank)
    boxes = []
    for dim, extent in enumerate(shape):
        start, length = extents.interval(source, extent, most=frame.is_large) if dim in changed else (0, extent)
        before, after = _margins(source, frame, dim, extent) if dim in changed else (0, 0)
        boxes.append((length, start, before, before + length + after))
    op = ops.CopyOffset(*columns(boxes, 4))
    if copies_nothing:
        op = replace(op, extent=with_extent(op.extent, source.below(frame.rank), 0))
    return op, [shape]


@strategy(ops.Pad)
def _(source: Source, frame: Frame) -> Call:
    changed = dims_to_change(source, frame.rank)
    margins = [_margins(source, frame, dim, n) if dim in changed else (0, 0) for dim, n in enumerate(frame.shape)]
    before, after = columns(margins, 2)
    return ops.Pad(before, after, pad_value(source, frame.dtype)), [frame.input_shape(source)]


def _margins(source: Source, frame: Frame, dim: int, extent: int) -> tuple[int, int]:
    """Room on each side of a dim. Only the inner dims get much, or the output would grow past all bounds."""
    depth = frame.rank - dim
    if depth > 3 or (frame.is_large and extent < 16):
        return source.below(2), int(source.one_in(3))
    if depth < 3 and not frame.is_large and source.one_in(4):
        return extents.near_edge(source) % 70, extents.offset(source, 33)
    return source.below(6 if depth < 3 else 5), source.below(4)


@strategy(ops.Concat, min_rank=1, raw_from_rank=1)
def _(source: Source, frame: Frame) -> Call:
    frame, has_empty_piece = frame.emptied_by_arguments(source)
    shape, dim = frame.input_shape(source), extents.inner_dim(source, frame.rank)
    equal = not frame.is_large and source.one_in(6)
    most = 3 if prod(shape) > 200 * shape[dim] else 8
    sizes = [shape[dim]]
    for _ in range(frame.inputs - 1):
        is_edge = most > 3 and shape[dim] > 9 and source.one_in(2)
        sizes.append(shape[dim] if equal else extents.near_edge(source) if is_edge else source.between(1, most))
    if frame.is_large or source.one_in(4):  # the long piece need not come first
        sizes = sizes[::-1] if source.one_in(2) else sizes
    if has_empty_piece:
        sizes[source.below(len(sizes))] = 0
    return ops.Concat(frame.dims(source, dim)[0]), [with_extent(shape, dim, size) for size in sizes]
