"""Cases for the vector paths of any op: rows of exactly so many bytes, and views in which one thing is off."""

from collections.abc import Iterator
from itertools import product

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import Shape, with_extent
from tensor_conformance._basics.sizes import GROUP, SECTOR, VECTOR, WARP, WORD, elements_in, one_of_each_width
from tensor_conformance._model.case import Case
from tensor_conformance.layouts import Family, Strided, _views
from tensor_conformance.ops._links import takes_edits
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._laying_out import aligned_for
from tensor_conformance.strategies._space import Space, without_bool

# Bytes, and elements beside that. Those of a warp or a group are spread over two dims, as kernels merge them.
_ROWS = ((WORD, 0), (VECTOR, 0), (VECTOR, 1), (VECTOR, -1), (SECTOR, 0), (3 * VECTOR, 0))
_PLANES = (WARP * WORD, WARP * VECTOR, GROUP * VECTOR)
_RANKS = (2, 3, 3, 4)  # at least one dim for the rows to be counted in
_VECTORS_A_ROW = (1, 1, 2, 3, 4)
_SHAPES_A_VIEW = ("vectors", "vectors and a one", "equal extents")


def rows_in_bytes(space: Space) -> Iterator[Case]:
    """In every element width: the source's rows, and then the destination's."""
    choices, source = space.fixed_choices("bytes"), space.sources[0]
    dtypes = space.by_source[source].dtypes
    for (nbytes, beside), is_destination in product(_ROWS, (False, True)):
        for dtype in one_of_each_width(dtypes, choices):
            row = elements_in(nbytes, dtype) + beside
            case = _with_last_extents(choices, space, source, dtype, (row,)) if row > 1 else None
            if case:
                yield (is_destination and _with_output_rows(space, case, row)) or case
    for nbytes in _PLANES:
        for dtype in one_of_each_width(dtypes, choices):
            row = max(elements_in(choices.pick((WORD, VECTOR // 2, VECTOR, SECTOR)), dtype), 2)
            plane = max(elements_in(nbytes, dtype) // row, 1), row
            yield from filter(None, [_with_last_extents(choices, space, source, dtype, plane)])


def views(space: Space) -> Iterator[Case]:
    """Each view that frameworks make: as each operand in turn beside contiguous others, and as all of them."""
    sources = [source for source in space.sources if is_any_forward_view(source)]
    choices, inputs = space.fixed_choices("views"), range(space.usual_input_count)
    for source, kind_of_shape in product(sources, _SHAPES_A_VIEW):
        roles = [({position}, make) for position in inputs for make in _views.WRITABLE + _views.READ_ONLY]
        roles += [({len(inputs)}, make) for make in _views.WRITABLE]
        roles += [({*inputs, len(inputs)}, make) for make in _views.WRITABLE if kind_of_shape != "equal extents"]
        for positions, make in roles:
            if case := _for_a_view(choices, space, source, kind_of_shape):
                layouts = [
                    Strided(*(make if n in positions and spec.shape else _views.contiguous)(choices, spec.shape))
                    for n, spec in enumerate(case._tensors)
                ]
                viewed = assign(case, variables.laid_out(layouts))
                viewed = viewed and aligned_for(space.rows, viewed)
                yield from [space.steer(choices, viewed)] if viewed and space.is_within_rows(viewed) else ()


def is_any_forward_view(family: Family) -> bool:
    return isinstance(family.example, Strided) and type(family) is not Family and not family.example.runs_backwards


def _for_a_view(choices: Choices, space: Space, source: Family, kind_of_shape: str) -> Case | None:
    shape = space.at_nearest_rank(source, extents.distinct_shape(choices, choices.pick(_RANKS)))
    setting = space.choose(choices, source, len(shape), target=source)
    dtype = choices.pick(without_bool(setting.dtypes))
    if kind_of_shape == "equal extents":  # with which strides tie, and a transpose has the shape of its input
        shape = (choices.between(2, 4),) * len(shape)
    elif shape:
        shape = with_extent(shape, -1, max(elements_in(VECTOR * choices.pick(_VECTORS_A_ROW), dtype), 2))
    if kind_of_shape == "vectors and a one" and shape:
        shape = with_extent(shape, choices.below(len(shape)), 1)
    return space.build(choices, setting, shape, dtype=dtype, inputs=space.usual_input_count)


def _with_last_extents(choices: Choices, space: Space, source: Family, dtype: str, last: Shape) -> Case | None:
    shape = (*extents.distinct_shape(choices, choices.pick(_RANKS) - 1), *last)
    shape = space.at_nearest_rank(source, extents.disguised(choices, shape) if choices.one_in(3) else shape)
    setting = space.choose(choices, source, len(shape), target=source, dtype=dtype)
    return space.build(choices, setting, shape, dtype=dtype) if dtype in setting.dtypes else None


def _with_output_rows(space: Space, case: Case, row: int) -> Case | None:
    """By resizing whichever dim of the input decides them."""
    shape, now = case._lead.shape, (case.outputs[0].shape or (1,))[-1]
    for dim in reversed(range(len(shape))) if takes_edits(case.op) else ():
        for extent in dict.fromkeys((shape[dim] + row - now, shape[dim] * row // max(now, 1))):
            resized = assign(case, {variables.extent(dim): extent}, fit=True) if extent > 0 else None
            if resized and resized.outputs[0].shape[-1:] == (row,) and space.admits(resized):
                return resized
    return None
