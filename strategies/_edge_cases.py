"""The cases at a layout's edges: extents on and beside them for any op, and whatever the op's `boundaries` adds."""

from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from itertools import count
from math import gcd
from typing import NamedTuple

from tensor_conformance import ops
from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.errors import BadInput, raised
from tensor_conformance._basics.fields import with_extent
from tensor_conformance._model.case import Case
from tensor_conformance.layouts import Family
from tensor_conformance.ops import Boundary, Edges, _pad_value
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._settings import ALIASING, FORM
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import argument

# Builds a case only when it is wanted, since the quick profile takes few of them.
_Recipe = Callable[[Choices], Case | None]

_GOLDEN_SECTION = 0.618  # steps of this part of a list leave its first few items evenly spread over all of it
_USUAL_RANK = 4  # and under: higher ranks cost more, and have the same edges


class _Listed(NamedTuple):
    source: Family
    edges: Edges
    boundaries: list[Boundary]  # the op's own


def near(space: Space) -> Iterator[Case]:
    """Every edge of the op in every layout, in an order that spreads the first few over the whole list."""
    recipes: list[_Recipe] = []
    for source, edges, boundaries in _listed(space):
        recipes += [partial(_on_edge, space, source, dim, n) for dim in edges.dims for n in edges.extents(dim)]
        recipes += [partial(_placed, space, source, b) for b in boundaries if not b.is_far]
    stride = next(n for n in count(int(len(recipes) * _GOLDEN_SECTION)) if gcd(n, len(recipes)) == 1)
    choices = space.fixed_choices("edges")
    built = (recipes[number * stride % len(recipes)](choices) for number in range(len(recipes)))
    return filter(None, built)


def far(space: Space) -> Iterator[Case]:
    """Arguments that are themselves large. Drawn ones stay small, since they multiply a case's size."""
    choices = space.fixed_choices("far")
    for source, _, boundaries in _listed(space):
        own = (boundary for boundary in boundaries if boundary.is_far)
        yield from filter(None, (_placed(space, source, boundary, choices) for boundary in own))


def has_own_edges(space: Space) -> bool:
    return any(not boundary.is_far for listed in _listed(space) for boundary in listed.boundaries)


@lru_cache(maxsize=1)  # one job asks several times
def _listed(space: Space) -> list[_Listed]:
    edges = {source: _edges(space, source) for source in space.sources if source == _addressed_alike(space, source)[0]}
    return [_Listed(source, edges[source], _boundaries(space, edges[source])) for source in edges]


def _edges(space: Space, source: Family) -> Edges:
    settings, is_first = space.by_source[source], source == space.sources[0]
    return Edges(
        source.example,
        settings.ranks,
        settings.dtypes,
        settings.targets,
        is_first,
        forms=settings.features.get(FORM, []),
        aliasing=[kind for kind in settings.features.get(ALIASING, []) if kind != "none"],
    )


def _addressed_alike(space: Space, source: Family) -> list[Family]:
    """The variants of a paged layout only send whole pages elsewhere, so they have the same edges."""
    if not source.example.is_paged:
        return [source]
    layout = source.example
    return [f for f in space.sources if (f.example.kind, f.example.block_shape) == (layout.kind, layout.block_shape)]


def _boundaries(space: Space, edges: Edges) -> list[Boundary]:
    name = space.op_type.__name__
    try:
        boundaries = list(space.op_type.boundaries(edges))
    except Exception as error:
        raise BadInput(f"op {name}: boundaries {raised(error)}") from None
    if space.op_type in ops._BUILT_IN.values():
        return boundaries
    for boundary in boundaries:
        try:
            boundary.op.output_shapes(boundary.shapes)
        except (AttributeError, ValueError) as error:
            wanted = "Boundary(op, [the shape of each input])"
            raise BadInput(f"op {name}: boundaries must yield a possible {wanted}, not {boundary}: {error}") from None
    return boundaries


def _on_edge(space: Space, source: Family, dim: int, extent: int, choices: Choices) -> Case | None:
    ranks = [rank for rank in space.ranks(source) if rank >= -dim]
    if not ranks:
        return None
    rank = choices.pick([rank for rank in ranks if rank <= _USUAL_RANK] or ranks[:1])
    shape = with_extent(extents.distinct_shape(choices, rank), dim, extent)
    return space.build(choices, space.choose(choices, source, rank), shape)


def _placed(space: Space, source: Family, boundary: Boundary, choices: Choices) -> Case | None:
    call, dtype = (boundary.op, [tuple(shape) for shape in boundary.shapes]), boundary.dtype
    place = partial(space.place, choices, call=call, dtype=dtype, aliasing=boundary.aliasing)
    if boundary.output == "same":
        case = place(source, target=source)
    else:
        target = None if boundary.output == "any" else boundary.output
        case = place(choices.pick(_addressed_alike(space, source)), target=target)
    case = case or place(source)
    if case is None or not space.is_within_rows(case):
        return None
    with_values = _with_optional_values(choices, case)
    return with_values if with_values and choices.one_in(2) and space.admits(with_values) else case


def _with_optional_values(choices: Choices, case: Case) -> Case | None:
    """With a value in each field that may hold one and does not, such as a permute's pad value."""
    unset = [field for field in case.op.value_fields if getattr(case.op, field) is None]
    values = {argument(field): _pad_value.draw(choices, case.dtype) for field in unset}
    return assign(case, values) if values else None
