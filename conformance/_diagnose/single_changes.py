"""Cases that differ from one in a single thing, the likeliest causes first."""

from collections.abc import Iterator
from itertools import chain, zip_longest

from tensor_conformance._basics.dtypes import TYPES, ElementType
from tensor_conformance._model.case import Case
from tensor_conformance.layouts import Family
from tensor_conformance.strategies import _edits as edits
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import DTYPE, options

_GROWTHS = (1, 2, 3, 15)  # from an extent of 1: each phase of a vector, and a whole one of bytes
_MOST_ARGUMENTS = 12  # a longer list is of indices or pieces, which are all alike


def single_changes(space: Space, case: Case) -> Iterator[Case | None]:
    """None stands for a change that is impossible, so that the steps of a sequence get theirs in step.

    Dtypes and layouts choose the kernel, so one of each comes first. Then they take turns with the shape.
    """
    of_shape = chain(_other_options(space, case), _other_ranks(case), _other_extents(case), _other_arguments(case))
    return chain.from_iterable(zip_longest(_other_dtypes(space, case), _other_layouts(space, case), of_shape))


def _other_options(space: Space, case: Case) -> Iterator[Case | None]:
    for variable, values in options(case, space.rows).items():
        if variable != DTYPE:
            yield from (edits.assign(case, {variable: value}) for value in values)


def _other_dtypes(space: Space, case: Case) -> Iterator[Case | None]:
    """Each is the most unlike those before it."""
    left = [element for name, element in TYPES.items() if any(name in row.dtypes for row in space.rows)]
    tried = [case._type]

    def novelty(element: ElementType) -> tuple[bool, bool, bool]:
        is_new_size = all(element.bits != other.bits for other in tried)
        is_new_class = all(element.category != other.category for other in tried)
        return element.category != "bool", is_new_size, is_new_class  # bool is slow, and seldom has its own kernel

    while left := [element for element in left if element not in tried]:
        tried.append(max(left, key=novelty))
        yield edits.with_dtype(case, tried[-1].dtype)


def _other_layouts(space: Space, case: Case) -> Iterator[Case | None]:
    """Of all tensors, and then of each side. One of each kind comes before their variants."""
    count, inputs = len(case._tensors), len(case.inputs)
    first_of_kind = {family.example.kind: family for family in reversed(space.families)}.values()
    families = sorted(space.families, key=lambda family: family not in first_of_kind)
    for positions in range(count), range(inputs), range(inputs, count):
        yield from (_relaid(case, family, positions) for family in families)


def _relaid(case: Case, family: Family, positions: range) -> Case | None:
    layouts = [spec.layout for spec in case._tensors]
    for position in positions:
        shape = case._tensors[position].shape
        if len(shape) not in family.ranks:
            return None
        layouts[position] = family.samples(shape)[0]
    return edits.rebuilt(case, layouts=layouts)


def _other_ranks(case: Case) -> Iterator[Case | None]:
    dims = list(range(len(case._lead.shape)))
    if not dims:
        yield from (edits.rebuilt(case, shapes=[(n,)] * len(case.inputs)) for n in (1, 2))
        return
    yield edits.with_dims(case, [0, *dims], {0: 2})
    yield edits.with_dims(case, [*dims, dims[-1]], {len(dims): 2})
    yield edits.with_dims(case, dims[1:])


def _other_extents(case: Case) -> Iterator[Case | None]:
    shape = case._lead.shape
    for growth in _GROWTHS:
        for dim in reversed(range(len(shape))):
            extent = shape[dim] + growth
            yield edits.resized(case, dim, extent, fit=False) or edits.resized(case, dim, extent)


def _other_arguments(case: Case) -> Iterator[Case | None]:
    for field, position, number in list(edits.integer_arguments(case.op))[-_MOST_ARGUMENTS:]:
        yield from (edits.with_integer(case, field, position, number + step) for step in (1, -1))
