"""Permutes as a kernel sees them, once it has dropped the extents of 1 and merged the dims that stay neighbours."""

from collections.abc import Iterator
from itertools import pairwise, permutations, product
from typing import NamedTuple

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import MAX_RANK, Shape, with_extent
from tensor_conformance._basics.sizes import MOST_GROUPS, SECTOR, VECTOR, WARP, WORD, elements_in

_HIGHEST_RANK = 4  # kernels have paths of their own up to here, and one general path after it
_OUTER_EXTENTS = (2, 3, 2, 3)
_PAST_A_GROUP = 1027  # devices allow up to 1,024 lanes
_DRAWN_SIDES = 2  # of the pairs of sides, for each width of a permute that is no plain transpose


class Merged(NamedTuple):
    dims: Shape
    shape: Shape

    def disguised(self, choices: Choices) -> "Merged":
        """Often the same permute in more dims: with extents of 1 anywhere, and dims cut in two."""
        pieces = [[extent] for extent in self.shape]
        for _ in range(choices.pick((0, 1, 1, 2, 3))):
            parts = choices.pick(pieces)
            factor = choices.pick([factor for factor in (2, 3, 4) if parts[-1] % factor == 0] or [1])
            parts[-1:] = choices.some((factor, parts[-1] // factor), 2)
        starts = [sum(map(len, pieces[:dim])) for dim in range(len(pieces))]
        dims = [starts[dim] + part for dim in self.dims for part in range(len(pieces[dim]))]
        shape = [extent for parts in pieces for extent in parts]
        if len(shape) < MAX_RANK and choices.one_in(3):  # a dim of 1 that moves, or a batch of one
            before, after = (0, 0) if choices.one_in(2) else (choices.below(len(shape) + 1) for _ in range(2))
            dims = [dim + (dim >= before) for dim in dims]
            dims.insert(after, before)
            shape.insert(before, 1)
        return Merged(tuple(dims), tuple(shape))


def unmergeable() -> list[Shape]:
    """The permutations in which no two dims stay neighbours."""
    every = (dims for rank in range(2, _HIGHEST_RANK + 1) for dims in permutations(range(rank)))
    return [dims for dims in every if all(second != first + 1 for first, second in pairwise(dims))]


def on_byte_edges(choices: Choices, dims: Shape, dtype: str) -> Iterator[Merged]:
    """With the innermost extents of the source and of the destination, or their products, on and beside an edge."""
    outer, vector = _OUTER_EXTENTS[: len(dims)], elements_in(VECTOR, dtype)
    if dims[-1] == len(dims) - 1:  # whole rows move
        rows = {elements_in(nbytes, dtype) for nbytes in (WORD, VECTOR // 2, VECTOR, SECTOR)} | {3, vector + 1}
        for row in sorted(rows - {1}):
            shape = with_extent(outer, -1, row)
            yield Merged(dims, shape)
            # The source's last two dims fill a warp of vectors, and then the destination's.
            is_even = WARP * vector % row == 0
            yield from (
                Merged(dims, with_extent(shape, dim, WARP * vector // row)) for dim in (-2, dims[-2]) if is_even
            )
        return
    sides = sorted({3, elements_in(WORD, dtype), vector, WARP, WARP + 1, 2 * WARP} - {1})
    pairs = list(product(sides, repeat=2))
    for source, destination in pairs if len(dims) == 2 else choices.some(pairs, _DRAWN_SIDES):
        yield Merged(dims, with_extent(with_extent(outer, -1, source), dims[-1], destination))


def with_a_long_dim(dims: Shape, dtype: str) -> Iterator[Merged]:
    """Each dim in turn is past the largest work group, and then past a launch of one group for each of its indices."""
    moves_rows = dims[-1] == len(dims) - 1
    short = (*[2] * (len(dims) - 1), max(elements_in(VECTOR, dtype), 2) if moves_rows else 2)
    for dim, extent in product(range(len(dims) - moves_rows), (_PAST_A_GROUP, MOST_GROUPS + 2)):
        if len(dims) < _HIGHEST_RANK or (moves_rows and extent == _PAST_A_GROUP):  # the others cost too much
            yield Merged(dims, with_extent(short, dim, extent))


def past_the_launch_limit() -> list[Merged]:
    """A matrix with more tiles along one side than a launch has groups."""
    long = WARP * (MOST_GROUPS + 1) + 3
    return [Merged((1, 0), (long, 2)), Merged((1, 0), (2, long))]
