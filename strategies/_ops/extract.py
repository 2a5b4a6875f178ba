"""Strategies for the ops that take parts of a tensor."""

from math import prod

from tensor_conformance import ops
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._ops.frame import Call, Frame, columns, dims_to_change, strategy
from tensor_conformance.strategies._source import Source

INT32_MAX, INT64_MAX = (1 << 31) - 1, (1 << 63) - 1


@strategy(ops.Slice, raw_from_rank=1)
def _(source: Source, frame: Frame) -> Call:
    frame, selects_nothing = frame.emptied_by_arguments(source)
    shape = frame.input_shape(source)
    changed = dims_to_change(source, frame.rank)
    steps = [1]
    if source.one_in(2):
        steps = [1, 1] if frame.is_large else [2, 1, 3, 4, 2, 5, 33]
        steps += [-1, -2, -1, -3][: 1 if frame.is_large else 4] * frame.row.negative_steps
    cuts = [_cut(source, frame, n, source.pick(steps)) if d in changed else (0, n, 1) for d, n in enumerate(shape)]
    if selects_nothing:
        dim = source.below(frame.rank)
        cuts[dim] = _empty_cut(source, frame, shape[dim])
    written: list[tuple[int | None, int | None, int]] = list(cuts)
    if frame.raw:
        for dim in dims_to_change(source, frame.rank) | {
            dim for dim, cut in enumerate(cuts) if cut[1] < 0 or cut[0] < 0 or selects_nothing
        }:
            written[dim] = _raw_cut(source, shape[dim], *cuts[dim])
    return ops.Slice(*columns(written, 3)), [shape]


def _cut(source: Source, frame: Frame, extent: int, step: int) -> tuple[int, int, int]:
    """A slice of one dim, with stop -1 where it runs backwards through index 0."""
    start, length = extents.interval(source, extent, most=frame.is_large)
    if step > 0 or length == 0:
        return start, start + length, step
    if start == 0 and not frame.raw:  # only a raw stop can say "through index 0"
        return (length - 1, 0, step) if length > 1 else (0, 1, 1)
    return start + length - 1, start - 1, step


def _empty_cut(source: Source, frame: Frame, extent: int) -> tuple[int, int, int]:
    """Bounds that meet or cross. Often one is at the far end, where its raw form can be far out of range."""
    step = source.pick((1, 2, -1, -2)[: 2 + 2 * frame.row.negative_steps])
    first, last = (0, extent) if step > 0 else (-frame.raw, extent - 1)
    anywhere = extents.offset(source, extent - 1)
    low, high = source.pick([(anywhere, anywhere), (first, anywhere), (anywhere, last)])
    return (high, low, step) if step > 0 else (low, high, step)


def _raw_cut(source: Source, extent: int, start: int, stop: int, step: int) -> tuple[int | None, int | None, int]:
    """The same slice with at least one bound negative, omitted or out of range."""
    low: list[int | None] = [-extent - 1, -extent - 9, -INT64_MAX - 1, -INT32_MAX - 1]
    high: list[int | None] = [extent + 1, extent + 9, INT64_MAX, INT32_MAX, 1 << 32]

    def other_ways(bound: int, first: int, last: int, omitted: int) -> list[int | None]:
        ways: list[int | None] = [None] * 2 * (bound == omitted) + [bound - extent] * 2 * (0 <= bound < extent)
        return ways + low * (bound == first) + high * (bound == last) or [None]

    first, last = (0, extent) if step > 0 else (-1, extent - 1)
    starts = other_ways(start, first, last, first if step > 0 else last)
    stops = other_ways(stop, first, last, last if step > 0 else first)
    which = source.below(3)
    return (
        source.pick(starts) if which or start < 0 else start,
        stop if which == 1 and stop >= 0 else source.pick(stops),
        step,
    )


@strategy(ops.Select, min_rank=1, raw_from_rank=1, output_ranks=lambda r, raw, empty: range(max(r - 1, empty), r))
def _(source: Source, frame: Frame) -> Call:
    dim = source.below(frame.rank)
    index = extents.offset(source, frame.shape[dim] - 1)
    op = ops.Select(*frame.written(source, (dim, index), (frame.rank, frame.shape[dim])))
    return op, [frame.input_shape(source, keep=[dim])]


@strategy(ops.IndexSelect, min_rank=1, raw_from_rank=1)
def _(source: Source, frame: Frame) -> Call:
    frame, selects_nothing = frame.emptied_by_arguments(source)
    shape, dim = frame.input_shape(source), source.below(frame.rank)
    extent = shape[dim]
    count = source.pick((1, 2, 3, 4, 5, 6, 8, 9, 17, 33, 65, 257)[: 8 if prod(shape) > 200 * extent else 12])
    count = 0 if selects_nothing or extent == 0 else min(extent, 600) if frame.is_large else count
    indices = [extents.offset(source, extent - 1) for _ in range(min(count, 6))]
    if count > 6 or source.one_in(6):  # runs of neighbours invite a fast path
        step = source.pick((1, -1, 3, 7))
        run = [(indices[0] + step * i) % extent for i in range(count)]
        indices = run if source.one_in(2) else [*indices, *run][:count]
    dim, *indices = frame.written(source, (dim, *indices), (frame.rank, *[extent] * count))
    return ops.IndexSelect(dim, tuple(indices)), [shape]


@strategy(ops.Split, min_rank=1, raw_from_rank=1)
def _(source: Source, frame: Frame) -> Call:
    frame, has_empty_piece = frame.emptied_by_arguments(source)
    shape, dim = frame.input_shape(source), extents.inner_dim(source, frame.rank)
    sizes = list(extents.pieces(source, shape[dim], source.pick((2, 2, 3, 3, 4, 1, 5, 9, 18))))
    if has_empty_piece:
        sizes.insert(source.below(len(sizes) + 1), 0)
    return ops.Split(frame.dims(source, dim)[0], tuple(sizes)), [shape]
