"""The builders of this package, as Hypothesis strategies."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import TYPE_CHECKING

from tensor_conformance import layouts
from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.errors import BadInput, unknown
from tensor_conformance._basics.fields import MAX_RANK, Shape, integer, per_dim, refuse, with_extent
from tensor_conformance._basics.sizes import LONG_ROW, SMALL
from tensor_conformance._model.case import Case
from tensor_conformance._model.soundness import require_sound
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.vocabulary import Vocabulary, with_own_ops
from tensor_conformance.ops.permute import permutation
from tensor_conformance.strategies import _boundaries, _extents
from tensor_conformance.strategies._covering import Covering
from tensor_conformance.strategies._searched import built_by, cases_in, sequences_in
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._steering import steered

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

Rows = Supports | Sequence[Supports] | None

# What `packings` draws from by default.
_FOR_ANY_DTYPE = (layouts.Buffer, layouts.Strided, layouts.Texture, layouts.RowMajor, layouts.Tiled)


def shapes(*, min_rank: int = 0, max_rank: int = MAX_RANK, empty: bool = True) -> SearchStrategy[Shape]:
    """Mostly distinct extents, often on or beside a lane, face or tile edge, now and then with one long dim."""
    if not 0 <= integer("min_rank", min_rank) <= integer("max_rank", max_rank) <= MAX_RANK:
        refuse("min_rank", f"needs 0 <= min_rank <= max_rank <= {MAX_RANK}, not {min_rank} and {max_rank}")

    def build(choices: Choices) -> Shape:
        rank = choices.between(min_rank, max_rank)
        shape = _extents.shape(choices, rank, LONG_ROW if 0 < rank < 4 and choices.one_in(8) else SMALL)
        return with_extent(shape, choices.below(rank), 0) if empty and rank and choices.one_in(16) else shape

    return built_by(build)


def permutations(rank: int) -> SearchStrategy[tuple[int, ...]]:
    """Permutations of `range(rank)`, seldom the identity."""
    integer("rank", rank, minimum=0)
    return built_by(lambda choices: permutation(choices, rank))


def offsets(limit: int) -> SearchStrategy[int]:
    """From 0 to `limit`, often near an end or on or beside an edge."""
    integer("limit", limit, minimum=0)
    return built_by(lambda choices: choices.offset(limit))


def packings(shape: Sequence[int], supports: Rows = None) -> SearchStrategy[layouts.Layout]:
    """Layouts of these rows that can hold the shape. By default: buffers, strided, textures and both paged kinds."""
    checked = per_dim("shape", shape)
    rows = _rows(supports or Supports(layouts=_FOR_ANY_DTYPE))
    fitting = [family for row in rows for family in row._families if len(checked) in family.ranks]
    if not fitting:
        refuse("supports", f"none of its layouts holds rank {len(checked)}")
    return built_by(lambda choices: choices.pick(fitting).draw(choices, checked, written=True))


def cases(supports: Rows = None, *, op: str | None = None) -> SearchStrategy[Case]:
    """Whole cases that the rows admit, of one op or of any. A row's `where` steers it, and filters the rest."""
    return cases_in(_spaces(supports, op)).filter(bool)  # type: ignore[return-value]


def sequences(supports: Rows = None, *, op: str | None = None) -> SearchStrategy[tuple[Case, ...]]:
    """Cases to run in order on one live backend: a case, the same again, then near twins or resizes of it."""
    return sequences_in(_spaces(supports, op)).filter(bool)


def boundaries(supports: Rows = None, *, op: str | None = None) -> Iterator[Case]:
    """The cases of the boundary stage. They involve no randomness."""
    rows = _rows(supports)
    spaces = [space for of_op in _spaces(rows, op) for space in _by_kind(rows, of_op.op)]

    def of(space: Space) -> Iterator[Case]:
        fixed, seen = steered(space, "boundaries"), set()
        for case in chain(_boundaries.opening(space), _boundaries.whole(fixed, Covering(space).cases(fixed))):
            if case not in seen:
                seen.add(case)
                yield case

    return (case for space in spaces for case in of(space) if space.admits(case))


def _by_kind(rows: Sequence[Supports], op: str) -> list[Space]:
    return [space for kind in Vocabulary.of(rows).layout_types if (space := Space(rows, op, kind))]


def _rows(supports: Rows) -> Sequence[Supports]:
    rows = [Supports()] if supports is None else [supports] if isinstance(supports, Supports) else supports
    rows = with_own_ops(rows)
    try:
        require_sound(rows)
    except BadInput as error:
        raise ValueError(str(error)) from None
    return rows


def _spaces(supports: Rows, op: str | None) -> list[Space]:
    rows = _rows(supports)
    names = Vocabulary.of(rows).op_types
    if op is not None and op not in names:
        raise ValueError(unknown("op", op, names))
    spaces = [space for name in ([op] if op else names) if (space := Space(rows, name, None))]
    if not spaces:
        refuse("supports", f"the rows admit no case{f' of {op}' if op else ''}")
    return spaces
