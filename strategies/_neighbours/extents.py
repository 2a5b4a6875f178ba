"""Edits that put an extent, or a product of extents, where a kernel branches."""

from math import gcd, prod

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import swapped, with_extent
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._model.case import Case
from tensor_conformance.ops._base import lead_position
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._edits import assign, with_dims
from tensor_conformance.strategies._neighbours import numbers
from tensor_conformance.strategies._neighbours.size import room_beside, size_of
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import DTYPE, Kind, extent, of, value_of

_GROWTHS = (1, 1, 2, 3, 4, -1, 16)  # each phase of a vector, and a step to the next face


def one_extent(choices: Choices, space: Space, case: Case) -> Case | None:
    """Of any input, an index tensor included."""
    position = choices.below(len(case.inputs))
    if not (shape := case._tensors[position].shape):
        return None
    dim = choices.inner_dim(len(shape))
    length = max(numbers.in_place_of(choices, case, shape[dim]), 1)
    if position == lead_position(case.op):
        return within_room(choices, case, dim, length)
    return assign(case, {extent(dim, position): length}, fit=True)


def equal_extents(choices: Choices, space: Space, case: Case) -> Case | None:
    """Two together, so that a square stays square."""
    shape = case._lead.shape
    if len(shape) < 2:
        return None
    first = choices.inner_dim(len(shape))
    others = [dim for dim in range(len(shape)) if dim != first]
    second = choices.pick([dim for dim in others if shape[dim] == shape[first]] or others)
    length = max(numbers.in_place_of(choices, case, shape[first]), 1) if choices.one_in(2) else shape[first]
    edited = _resized(choices, case, first, length)
    return edited and within_room(choices, edited, second, length, first)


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
    length = least if choices.one_in(2) else rounded_up(shape[dim], least)
    return within_room(choices, case, dim, max(numbers.on_or_beside(choices, length), 1), *dims)


def same_bytes(choices: Choices, space: Space, case: Case) -> Case | None:
    """Another dtype, with rows, and the arguments along them, of as many bytes as before."""
    element, rank = TYPES[choices.pick(choices.pick(space.settings).dtypes)], len(case._lead.shape)
    edited = assign(case, {DTYPE: element.name})
    if not edited or not rank:
        return edited

    def scaled(number: int) -> int:
        """A 1 is as likely to be a step."""
        return number * case._type.bits // element.bits if abs(number) > 1 else number

    rows = {extent(-1, at): max(scaled(own[-1]), 1) for at, own in enumerate(case._shapes) if len(own) == rank}
    along = {variable: scaled(value_of(case, variable)) for variable in variables.arguments_along(case.op, -1)}
    return assign(edited, rows | along) or assign(edited, rows, fit=True)


def stretched(choices: Choices, space: Space, case: Case) -> Case | None:
    """An extent and some of the arguments along its dim, grown by the same amount."""
    rank, by = len(case._lead.shape), choices.pick(_GROWTHS)
    if not rank:
        return None
    dim = choices.inner_dim(rank) - rank
    longer = {extent(dim, at): own[dim] + by for at, own in enumerate(case._shapes) if len(own) == rank}
    chosen = [variable for variable in variables.arguments_along(case.op, dim) if choices.one_in(2)]
    return assign(case, longer | {variable: value_of(case, variable) + by for variable in chosen}) or assign(
        case, longer
    )


def exchanged(choices: Choices, space: Space, case: Case) -> Case | None:
    """Two dims, and often the packing with them."""
    dims, layout = range(len(case._lead.shape)), case._lead.layout
    if len(dims) < 2:
        return None
    moved = with_dims(case, swapped(dims, *choices.some(dims, 2)))
    alike = [family.example for family in space.families if family.example.kind == layout.kind and not layout.has_gaps]
    return assign(moved, variables.all_in(moved, choices.pick(alike))) if moved and alike else moved


def smaller(choices: Choices, space: Space, case: Case) -> Case | None:
    """An extent cut down, or a layout with fewer gaps."""
    position, largest = max(enumerate(case._tensors), key=lambda pair: pair[1]._storage_size())
    if (simpler := largest.layout.simpler(largest.shape)) and choices.one_in(2):
        return assign(case, {of(position, Kind.LAYOUT): choices.pick(simpler)})
    factor, shape = choices.pick((2, 2, 4, 8)), case._lead.shape
    if case.op._names_its_operands:
        size = choices.pick(variables.integer_arguments(case.op))
        return assign(case, {size: max(value_of(case, size) // factor, 1)})
    dim = choices.below(len(shape))
    return _resized(choices, case, dim, max(shape[dim] // factor, 1))


def larger_allocation(choices: Choices, space: Space, case: Case) -> Case | None:
    """Of one tensor alone, and by any amount."""
    position = choices.below(len(case._tensors))
    spec = case._tensors[position]
    if not spec.shape or spec.same_as is not None or case._roles[position].is_listed:
        return None
    dim = choices.inner_dim(len(spec.shape))
    length = max(numbers.in_place_of(choices, case, spec.shape[dim]), spec.shape[dim])
    return assign(case, {of(position, Kind.ALLOCATION): with_extent(spec.allocated, dim, length)})


def swept(choices: Choices, case: Case, step: int) -> Case | None:
    """Takes each extent through `numbers.SWEPT` in turn, and starts again at the end."""
    if not (rank := len(case._lead.shape)):
        return None
    turn, dim = divmod(step, rank + 1)
    length = numbers.SWEPT[turn % len(numbers.SWEPT)]
    if dim < rank:
        return within_room(choices, case, dim, length)
    # The last two together, since images and tiles are mostly square.
    wide = within_room(choices, case, rank - 1, length)
    return within_room(choices, wide, rank - 2, length, rank - 1) if wide and rank > 1 else None


def within_room(choices: Choices, case: Case, dim: int, length: int, *spared: int) -> Case | None:
    """Resized, with other dims cut down where it would be too large."""
    room, rank = room_beside(case), len(case._lead.shape)
    others = [other for other in range(rank) if other != dim and other not in spared]
    edited = _resized(choices, case, dim, length)
    for other in choices.some(others, len(others)):
        if edited is None or (size := size_of(edited)) <= room:
            break
        edited = _resized(choices, edited, other, max(edited._lead.shape[other] * room // size, 1))
    return edited


def _resized(choices: Choices, case: Case, dim: int, length: int) -> Case | None:
    if not choices.one_in(4) and (edited := _still_whole(case, dim, length)):
        return edited
    lead = variables.along(case, lead_position(case.op), dim)
    return (assign(case, {lead: length}, fit=False) if lead else None) or assign(case, {extent(dim): length})


def _still_whole(case: Case, dim: int, length: int) -> Case | None:
    """Where the op took the dim whole: with the argument that named the old extent, such as a stop, following it."""
    old, place = case._lead.shape[dim], dim - len(case._lead.shape)
    if case.outputs[0].shape[place:][:1] != (old,):
        return None
    for variable in variables.arguments_along(case.op, place):
        edited = assign(case, {extent(dim): length, variable: length}) if value_of(case, variable) == old else None
        if edited and edited.outputs[0].shape[place:][:1] == (length,):
            return edited
    return None
