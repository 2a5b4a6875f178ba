"""Edits of an op's arguments. They know nothing of any op but its fields."""

from itertools import product

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import fields_of, swapped
from tensor_conformance._model.case import Case
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._neighbours import numbers
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import Variable, argument, extent, value_of

_NEUTRAL = (0, 1)  # no offset and no padding; a unit step and a single repeat
_INNER_COUNTS = (1, 2, 2, 3)  # a row, an image or a volume
_USUAL = (1, 1, 2, 2, 3, 4)  # of such an argument


def one_argument(choices: Choices, space: Space, case: Case) -> Case | None:
    if not (arguments := variables.integer_arguments(case.op)):
        return None
    old = value_of(case, variable := choices.pick(arguments))
    if variable.field in case.op.axis_fields:
        count = case.op.axis_count(len(case._lead.shape))
        number = choices.below(count) - count * choices.one_in(4)
    elif choices.one_in(3):
        number = choices.pick((*_NEUTRAL, -old))
    else:
        number = numbers.in_place_of(choices, case, old)
    return with_argument(choices, case, variable, number)


def swept(choices: Choices, case: Case, step: int) -> Case | None:
    """Takes each argument through `numbers.SWEPT` in turn, and starts again at the end."""
    arguments = [
        variable for variable in variables.integer_arguments(case.op) if variable.field not in case.op.axis_fields
    ]
    if not arguments:
        return None
    turn, which = divmod(step, len(arguments))
    return with_argument(choices, case, arguments[which], numbers.SWEPT[turn % len(numbers.SWEPT)])


def with_argument(choices: Choices, case: Case, variable: Variable, number: int) -> Case | None:
    """Often with others that follow it: its equals, or those that let the output keep its shape."""
    edited, old = assign(case, {variable: number}), value_of(case, variable)
    if variable.place is None or variable.field not in case.op.per_dim_fields or choices.one_in(3):
        return edited
    if old and choices.one_in(2):  # zeros are equal only in that they do nothing
        per_dim = [other for other in variables.integer_arguments(case.op) if other.field in case.op.per_dim_fields]
        return assign(case, {other: number for other in per_dim if value_of(case, other) == old}) or edited
    if edited and edited.outputs == case.outputs:
        return edited
    dim = variable.place - len(getattr(case.op, variable.field))
    return _moved_along(case, argument(variable.field, dim), dim, number - old) or edited


def _moved_along(case: Case, variable: Variable, dim: int, shift: int) -> Case | None:
    """With the input's extent, one other argument of that dim, or both, changed by as much as this one."""
    others = [[other] for other in variables.arguments_along(case.op, dim) if other != variable]
    longer = [extent(dim, position) for position, shape in enumerate(case._shapes) if len(shape) >= -dim]
    for extents, other in product(([], longer), ([], *others)):
        edited = assign(case, {moved: value_of(case, moved) + shift for moved in (variable, *other, *extents)})
        if edited and edited.outputs[0].shape == case.outputs[0].shape:
            return edited
    return None


def several_entries(choices: Choices, space: Space, case: Case) -> Case | None:
    """Of one list: a run of them made alike, two exchanged, a run sorted, or all as in another list."""
    lists = {field: value for field, value in fields_of(case.op).items() if _is_list_of_integers(value)}
    if not lists:
        return None
    field = choices.pick(list(lists))
    values = lists[field]
    count = choices.between(1, len(values))
    run = choices.pick((slice(count), slice(-count, None)))
    changed = list(values)
    match choices.pick(("alike", "exchanged", "sorted", "copied")):
        case "alike":
            changed[run] = [choices.pick((*_NEUTRAL, choices.pick(values)))] * count
        case "exchanged":
            changed = list(swapped(values, choices.below(len(values)), choices.below(len(values))))
        case "sorted":
            changed[run] = sorted(values[run])
        case "copied":
            changed = list(choices.pick(list(lists.values())))
    return assign(case, {argument(field): tuple(changed)})


def uniform_inner_dims(choices: Choices, space: Space, case: Case) -> Case | None:
    """One number for the last few dims, in one list or in all, as callers write a padding, a step or a scale."""
    if not (fields := case.op.per_dim_fields):
        return None
    count, number = choices.pick(_INNER_COUNTS), choices.pick(_USUAL)
    lengths = {field: len(getattr(case.op, field)) for field in choices.pick((fields, [choices.pick(fields)]))}
    return assign(case, {argument(field, at): number for field in lengths for at in range(lengths[field])[-count:]})


def dims_left_alone(choices: Choices, space: Space, case: Case) -> Case | None:
    """One dim, or all up to it, passed through whole: most fast paths are for ops that act on few dims."""
    rank = len(case._lead.shape)
    if not rank or not case.op.per_dim_fields:
        return None
    last = choices.below(rank)
    for dim in range(last + 1) if choices.one_in(2) else [last]:
        case = _left_alone(case, dim - rank) or case
    return case


def _left_alone(case: Case, dim: int) -> Case | None:
    along, length = [argument(field, dim) for field in case.op.per_dim_fields], case._lead.shape[dim]
    for values in product((*_NEUTRAL, length), repeat=len(along)):
        edited = assign(case, dict(zip(along, values, strict=True)))
        if edited and edited.outputs[0].shape[dim:][:1] == (length,):
            return edited
    return None


def output_extent(choices: Choices, space: Space, case: Case) -> Case | None:
    """Aims at an extent of the output, through an argument that it turns out to follow."""
    if not (arguments := variables.integer_arguments(case.op)):
        return None
    old, step = value_of(case, variable := choices.pick(arguments)), choices.pick((1, -1))
    before, after = case.outputs[0].shape, (assign(case, {variable: old + step}) or case).outputs[0].shape
    moved = [(length, other - length) for length, other in zip(before, after, strict=False) if other != length]
    if not moved:
        return None
    length, slope = choices.pick(moved)
    return assign(case, {variable: old + step * (numbers.in_place_of(choices, case, length) - length) // slope})


def _is_list_of_integers(value: object) -> bool:
    return isinstance(value, tuple) and bool(value) and all(type(entry) is int for entry in value)
