"""The builders of this package, as Hypothesis strategies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from tensor_conformance import layouts, ops
from tensor_conformance._case import Case
from tensor_conformance._errors import unknown
from tensor_conformance._fields import MAX_RANK, Shape, integer, per_dim, refuse
from tensor_conformance._supports import Supports
from tensor_conformance.ops._base import with_extent
from tensor_conformance.strategies import _boundaries, _extents, _far, _sequences
from tensor_conformance.strategies._covering import Covering
from tensor_conformance.strategies._families import families
from tensor_conformance.strategies._ops.reorder import permutation
from tensor_conformance.strategies._source import Drawn, Source
from tensor_conformance.strategies._space import Space

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

T = TypeVar("T")
Rows = Supports | Sequence[Supports] | None


def _built_by(build: Callable[[Source], T]) -> SearchStrategy[T]:
    from hypothesis.strategies import composite  # slow to import, and enumeration does without it

    @composite
    def built(draw: DrawFn) -> T:
        return build(Drawn(draw))

    return built()


def shapes(*, min_rank: int = 0, max_rank: int = MAX_RANK, empty: bool = True) -> SearchStrategy[Shape]:
    """Mostly distinct extents, often on or beside a lane, face or tile edge, now and then with one long dim."""
    if not 0 <= integer("min_rank", min_rank) <= integer("max_rank", max_rank) <= MAX_RANK:
        refuse("min_rank", f"needs 0 <= min_rank <= max_rank <= {MAX_RANK}, not {min_rank} and {max_rank}")

    def build(source: Source) -> Shape:
        rank = source.between(min_rank, max_rank)
        shape = _extents.shape(source, rank, _extents.LONG_ROW if 0 < rank < 4 and source.one_in(8) else _extents.SMALL)
        return with_extent(shape, source.below(rank), 0) if empty and rank and source.one_in(16) else shape

    return _built_by(build)


def permutations(rank: int) -> SearchStrategy[tuple[int, ...]]:
    """Permutations of `range(rank)`, seldom the identity."""
    integer("rank", rank, minimum=0)
    return _built_by(lambda source: permutation(source, rank))


def offsets(limit: int) -> SearchStrategy[int]:
    """From 0 to `limit`, often near an end or on or beside an edge."""
    integer("limit", limit, minimum=0)
    return _built_by(lambda source: _extents.offset(source, limit))


def packings(shape: Sequence[int], supports: Rows = None) -> SearchStrategy[layouts.Layout]:
    """Layouts of these rows that can hold the shape. By default: every kind that holds every dtype."""
    checked = per_dim("shape", shape)
    any_dtype = Supports(layouts=[kind for kind in layouts._BY_KIND.values() if not kind._dtypes])
    fitting = [f for row in _rows(supports or any_dtype) for f in families(row) if len(checked) in f.ranks]
    if not fitting:
        refuse("supports", f"none of its layouts holds rank {len(checked)}")
    return _built_by(lambda source: source.pick(fitting).draw(source, checked, written=True))


def cases(supports: Rows = None, *, op: str | None = None) -> SearchStrategy[Case]:
    """Whole cases that the rows admit, of one op or of any. Only a row's `where` makes it filter."""
    spaces = _spaces(supports, op)

    def build(source: Source) -> Case | None:
        space = source.pick(spaces)
        case = space.draw(source)
        return case if case and space.admits(case) else None

    return _built_by(build).filter(bool)  # type: ignore[return-value]


def sequences(supports: Rows = None, *, op: str | None = None) -> SearchStrategy[tuple[Case, ...]]:
    """Cases to run in order on one live backend: a case, the same again, then near twins or resizes of it."""
    spaces = _spaces(supports, op)
    return _built_by(lambda source: _sequences.sequence(source, source.pick(spaces))).filter(bool)


def boundaries(supports: Rows = None, *, op: str | None = None) -> Iterator[Case]:
    """The cases of the boundary stage. They involve no randomness."""
    rows = _rows(supports)
    spaces = [Space(rows, whole.op, kind) for whole in _spaces(rows, op) for kind in layouts._BY_KIND]

    def of(space: Space) -> list[Case]:
        parts = _boundaries.aligned, _boundaries.thin, _boundaries.edges, _far.far_arguments
        covering = Covering(space).cases(_boundaries.fixed_source(space, "covering"))
        return [*_boundaries.opening(space), *covering, *(case for part in parts for case in part(space))]

    return (case for space in spaces if space for case in dict.fromkeys(of(space)) if space.admits(case))


def _rows(supports: Rows) -> Sequence[Supports]:
    return [Supports()] if supports is None else [supports] if isinstance(supports, Supports) else supports


def _spaces(supports: Rows, op: str | None) -> list[Space]:
    if op is not None and op not in ops._BY_NAME:
        raise ValueError(unknown("op", op, ops._BY_NAME))
    spaces = [space for name in ([op] if op else ops._BY_NAME) if (space := Space(_rows(supports), name, None))]
    if not spaces:
        refuse("supports", f"the rows admit no case{f' of {op}' if op else ''}")
    return spaces
