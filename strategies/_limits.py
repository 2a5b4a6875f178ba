"""The big thresholds, for the deep profile: huge tensors, and extents at the limits of the device."""

from bisect import bisect_left
from collections.abc import Iterator

from tensor_conformance._case import Case
from tensor_conformance.ops._base import with_extent
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._boundaries import fixed_source
from tensor_conformance.strategies._families import Family
from tensor_conformance.strategies._source import Fixed, Source
from tensor_conformance.strategies._space import Space

# Past both float32's exact integers and 65,535 work groups of 256.
HUGE_ELEMENTS = (1 << 24) + (1 << 21)
_LONGEST_EXTENT = (1 << 17) + 1  # tried where the rows set no lower limit
_MOST_STORAGE = 1 << 26
_ATTEMPTS = 24


def limits(space: Space) -> Iterator[Case]:
    source = fixed_source(space, "limits")
    for family in space.sources:
        rank = min(space.ranks(family), key=lambda rank: abs(rank - 4))
        for dim in range(rank):
            yield from _at_the_limit(space, source, family, rank, dim)
    yield from _huge(space, source)


def _fits(space: Space, case: Case | None) -> bool:
    return case is not None and case._largest() <= _MOST_STORAGE and space.admits(case)


def _huge(space: Space, source: Source) -> Iterator[Case]:
    for _ in range(_ATTEMPTS):
        family = source.pick(space.sources)
        rank = min(space.ranks(family), key=lambda rank: abs(rank - 3))
        setting = space.choose(source, family, rank)
        # Narrow dtypes take more passes; bool would take two dozen.
        dtype = source.pick([name for name in setting.dtypes if name != "bool"] or setting.dtypes)
        shape = extents.grown(source, extents.distinct_shape(source, rank), HUGE_ELEMENTS)
        case = space.build(source, setting, shape, size=None, dtype=dtype)
        if case and _fits(space, case):
            yield case
            return


def _at_the_limit(space: Space, source: Source, family: Family, rank: int, dim: int) -> Iterator[Case]:
    """Rows state their limits through `where`, so the longest extent that they admit is found by bisection."""
    setting, choices = space.choose(source, family, rank), source.below(1 << 12)

    def build(extent: int) -> Case | None:
        return space.build(
            Fixed(choices), setting, with_extent((2, 1, 1, 1, 1, 1, 1, 3)[-rank:], dim, extent), size=None
        )

    longest = bisect_left(range(1, _LONGEST_EXTENT + 1), True, key=lambda extent: not _fits(space, build(extent)))
    if longest and (case := build(longest)) and _fits(space, case):
        yield case
