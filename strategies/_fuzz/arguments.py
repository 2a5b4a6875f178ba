"""Edits of an op's arguments. They know nothing of any op but its fields."""

from itertools import product

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import fields_of, swapped, with_extent
from tensor_conformance._model.case import Case
from tensor_conformance.strategies import _edits as edits
from tensor_conformance.strategies._fuzz import numbers
from tensor_conformance.strategies._space import Space

_NEUTRAL = (0, 1)  # no offset and no padding; a unit step and a single repeat
_INNER_COUNTS = (1, 2, 2, 3)  # a row, an image or a volume
_USUAL = (1, 1, 2, 2, 3, 4)  # of such an argument


def one_argument(choices: Choices, space: Space, case: Case) -> Case | None:
    arguments = list(edits.integer_arguments(case.op))
    if not arguments:
        return None
    field, position, old = choices.pick(arguments)
    if field in case.op.axis_fields:
        count = case.op.axis_count(len(case._lead.shape))
        number = choices.below(count) - count * choices.one_in(4)
    elif choices.one_in(3):
        number = choices.pick((*_NEUTRAL, -old))
    else:
        number = numbers.in_place_of(choices, case, old)
    return with_argument(choices, case, field, position, number)


def with_argument(choices: Choices, case: Case, field: str, position: int | None, number: int) -> Case | None:
    """Often with others that follow it: its equals, or those that let the output keep its shape."""
    edited = edits.with_integer(case, field, position, number)
    if position is None or field not in case.op.per_dim_fields or choices.one_in(3):
        return edited
    old = getattr(case.op, field)[position]
    if old and choices.one_in(2):  # zeros are equal only in that they do nothing
        lists = {name: getattr(case.op, name) for name in case.op.per_dim_fields}
        changes = {name: tuple(number if value == old else value for value in lists[name]) for name in lists}
        return edits.with_changes(case, changes) or edited
    if edited and edited.outputs == case.outputs:
        return edited
    return _moved_along(case, field, position - len(getattr(case.op, field)), number) or edited


def _moved_along(case: Case, field: str, dim: int, number: int) -> Case | None:
    """With the input's extent, one other argument of that dim, or both, changed by as much as this one."""
    lists = {name: getattr(case.op, name) for name in case.op.per_dim_fields}
    shift, own = number - lists[field][dim], {field: with_extent(lists[field], dim, number)}
    others = [
        {name: with_extent(values, dim, values[dim] + shift)}
        for name, values in lists.items()
        if name != field and len(values) >= -dim and type(values[dim]) is int
    ]
    longer = [with_extent(s, dim, s[dim] + shift) if len(s) >= -dim else s for s in case._shapes]
    for shapes, other in product((None, longer), ({}, *others)):
        edited = edits.with_changes(case, own | other, shapes)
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
    return edits.with_changes(case, {field: tuple(changed)})


def uniform_inner_dims(choices: Choices, space: Space, case: Case) -> Case | None:
    """One number for the last few dims, in one list or in all, as callers write a padding, a step or a scale."""
    if not (fields := case.op.per_dim_fields):
        return None
    count, number = choices.pick(_INNER_COUNTS), choices.pick(_USUAL)
    lists = {field: getattr(case.op, field) for field in choices.pick((fields, [choices.pick(fields)]))}
    return edits.with_changes(case, {f: (*v[:-count], *[number] * min(count, len(v))) for f, v in lists.items()})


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
    fields, extent = case.op.per_dim_fields, case._lead.shape[dim]
    if any(len(getattr(case.op, field)) < -dim for field in fields):
        return None
    for values in product((*_NEUTRAL, extent), repeat=len(fields)):
        changes = {f: with_extent(getattr(case.op, f), dim, value) for f, value in zip(fields, values, strict=True)}
        edited = edits.with_changes(case, changes)
        if edited and edited.outputs[0].shape[dim:][:1] == (extent,):
            return edited
    return None


def output_extent(choices: Choices, space: Space, case: Case) -> Case | None:
    """Aims at an extent of the output, through an argument that it turns out to follow."""
    arguments, before = list(edits.integer_arguments(case.op)), case.outputs[0].shape
    if not arguments:
        return None
    field, position, old = choices.pick(arguments)
    step = choices.pick((1, -1))
    probe = edits.with_integer(case, field, position, old + step)
    after = probe.outputs[0].shape if probe else before
    moved = [(extent, other - extent) for extent, other in zip(before, after, strict=False) if other != extent]
    if not moved:
        return None
    extent, slope = choices.pick(moved)
    wanted = numbers.in_place_of(choices, case, extent)
    return edits.with_integer(case, field, position, old + step * (wanted - extent) // slope)


def _is_list_of_integers(value: object) -> bool:
    return isinstance(value, tuple) and bool(value) and all(type(entry) is int for entry in value)
