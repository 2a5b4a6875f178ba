"""The big thresholds: offsets past 32 bits, and for the deep profile, huge tensors and the limits of the device."""

from bisect import bisect_left
from collections.abc import Iterator

from tensor_conformance._basics.choices import Choices, Fixed
from tensor_conformance._basics.fields import with_extent
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held
from tensor_conformance.layouts import Family
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._past_32_bits import sparse_cases
from tensor_conformance.strategies._space import Space, without_bool

# Past both float32's exact integers and 65,535 work groups of 256.
HUGE_ELEMENTS = (1 << 24) + (1 << 21)
_LONGEST_EXTENT = (1 << 17) + 1  # tried where `where` sets no lower limit
_MOST_STORAGE = 1 << 26  # elements: about a gigabyte with the suite's own copies
_ATTEMPTS = 24  # at a huge case that is admitted
_STARTS = 1 << 12  # for a stream of choices


def limits(space: Space, is_deep: bool) -> Iterator[Case]:
    yield from sparse_cases(space)
    if not is_deep:
        return
    choices = space.fixed_choices("limits")
    for family in space.sources:
        rank = min(space.ranks(family), key=lambda rank: abs(rank - 4))
        for dim in range(rank):
            yield from _at_the_limit(space, choices, family, rank, dim)
    yield from _huge(space, choices)


def _fits(space: Space, case: Case | None) -> bool:
    return case is not None and elements_held(case) <= _MOST_STORAGE and space.admits(case)


def _huge(space: Space, choices: Choices) -> Iterator[Case]:
    for _ in range(_ATTEMPTS):
        family = choices.pick(space.sources)
        rank = min(space.ranks(family), key=lambda rank: abs(rank - 3))
        setting = space.choose(choices, family, rank)
        dtype = choices.pick(without_bool(setting.dtypes))
        shape = extents.grown(choices, extents.distinct_shape(choices, rank), HUGE_ELEMENTS)
        case = space.build(choices, setting, shape, size=None, dtype=dtype)
        if case and _fits(space, case):
            yield case
            return


def _at_the_limit(space: Space, choices: Choices, family: Family, rank: int, dim: int) -> Iterator[Case]:
    """A backend states its limits through `where`, so the longest extent that it admits is found by bisection."""
    setting, start = space.choose(choices, family, rank), choices.below(_STARTS)
    short = (2, 1, 1, 1, 1, 1, 1, 3)[-rank:]

    def build(extent: int) -> Case | None:
        """With the same choices at every extent, or bisection would have nothing to go by."""
        return space.build(Fixed(start), setting, with_extent(short, dim, extent), size=None)

    longest = bisect_left(range(1, _LONGEST_EXTENT + 1), True, key=lambda extent: not _fits(space, build(extent)))
    if longest and (case := build(longest)) and _fits(space, case):
        yield case
