"""Strategies for the ops that give a tensor another shape."""

from math import prod

from tensor_conformance import ops
from tensor_conformance._fields import MAX_RANK
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._ops.frame import Call, Frame, strategy
from tensor_conformance.strategies._source import Source


def _any_higher(rank: int, raw: bool, empty: bool) -> range:
    return range(rank, MAX_RANK + 1)


@strategy(ops.Expand, output_ranks=_any_higher)
def _(source: Source, frame: Frame) -> Call:
    frame, expands_to_nothing = frame.emptied_by_arguments(source)
    shape = list(frame.input_shape(source))
    target = [*_factors(source, _output_rank(source, frame) - frame.rank, _room_to_grow(frame)), *shape]
    # A dim that makes the case long is left alone, or the input would not be.
    short = [dim for dim, extent in enumerate(shape) if 0 < extent <= extents.MANY or source.one_in(4)]
    for dim in source.some(short, min(len(short), source.pick((1, 1, 2, 0, 3)))):
        shape[dim] = min(shape[dim], 1)
    if expands_to_nothing:
        dim = source.below(frame.rank)
        shape[dim], target[dim - frame.rank] = 1, 0
    return ops.Expand(tuple(target)), [tuple(shape)]


@strategy(ops.Repeat, output_ranks=_any_higher)
def _(source: Source, frame: Frame) -> Call:
    frame, repeats_nothing = frame.emptied_by_arguments(source)
    repeats = _factors(source, _output_rank(source, frame), _room_to_grow(frame))
    if repeats_nothing:
        repeats[source.below(len(repeats))] = 0
    return ops.Repeat(tuple(repeats)), [frame.input_shape(source)]


def _output_rank(source: Source, frame: Frame) -> int:
    return source.pick(frame.output_ranks[: source.pick((1, 2, MAX_RANK + 1))])


def _room_to_grow(frame: Frame) -> int:
    return 2 if frame.is_large else 24


def _factors(source: Source, count: int, room: int) -> list[int]:
    """Small multipliers whose product stays within `room`."""
    factors = [1] * count
    for dim in source.some(range(count)[::-1], min(count, source.pick((1, 2, 2, 3, 4)))):
        factors[dim] = min(source.pick((2, 3, 2, 4, 5, 1, 17)), max(room // prod(factors), 1))
    return factors


@strategy(ops.Reshape, output_ranks=lambda rank, raw, empty: range(empty, MAX_RANK + 1))
def _(source: Source, frame: Frame) -> Call:
    ranks = [rank for rank in frame.output_ranks for _ in range(1 if rank == 0 else 4 if rank < 5 else 2)]
    rank = source.pick(ranks)
    shape = frame.input_shape(source) if rank else (1,) * frame.rank
    target = [1] * rank
    # Often the last dim stays, as when batches are merged.
    keeps_last = rank > 1 and frame.rank > 1 and source.one_in(4)
    for extent in shape[: -1 if keeps_last else None]:
        for factor in _prime_factors(extent):
            target[source.below(rank - keeps_last)] *= factor
    if keeps_last:
        target[-1] = shape[-1]
    return ops.Reshape(tuple(target)), [shape]


def _prime_factors(number: int) -> list[int]:
    if number == 0:
        return [0]
    factors, divisor = [], 2
    while divisor * divisor <= number:
        while number % divisor == 0:
            factors.append(divisor)
            number //= divisor
        divisor += 1
    return factors + [number] * (number > 1)


@strategy(ops.Squeeze, raw_from_rank=1, output_ranks=lambda rank, raw, empty: range(empty, rank + 1 - raw))
def _(source: Source, frame: Frame) -> Call:
    counts = sorted((frame.rank - rank for rank in frame.output_ranks), key=lambda count: count or MAX_RANK + 1)
    counts = [count for count in counts if count <= sum(extent <= 9 for extent in frame.shape)] or counts
    count = source.pick(counts[: source.pick((1, 2, MAX_RANK + 1))])
    # The short dims go first, so that a long case stays long.
    dims = sorted(source.some(range(frame.rank), frame.rank), key=lambda dim: frame.shape[dim] > 9)[:count]
    shape = tuple(1 if dim in dims else extent for dim, extent in enumerate(frame.input_shape(source, keep=dims)))
    return ops.Squeeze(frame.dims(source, *dims)), [shape]


@strategy(ops.Unsqueeze, raw_from_rank=0, output_ranks=lambda rank, raw, empty: range(rank + 1, rank + 2))
def _(source: Source, frame: Frame) -> Call:
    (dim,) = frame.written(source, [source.below(frame.rank + 1)], [frame.rank + 1])
    return ops.Unsqueeze(dim), [frame.input_shape(source)]
