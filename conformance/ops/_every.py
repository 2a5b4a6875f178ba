"""Small enumerations, from which ops list all their calls for the sweep."""

from collections.abc import Iterator
from itertools import combinations, pairwise, product

from tensor_conformance._basics.fields import Shape


def partings(extent: int) -> Iterator[Shape]:
    """Each list of lengths that adds up to it: two pieces first, and the whole last."""
    for count in *range(1, extent), 0:
        for cuts in combinations(range(1, extent), count):
            yield tuple(end - start for start, end in pairwise((0, *cuts, extent)))


def boxes_in(shape: Shape) -> Iterator[tuple[Shape, Shape]]:
    """The start and the extents of each box that is not empty."""
    for runs in product(*(combinations(range(extent + 1), 2) for extent in shape)):
        yield tuple(start for start, _ in runs), tuple(end - start for start, end in runs)


def divisors(number: int) -> list[int]:
    return [divisor for divisor in range(1, number + 1) if number % divisor == 0]


def without_leading_ones(shape: Shape) -> Iterator[Shape]:
    """The shape, and each that broadcasting takes for the same."""
    yield shape
    while shape[:1] == (1,):
        yield (shape := shape[1:])
