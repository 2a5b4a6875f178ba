"""Edits that put an extent, or a product of extents, where a kernel branches."""

from math import gcd, prod
from typing import Any

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import with_extent
from tensor_conformance._basics.spans import rounded_up
from tensor_conformance._model.case import Case
from tensor_conformance.strategies import _edits as edits
from tensor_conformance.strategies._fuzz import numbers
from tensor_conformance.strategies._fuzz.size import room_beside, size_of
from tensor_conformance.strategies._space import Space


def one_extent(choices: Choices, space: Space, case: Case) -> Case | None:
    """Of any input, an index tensor included."""
    position = choices.below(len(case.inputs))
    shapes, shape = case._shapes, case.inputs[position].shape
    if not shape:
        return None
    dim = choices.inner_dim(len(shape))
    extent = max(numbers.in_place_of(choices, case, shape[dim]), 1)
    if position:
        shapes[position] = with_extent(shape, dim, extent)
        return edits.rebuilt(case, shapes=shapes)
    return within_room(choices, case, dim, extent)


def equal_extents(choices: Choices, space: Space, case: Case) -> Case | None:
    """Two together, so that a square stays square."""
    shape = case._lead.shape
    if len(shape) < 2:
        return None
    first = choices.inner_dim(len(shape))
    others = [dim for dim in range(len(shape)) if dim != first]
    second = choices.pick([dim for dim in others if shape[dim] == shape[first]] or others)
    extent = max(numbers.in_place_of(choices, case, shape[first]), 1) if choices.one_in(2) else shape[first]
    edited = _resized(choices, case, first, extent)
    return edited and within_room(choices, edited, second, extent, first)


def product_in_bytes(choices: Choices, space: Space, case: Case) -> Case | None:
    """Of neighbouring dims, which a kernel merges: exactly a group of bytes if it can be, or else a multiple."""
    shape = case._lead.shape
    if not shape or 0 in shape:
        return None
    stop = len(shape) if choices.one_in(2) else choices.between(1, len(shape))
    dims = range(choices.below(stop), stop)
    dim, bits = choices.pick(dims), 8 * choices.pick(numbers.BYTE_GROUPS)
    step = prod(shape[other] for other in dims if other != dim) * case._type.bits
    least = bits // gcd(bits, step)
    extent = least if choices.one_in(2) else rounded_up(shape[dim], least)
    return within_room(choices, case, dim, max(numbers.on_or_beside(choices, extent), 1), *dims)


def same_bytes(choices: Choices, space: Space, case: Case) -> Case | None:
    """Another dtype, with rows, and the arguments along them, of as many bytes as before."""
    element, shape = TYPES[choices.pick(choices.pick(space.settings).dtypes)], case._lead.shape
    edited = edits.with_dtype(case, element.dtype)
    if not edited or not shape:
        return edited

    def scaled(number: Any) -> Any:
        """A 1 is as likely to be a step."""
        return number * case._type.bits // element.bits if type(number) is int and abs(number) > 1 else number

    shapes = [with_extent(s, -1, max(scaled(s[-1]), 1)) if len(s) == len(shape) else s for s in case._shapes]
    fields = {field: getattr(edited.op, field) for field in case.op.per_dim_fields}
    changes = {field: with_extent(values, -1, scaled(values[-1])) for field, values in fields.items() if values}
    return edits.with_changes(edited, changes, shapes) or edits.rebuilt(edited, shapes=shapes)


def smaller(choices: Choices, space: Space, case: Case) -> Case | None:
    """An extent cut down, or a layout with fewer gaps."""
    shape, specs = case._lead.shape, list(case._tensors)
    position = max(range(len(specs)), key=lambda position: specs[position]._storage_size())
    if (simpler := specs[position].layout.simpler(specs[position].shape)) and choices.one_in(2):
        layouts = [spec.layout for spec in specs]
        layouts[position] = choices.pick(simpler)
        return edits.rebuilt(case, layouts=layouts)
    if not shape:
        return None
    dim = choices.below(len(shape))
    return _resized(choices, case, dim, max(shape[dim] // choices.pick((2, 2, 4, 8)), 1))


def larger_allocation(choices: Choices, space: Space, case: Case) -> Case | None:
    """Of one tensor alone, and by any amount."""
    position = choices.below(len(case._tensors))
    spec = case._tensors[position]
    if not spec.shape or spec.same_as is not None or spec is case._index:
        return None
    dim = choices.inner_dim(len(spec.shape))
    extent = max(numbers.in_place_of(choices, case, spec.shape[dim]), spec.shape[dim])
    allocated = [other.allocated for other in case._tensors]
    allocated[position] = with_extent(spec.allocated, dim, extent)
    return edits.allocated_at(case, allocated)


def within_room(choices: Choices, case: Case, dim: int, extent: int, *spared: int) -> Case | None:
    """Resized, with other dims cut down where it would be too large."""
    room, rank = room_beside(case), len(case._lead.shape)
    others = [other for other in range(rank) if other != dim and other not in spared]
    edited = _resized(choices, case, dim, extent)
    for other in choices.some(others, len(others)):
        if edited is None or (size := size_of(edited)) <= room:
            break
        edited = _resized(choices, edited, other, max(edited._lead.shape[other] * room // size, 1))
    return edited


def _resized(choices: Choices, case: Case, dim: int, extent: int) -> Case | None:
    if not choices.one_in(4) and (edited := _still_whole(case, dim, extent)):
        return edited
    return (
        edits.resized(case, dim, extent, only_input=0, fit=False)
        or edits.resized(case, dim, extent, fit=False)
        or edits.resized(case, dim, extent)
    )


def _still_whole(case: Case, dim: int, extent: int) -> Case | None:
    """Where the op took the dim whole: with the argument that named the old extent, such as a stop, following it."""
    rank, old = len(case._lead.shape), case._lead.shape[dim]
    place = dim - rank
    if case.outputs[0].shape[place:][:1] != (old,):
        return None
    shapes = [with_extent(shape, dim, extent) if len(shape) == rank else shape for shape in case._shapes]
    for field in case.op.per_dim_fields:
        values = getattr(case.op, field)
        if len(values) >= rank and values[place] == old:
            edited = edits.with_changes(case, {field: with_extent(values, place, extent)}, shapes)
            if edited and edited.outputs[0].shape[place:][:1] == (extent,):
                return edited
    return None
