"""Strategies for the ops that keep every element."""

from tensor_conformance import ops
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._ops.frame import Call, Frame, dims_to_change, pad_value, strategy
from tensor_conformance.strategies._source import Source


def permutation(source: Source, rank: int) -> tuple[int, ...]:
    """Seldom the identity. Often one that keeps the last dims in place, as those take paths of their own."""
    kept = source.pick((0, 0, 0, 1, 2)) if rank > 3 else 0
    moved = source.some(range(rank - kept), rank - kept)
    if moved == sorted(moved) and not source.one_in(8):
        moved[-2:] = moved[-2:][::-1]
    last = list(range(rank - kept, rank))
    return (*moved, *(source.some(last, kept)))


@strategy(ops.Permute, raw_from_rank=1)
def _(source: Source, frame: Frame) -> Call:
    value = pad_value(source, frame.dtype) if frame.row.pad_value and source.one_in(2) else None
    return ops.Permute(frame.dims(source, *permutation(source, frame.rank)), value), [frame.input_shape(source)]


@strategy(ops.Transpose, min_rank=1, raw_from_rank=1)
def _(source: Source, frame: Frame) -> Call:
    first = extents.inner_dim(source, frame.rank)
    second = first if frame.rank == 1 or source.one_in(12) else (first - source.between(1, frame.rank - 1)) % frame.rank
    return ops.Transpose(*frame.dims(source, second, first)), [frame.input_shape(source)]


@strategy(ops.Flip, raw_from_rank=1)
def _(source: Source, frame: Frame) -> Call:
    dims = sorted(dims_to_change(source, frame.rank)) if frame.raw or not source.one_in(16) else []
    return ops.Flip(frame.dims(source, *source.some(dims, len(dims)))), [frame.input_shape(source)]


@strategy(ops.Clone)
def _(source: Source, frame: Frame) -> Call:
    return ops.Clone(), [frame.input_shape(source)]
