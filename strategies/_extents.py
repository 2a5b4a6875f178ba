"""Shapes, aimed at the places where kernels break."""

from enum import Enum, auto
from math import prod

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import Shape
from tensor_conformance._basics.sizes import LARGE, LARGE_ELEMENTS, LONG_ROW, MANY_ROWS, SMALL


class _Style(Enum):
    DISTINCT = auto()  # small extents, all different
    NEAR_EDGES = auto()  # one or two of them on or beside an edge
    ON_EDGES = auto()  # several, the last among them, on edges: vectorised paths need whole vectors in and out
    POWERS = auto()  # the last two or three are powers of two, so that their product is whole vectors or warps
    MIDDLING = auto()  # one anywhere between the small ones and the long ones
    EQUAL = auto()  # all the same, for paths that only square tensors take


_STYLES = (
    *[_Style.DISTINCT] * 4,
    *[_Style.NEAR_EDGES] * 5,
    _Style.ON_EDGES,
    *[_Style.POWERS] * 2,
    _Style.MIDDLING,
    _Style.EQUAL,
)
# Just past the limit in each phase of a vector, then on and beside the next powers of two.
_LONG_EXTENTS = (257, 258, 259, 260, 272, 288, 300, 511, 512, 513, 1023, 1024, 1025, 1027, 2049, 4099)
_MANY_EXTENTS = (129, 131, 160, 255, 256, 257, 300, 513, 1025)
_POWERS = (2, 4, 8, 16, 2, 4, 32, 64)
_HIGH_RANK_EXTENTS = (2, 3, 4, 5, 2, 3, 2, 2)  # eight distinct extents would make 362,880 elements
_LARGE_QUARTERS = (5, 5, 5, 9)  # of the limit: mostly a little past it, and sometimes past twice it


def distinct_shape(choices: Choices, rank: int) -> Shape:
    """Small extents that differ as far as the rank allows, since equal ones hide swapped dims."""
    if rank > 5:
        return tuple(choices.some(_HIGH_RANK_EXTENTS[:rank], rank))
    return tuple(choices.some(range(2, 10 if rank < 4 else 8), rank))


def shape(choices: Choices, rank: int, size: str = SMALL) -> Shape:
    """Each feature is on or off for the whole shape, so that rare combinations come up."""
    if rank == 0:
        return ()
    extents = _styled(choices, list(distinct_shape(choices, rank)))
    if choices.one_in(4):  # extents of 1, which kernels drop, and which make strides ambiguous
        for _ in range(choices.between(1, max(rank - 2, 1))):
            extents[choices.below(rank)] = 1
    if size == LONG_ROW:
        extents[-1] = choices.pick(_LONG_EXTENTS)
    elif size == MANY_ROWS:
        extents[choices.below(rank - 1)] = choices.pick(_MANY_EXTENTS)
    elif size == LARGE:
        return grown(choices, tuple(extents), LARGE_ELEMENTS * choices.pick(_LARGE_QUARTERS) // 4)
    return tuple(extents)


def _styled(choices: Choices, extents: list[int]) -> list[int]:
    rank = len(extents)
    match choices.pick(_STYLES):
        case _Style.NEAR_EDGES:
            for _ in range(choices.between(1, 2)):
                extents[choices.inner_dim(rank)] = choices.near_edge()
        case _Style.ON_EDGES:
            for dim in {rank - 1, choices.below(rank), choices.below(rank)}:
                extents[dim] = choices.pick(choices.edges)
        case _Style.POWERS:
            for dim in range(rank)[-choices.between(2, 3) :]:
                extents[dim] = choices.pick(_POWERS)
        case _Style.MIDDLING:
            extents[choices.inner_dim(rank)] = choices.between(10, 130)
        case _Style.EQUAL:
            return [extents[0] if rank < 5 else 2] * rank
    return extents


def disguised(choices: Choices, shape: Shape) -> Shape:
    """With its last dim cut in two, or followed by an extent of 1: to a kernel that merges dims, often the same."""
    factor = choices.pick([factor for factor in (1, 2, 4) if shape[-1] % factor == 0])
    return *shape[:-1], shape[-1] // factor, factor


def grown(choices: Choices, start: Shape, elements: int) -> Shape:
    """A shape with at least this many elements, spread over up to three dims. The others are kept short."""
    rank = len(start)
    count = choices.between(min(rank, 2), min(rank, 3))
    dims = choices.some(range(rank), count) if choices.one_in(2) else range(rank - count, rank)
    extents = [1 if dim in dims else min(extent, 2 if rank > 4 else 3) for dim, extent in enumerate(start)]
    for done, dim in enumerate(dims):
        even_share = (elements / prod(extents)) ** (1 / (count - done))
        extents[dim] = int(even_share) + choices.between(1, 3)
    return tuple(extents)
