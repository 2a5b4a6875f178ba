"""Shapes and offsets, aimed at the places where kernels break."""

from collections.abc import Sequence
from math import prod

from tensor_conformance._fields import Shape
from tensor_conformance.strategies._source import Source

EMPTY, SMALL, LONG_ROW, MANY_ROWS, LARGE = SIZES = ("empty", "small", "long_row", "many_rows", "large")
# Kernels often change their method past 256 elements a row, past one row a core, and past 16-bit indices.
LONG, MANY, LARGE_ELEMENTS = 256, 128, 1 << 16

_EDGES = (4, 8, 16, 32, 4, 16, 32, 12, 48, 64, 96, 128)  # lanes, vectors, faces, tiles and work groups
_LONG_EXTENTS = (257, 258, 259, 260, 272, 288, 300, 511, 512, 513, 1023, 1024, 1025, 1027, 2049, 4099)
_MANY_EXTENTS = (129, 131, 160, 255, 256, 257, 300, 513, 1025)
_HIGH_RANK_EXTENTS = (2, 3, 4, 5, 2, 3, 2, 2)  # eight distinct extents would make 362,880 elements


def size_class(shapes: Sequence[Shape]) -> str:
    """Of a case's shapes, the first input's first."""
    if any(0 in shape for shape in shapes):
        return EMPTY
    if max(map(prod, shapes)) > LARGE_ELEMENTS:
        return LARGE
    if shapes[0] and shapes[0][-1] > LONG:
        return LONG_ROW
    return MANY_ROWS if max(shapes[0][:-1], default=0) > MANY else SMALL


def min_rank(size: str) -> int:
    return {SMALL: 0, MANY_ROWS: 2}.get(size, 1)


def distinct_shape(source: Source, rank: int) -> Shape:
    """Small extents that differ as far as the rank allows, since equal ones hide swapped dims."""
    pool = _HIGH_RANK_EXTENTS[:rank] if rank > 5 else range(2, 10 if rank < 4 else 8)
    return tuple(source.some(pool, rank))


def shape(source: Source, rank: int, size: str = SMALL) -> Shape:
    """Each feature is on or off for the whole shape, so that rare combinations come up."""
    extents = list(distinct_shape(source, rank))
    if rank == 0:
        return ()
    style = source.below(12)
    if style in (4, 5, 6, 7, 8):
        for _ in range(source.between(1, 2)):
            extents[inner_dim(source, rank)] = near_edge(source)
    elif style == 9:  # vectorised paths need whole vectors, in and out
        for dim in {rank - 1, source.below(rank), source.below(rank)}:
            extents[dim] = source.pick(_EDGES)
    elif style == 10:
        extents[inner_dim(source, rank)] = source.between(10, 130)
    elif style == 11:
        extents = [extents[0] if rank < 5 else 2] * rank
    if source.one_in(4):
        for _ in range(source.between(1, max(rank - 2, 1))):
            extents[source.below(rank)] = 1
    if size == LONG_ROW:
        extents[-1] = source.pick(_LONG_EXTENTS)
    elif size == MANY_ROWS:
        extents[source.below(rank - 1)] = source.pick(_MANY_EXTENTS)
    elif size == LARGE:
        return grown(source, tuple(extents), LARGE_ELEMENTS * source.pick((5, 5, 5, 9)) // 4)
    return tuple(extents)


def grown(source: Source, start: Shape, elements: int) -> Shape:
    """A shape with at least this many elements, spread over up to three dims."""
    rank = len(start)
    count = source.between(min(rank, 2), min(rank, 3))
    dims = source.some(range(rank), count) if source.one_in(2) else range(rank - count, rank)
    extents = [1 if dim in dims else min(extent, 2 if rank > 4 else 3) for dim, extent in enumerate(start)]
    for done, dim in enumerate(dims):
        extents[dim] = int((elements / prod(extents)) ** (1 / (count - done))) + source.between(1, 3)
    return tuple(extents)


def inner_dim(source: Source, rank: int) -> int:
    """Any dim, but more often one of the last, which are the ones that get packed and tiled."""
    depths: list[int] = [*range(rank), *range(min(rank, 3)), *range(min(rank, 2))]
    return rank - 1 - source.pick(depths)


def near_edge(source: Source) -> int:
    return source.pick(_EDGES) + source.pick((1, 0, -1, 0, 2, 1))


def offset(source: Source, limit: int) -> int:
    """From 0 to `limit`: near either end, on or beside an edge, or anywhere."""
    style = source.below(4) if limit > 8 else 3
    if style == 0:
        return source.below(8)
    if style == 1:
        return limit - source.below(4)
    return near_edge(source) % (limit + 1) if style == 2 else source.below(limit + 1)


def interval(source: Source, extent: int, *, most: bool = False) -> tuple[int, int]:
    """The start and length of a run inside a dim. With `most`, little of the dim is left out."""
    if extent == 0:
        return 0, 0
    if most:
        start = source.below(min(extent // 16, 5) + 1)
        return start, extent - start - source.below(min(extent // 16, 3) + 1)
    start = offset(source, extent - 1)
    return start, extent - start - (offset(source, extent - start - 1) if source.below(3) else 0)


def pieces(source: Source, extent: int, count: int) -> tuple[int, ...]:
    """At most `count` sizes, none zero, that add up to `extent`."""
    if source.one_in(5):
        chunk = -(-extent // count) or 1
        return tuple(min(chunk, extent - start) for start in range(0, extent, chunk)) or (0,)
    cuts = sorted({1 + offset(source, extent - 2) for _ in range(count - 1)}) if extent > 1 else []
    return tuple(end - start for start, end in zip([0, *cuts], [*cuts, extent], strict=True))
