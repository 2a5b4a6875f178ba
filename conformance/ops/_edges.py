"""A layout's geometry as an op's `boundaries` sees it: where extents and offsets change from one path to another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import Shape
from tensor_conformance._basics.sizes import SECTOR, VECTOR, WORD, elements_in, one_of_each_width
from tensor_conformance.layouts._base import Family, Layout, blocks_of
from tensor_conformance.ops._base import Op

# With no blocks, kernels still work in vectors of four, and devices with pages align their transfers to 32.
_VECTOR, _PAGE_ALIGNMENT = 4, 32
_UNBLOCKED_EXTENTS = (1, 4, 8, 15, 16, 17, 31, 32, 33, 65)  # on and beside vectors and warps
_UNBLOCKED_LENGTHS = (1, 2, 3, 4, 17)  # each tail of a vector, and one after several whole ones
_BYTE_RUNS = ((WORD, 0), (VECTOR, 0), (VECTOR, 1), (SECTOR, 0))  # bytes, and elements beside that
_MANY_PIECES, _MOST_PAGED_PIECES = (9, 17, 34, 65, 130, 260, 520), 130
_FEW_PHASES = 4  # up to this period every phase is tried; past it, those around a whole and a half block


class Boundary(NamedTuple):
    """One enumerated case. The suite fills in what it leaves open, and leaves it out if no row admits it."""

    op: Op
    shapes: Sequence[Shape]
    """Of the inputs."""

    dtype: str | None = None

    output: Family | Literal["same", "any"] = "same"
    """The outputs' layout: where the rows allow it, the same as the inputs'."""

    is_far: bool = False
    """Its arguments are large, so the quick profile leaves it out."""

    aliasing: str = "none"
    """One of `Edges.aliasing`, where the shapes and arguments are such."""


class Run(NamedTuple):
    """Some elements in a line, along a dim that has edges."""

    shape: Shape  # a small one to put the run in
    dim: int
    offset: int
    other_offset: int
    length: int


@dataclass(frozen=True)
class Edges:
    layout: Layout

    ranks: Sequence[int]
    """Those that the rows allow in this layout."""

    dtypes: Sequence[str]

    outputs: Sequence[Family]
    """The layouts that an output can have."""

    is_first: bool
    """True for one variant of each kind of layout: the place for cases that do not depend on the variant."""

    forms: Sequence[str] = ()
    """Those of the op's `forms_in` that the rows allow in this layout."""

    aliasing: Sequence[str] = ()
    """The kinds that they allow."""

    @property
    def leads(self) -> bool:
        """Another name for `is_first`."""
        return self.is_first

    @property
    def dims(self) -> tuple[int, ...]:
        """Those along which an extent or offset can be aligned or not, counted from the end."""
        return tuple(blocks_of(self.layout)) or (self.layout.fastest_dim,)

    def extents(self, dim: int) -> tuple[int, ...]:
        """On and beside the edges of `dim`, one of `dims`."""
        block = blocks_of(self.layout).get(dim)
        if block is None:
            return _UNBLOCKED_EXTENTS
        if block <= _FEW_PHASES:
            return *range(1, block + 2), 2 * block, 2 * block + 1
        half = block // 2
        return 1, half - 1, half, half + 1, block - 1, block, block + 1, block + half + 1, 2 * block, 2 * block + 1

    def shape(self, *extents: int) -> Shape:
        """These extents with leading ones dropped, or ones put in front, until the rows allow the rank."""
        return at_nearest_rank(extents, self.ranks)

    def runs(self, *, two_offsets: bool = False) -> Iterator[Run]:
        """Each phase of an offset, or each pair of phases, with each phase of a length."""
        for dim in self.dims:
            period = period_of(self.layout, dim)
            if period <= _FEW_PHASES:
                runs = self._runs_in_every_phase(dim, period, two_offsets)
            else:
                runs = self._runs_around_halves(dim, period, two_offsets)
            yield from (run._replace(dim=len(run.shape) + dim) for run in runs if len(run.shape) >= -dim)

    def _runs_in_every_phase(self, dim: int, period: int, two_offsets: bool) -> Iterator[Run]:
        has_blocks = bool(blocks_of(self.layout))
        lengths = range(1, 2 * period + 1) if has_blocks else _UNBLOCKED_LENGTHS
        batches = (1, 2) if has_blocks else (2,)  # the step to a second batch must count the padded extent
        combinations = product(range(period), range(period) if two_offsets else [0], lengths, batches)
        for number, (phase, other_phase, length, batch) in enumerate(combinations):
            # Three runs start in the first block, then three in the second: an odd number, so that it cannot keep step
            # with the batches or the lengths.
            block = number // 3 % 2
            yield Run(self.shape(batch, 2, 3, 2), dim, block * period + phase, other_phase, length)

    def _runs_around_halves(self, dim: int, period: int, two_offsets: bool) -> Iterator[Run]:
        half = period // 2
        offsets = tuple(dict.fromkeys([0, 1, half // 2 - 1, half, half + 1, period, period + half - 1]))
        lengths = 1, half - 1, half, period + 1
        for turn, (offset, other_offset) in enumerate(product(offsets, offsets if two_offsets else [0])):
            # Pairs of offsets are many, so each meets every other length.
            for length in lengths[turn % 2 :: 2] if two_offsets else lengths:
                yield Run(self.shape(*(2,) * max(-dim - 2, 1), 3, 5), dim, offset, other_offset, length)

    def widths(self, choices: Choices | None = None) -> list[str]:
        """A dtype of each width, for the cases that are about bytes. None, unless this layout is the place for them."""
        is_plain = self.is_first and max(self.ranks) > 0 and not self.layout.is_paged and not blocks_of(self.layout)
        return one_of_each_width(self.dtypes, choices) if is_plain else []

    def byte_runs(self) -> Iterator[tuple[str, int, list[tuple[int, int]]]]:
        """A dtype, a number of elements, and the ways to put room before and after them in a row.

        The first way has none. Each other leaves just one thing unaligned, or nothing: the pitch, or the start.
        """
        for nbytes, beside in _BYTE_RUNS:
            for dtype in self.widths():
                vector, length = elements_in(VECTOR, dtype), elements_in(nbytes, dtype) + beside
                rest = -length % vector
                yield dtype, length, [(0, 0), (0, rest + 1), (1, rest + vector - 1), (vector, rest)]

    def _many_pieces(self) -> Iterator[tuple[Shape, int, list[int]]]:
        """Like `pieces`, with just more of them than a kernel's table may hold: equal and unequal, inner and outer."""
        counts = [count for count in _MANY_PIECES if count <= _MOST_PAGED_PIECES or not self.layout.is_paged]
        shape = self.shape(3, 4)
        for number, count in enumerate(counts if self.is_first and shape else ()):
            for dim, are_equal in (-1, number % 2 == 0), (-len(shape), number % 2 == 1):
                yield shape, dim % len(shape), [4 if are_equal else 1 + piece * piece % 5 for piece in range(count)]

    def pieces(self) -> Iterator[tuple[Shape, int, list[int]]]:
        """A shape, a dim, and sizes along it: what comes before a run, the run, and a short rest."""
        for run in self.runs():
            sizes = run.offset, run.length, (run.offset + run.length) % 3
            yield run.shape, run.dim, [size for size in sizes if size]


def period_of(layout: Layout, dim: int) -> int:
    """The distance along a dim after which addresses repeat their alignment."""
    return blocks_of(layout).get(dim, _PAGE_ALIGNMENT if layout.is_paged else _VECTOR)


def at_nearest_rank(shape: Shape, ranks: Sequence[int]) -> Shape:
    rank = min(ranks, key=lambda rank: abs(rank - len(shape)))
    return (*[1] * rank, *shape)[len(shape) :]
