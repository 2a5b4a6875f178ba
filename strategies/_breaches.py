"""The ways to break one rule of a valid case. No op lists them: each is a change that the op then objects to.

A kernel that is right must never fail for being more lenient than we are. So what numpy, torch or ONNX may accept is
left out, and the comments say what that is.
"""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import combinations
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.fields import MAX_RANK, Shape, fields_of, settle, swapped, with_extent
from tensor_conformance._model import breach as rules
from tensor_conformance._model.breach import Breach, can_be_told
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._model.properties import is_dynamic, keeps_destination, moves_nothing
from tensor_conformance.ops import Op
from tensor_conformance.ops._links import Composite
from tensor_conformance.ops._roles import Index
from tensor_conformance.ops._signatures.op import Stated
from tensor_conformance.ops._signatures.variables import Choice
from tensor_conformance.ops._steered import Steered, index_fields
from tensor_conformance.ops._values import MOST_LISTED, Coordinates, Indices, Rule, SkippingIndices
from tensor_conformance.strategies._variables import integer_arguments, value_in

_MOST_ELEMENTS = 1 << 18  # the reference runs on each, and a missing check shows on a small case as well
_MOST_ENTRIES = 8  # that are changed, at each end of a list
_INT32_MAX = (1 << 31) - 1
_NEARBY = 40  # steps of a size, within which one is sought that breaks a `require`


class Way(NamedTuple):
    """`how` and `place` are the same for the like change of another case, which an edit of an invalid case needs."""

    breach: Breach
    how: str
    place: Hashable = None

    @property
    def sort(self) -> tuple[str, str, str]:
        """A kernel most likely has one check for all the ways of a sort."""
        return self.breach.rule, self.breach.culprit, self.how


def ways_to_break(case: Case) -> list[Way]:
    """Those to try. `broken_by` tells which of them make an invalid call."""
    if isinstance(case.op, Composite) or is_dynamic(case) or elements_held(case) > _MOST_ELEMENTS:
        return []
    if case._is_past_32_bits or moves_nothing(case):  # kernels return at once from an empty call
        return []
    of_arguments = _against_require(case.op) if isinstance(case.op, Stated) else _of_arguments(case)
    return [*of_arguments, *_of_shapes(case), *_of_indices(case)]


def broken_by(case: Case, way: Way) -> Case | None:
    """None where the call would be valid, or where someone might take it to be."""
    try:
        invalid = case._with_breach(way.breach)  # in place of any that it has
    except (ValueError, BadInput):
        return None
    sent = invalid._sent
    if elements_held(sent) > 4 * _MOST_ELEMENTS or not can_be_told(case._operands, way.breach):
        return None
    if way.breach.rule in (rules.INDEX_OUT_OF_RANGE, rules.OUTPUT_SHAPE) or isinstance(sent.op, Stated):
        return invalid
    # Not if all that is wrong lies in the outputs or the indices, which have rules of their own.
    if _objects(sent, only_to_arguments=way.breach.rule == rules.ZERO_ARGUMENT) and _has_indices_in_range(sent):
        return None if _numpy_takes(sent) or _is_valid_by_its_shapes(sent) else invalid
    return None


def broken_like(old: Case, edited: Case) -> Case | None:
    """An edit of the valid call behind an invalid case, with the same rule broken in the nearest way."""
    breach = old.broken
    assert breach
    was = next((way for way in ways_to_break(old._valid) if way.breach == breach), Way(breach, ""))

    def distance(way: Way) -> tuple[bool, ...]:
        first, new = edited._roles[0].name, way.breach  # kernels take the first operand's word, and check the others
        is_elsewhere = new.culprit != breach.culprit, (new.culprit == first) != (breach.culprit == first)
        return *is_elsewhere, way.how != was.how, len(new.changes) != len(breach.changes), way.place != was.place

    alike = sorted((way for way in ways_to_break(edited) if way.breach.rule == breach.rule), key=distance)
    return next(filter(None, (broken_by(edited, way) for way in alike)), None)


def _objects(sent: Case, *, only_to_arguments: bool) -> bool:
    """Whether the op does, before it sees the outputs. A zero must be wrong for any input, or it may be a default."""
    try:
        op = replace(sent.op)
        if not only_to_arguments:
            op.output_shapes(sent._shapes)
    except rules.OBJECTIONS:
        return True
    return False


def _has_indices_in_range(sent: Case) -> bool:
    operands = sent._operands
    with suppress(*rules.OBJECTIONS):  # as where the dim that they count along is out of range
        for position in operands.listed:
            axes = _axes_of(operands.rule(position))
            for number, axis in enumerate(axes):
                values = operands.values(position).ravel()[number :: len(axes)]
                if not -axis.limit <= values.min() <= values.max() < axis.limit:
                    return False
    return True


def _axes_of(rule: Rule) -> list[Indices]:
    return rule.axes if isinstance(rule, (Indices, Coordinates)) else []


def _is_valid_by_its_shapes(sent: Case) -> bool:
    """Beside indices, an argument may only repeat what the inputs show, and a kernel then reads it off them."""
    if not _has_indices(sent):
        return False
    valid, shapes = sent._valid, sent._shapes
    fields = {name: value for name, value in fields_of(valid.op).items() if name not in valid.op.axis_fields}
    of_the_output = [name for name, value in fields.items() if value == valid.outputs[0].shape][-1:]
    for name in fields.keys() - of_the_output:
        for old, new in zip(valid._shapes, shapes, strict=True):
            for value in (now for was, now in [(old, new), *zip(old, new, strict=False)] if was == fields[name]):
                with suppress(*rules.OBJECTIONS):
                    return bool(replace(sent.op, **{name: value}).output_shapes(shapes))
    return False


def _numpy_takes(sent: Case) -> bool:
    """Whether the reference gives the outputs all the same, as `reshape` does for any one negative extent."""
    if keeps_destination(sent._valid):
        return False
    with suppress(Exception):
        results = sent.op.reference([np.zeros(shape, np.uint8) for shape in sent._shapes])
        expected = _unchecked_shapes(sent.op, fields_of(sent.op), sent._shapes)
        return [result.shape for result in results] in ([spec.shape for spec in sent.outputs], expected)
    return False


# Arguments.


def _of_arguments(case: Case) -> Iterator[Way]:
    op, fields = case.op, fields_of(case.op)
    # Beyond any reading that counts from the end, or that crops.
    far = 2 * max(max((*spec.shape, len(spec.shape))) for spec in case._tensors) + 1
    for variable in integer_arguments(op):
        field, place, whole = variable.field, variable.place, fields[variable.field]
        if place is not None and _MOST_ENTRIES <= place < len(whole) - _MOST_ENTRIES:
            continue
        for rule, how, number in _other_numbers(case, field, value_in(op, variable), far):
            value = number if place is None else with_extent(whole, place, number)
            yield from _with_outputs(case, rule, field, value, how, None if place is None else place - len(whole))
    lists = {field: value for field, value in fields.items() if isinstance(value, tuple) and field not in op._options}
    for field, value in lists.items():
        if field in op.axis_fields:
            yield from _other_dim_lists(case, field, value)
        # A short list that stands alone may be meant for the first dims or the last. Several must agree.
        elif value and any(len(other) == len(value) for name, other in lists.items() if name != field):
            if len(value) > 1:
                yield from _with_outputs(case, rules.SHORT_LIST, field, value[:-1], "one fewer")
            yield from _with_outputs(case, rules.LONG_LIST, field, (*value, value[-1]), "one more")
        if len(value) > 1 and value == case.outputs[0].shape and min(value[-2:]) > 1:  # the product stays right
            yield from _with_outputs(case, rules.NEGATIVE_ARGUMENT, field, (*value[:-2], -value[-2], -value[-1]), "two")


def _other_numbers(case: Case, field: str, number: int, far: int) -> Iterator[tuple[str, str, int]]:
    op = case.op
    if field in op.axis_fields:
        count = op.axis_count(len(case._lead.shape))
        if case._lead.shape:  # torch takes the dims 0 and -1 of a scalar
            dims = {"just above": count, "just below": -count - 1, "far": _INT32_MAX}
            dims |= {"wraps from above": number % count + count, "wraps from below": number % count - 2 * count}
            yield from ((rules.DIM_OUT_OF_RANGE, how, dim) for how, dim in dims.items())
    elif field in index_fields(op):
        # Clamping gives the valid index back: the first, or the last, which is the one whose next is out of range.
        if number == 0:
            yield rules.INDEX_OUT_OF_RANGE, "far below", -far
        if number == case._lead.shape[getattr(op, op.axis_fields[0])] - 1:
            yield from ((rules.INDEX_OUT_OF_RANGE, how, n) for how, n in [("just above", number + 1), ("above", far)])
    else:
        yield rules.NEGATIVE_ARGUMENT, "negative", -far  # and not -1, which mostly stands for "whatever fits"
        yield rules.ZERO_ARGUMENT, "zero", 0
        if number >= 0 and not (field in op.per_dim_fields and _has_indices(case)):
            yield rules.UNFIT_ARGUMENT, "one more", number + 1
            yield rules.UNFIT_ARGUMENT, "far", far
        if number > 2:
            yield rules.UNFIT_ARGUMENT, "one less", number - 1


def _other_dim_lists(case: Case, field: str, dims: Shape) -> Iterator[Way]:
    """The short and the long one are right for another rank. An empty one often stands for a default."""
    plain = getattr(case.op.normalized(case._shapes), field)
    if len(dims) > 1:
        yield from _with_outputs(case, rules.SHORT_LIST, field, tuple(d for d in plain if d != max(plain)), "one fewer")
    if len(dims) == len(case._lead.shape) > 0:
        yield from _with_outputs(case, rules.LONG_LIST, field, (*plain, len(dims)), "one more")
    for first, second in combinations(range(len(dims)), 2):
        from_the_end = plain[first] - case.op.axis_count(len(case._lead.shape))
        for how, dim in ("alike", plain[first]), ("from the end", from_the_end):
            yield from _with_outputs(case, rules.REPEATED_DIM, field, with_extent(plain, second, dim), how, second)


def _with_outputs(case: Case, rule: str, name: str, value: Any, how: str, place: Hashable = None) -> Iterator[Way]:
    """A change to an argument or to an input's shape, with the outputs that a kernel without the check would expect.

    Otherwise its check of the outputs would hide that this one is missing.
    """
    op, fields, shapes = case.op, fields_of(case.op), case._shapes
    if name in fields:
        old, fields[name] = fields[name], value
    else:
        position = [f"{role.name}.shape" for role in case._roles].index(name)
        old, shapes[position] = shapes[position], value
    valid = [spec.shape for spec in case.outputs]
    expected = _unchecked_shapes(op, fields, shapes) or [value if shape == old else shape for shape in valid]
    if max(map(len, expected)) > MAX_RANK:  # a limit of ours, and no rule of the op
        return
    is_possible = len(expected) == len(valid) and all(min(shape, default=1) > 0 for shape in expected)
    outputs = zip(case._roles[len(case.inputs) :], valid, expected if is_possible else valid, strict=True)
    following = {f"{role.name}.shape": new for role, shape, new in outputs if new != shape}
    if following and (name in fields or not keeps_destination(case)):  # or, to a kernel, they would agree again
        yield Way(Breach(rule, {name: value, **following}), how, place)
    # An argument that only tells the shape of the destination is one that kernels do not have.
    if name in fields and old == valid[0] and keeps_destination(case):
        return
    if not following or name not in fields or list(map(len, expected)) != list(map(len, valid)):
        yield Way(Breach(rule, {name: value}), how, place)


def _unchecked_shapes(op: Op, fields: Mapping[str, Any], shapes: list[Shape]) -> list[Shape]:
    unchecked = object.__new__(type(op))
    settle(unchecked, **fields)
    with suppress(Exception):
        return unchecked.infer_shapes(shapes)
    return []


def _against_require(op: Stated) -> Iterator[Way]:
    """A `Size` or a `Choice` says what to test, and a kernel is free to take more. A `require` is a rule."""
    stated, sizes = op._signature, op._sizes
    for rule in stated.required:
        others = [other for other in stated.rules if other != rule]
        for name in rule.names:
            for how, values in _values_near(op, name, rule.names):
                for changed in (sizes | {name: value} for value in values):
                    if not rule.holds(changed) and all(other.holds(changed) for other in others):
                        shapes = {role: tuple(n for _, n in role.extents(changed)) for role in op._shapes}
                        following = {f"{r.name}.shape": new for r, new in shapes.items() if new != op._shapes[r]}
                        if stated.present(changed) == stated.present(sizes) and all(map(prod, shapes.values())):
                            yield Way(Breach(rule.text, {name: changed[name], **following}), how)
                            break


def _values_near(op: Stated, name: str, beside: Any) -> Iterator[tuple[str, list[Any]]]:
    """That the variable may have, each way, the nearest first. A rule often compares it with a number or another."""
    variable, value = op._signature.variables[name], op._sizes[name]
    if isinstance(variable, Choice):
        yield "another", list(variable.values)
        return
    now = value[-1] if isinstance(value, tuple) and value else value
    if isinstance(now, int):
        marks = [now, *(n for other in beside if type(n := op._sizes[other]) is int), *(1 << n for n in range(13))]
        steps = range(-_NEARBY * variable.multiple_of, _NEARBY * variable.multiple_of + 1)
        near = sorted({mark + step for mark in marks for step in steps if mark + step in variable.values})
        for how, numbers in ("more", [n for n in near if n > now]), ("less", [n for n in near[::-1] if n < now]):
            yield how, [(*value[:-1], n) for n in numbers] if isinstance(value, tuple) else numbers


# Tensors.


def _of_shapes(case: Case) -> Iterator[Way]:
    """No extent changes from 1 or to 1, as the other would then be broadcast."""
    has_indices, count = _has_indices(case), len(case._tensors)
    for position, (role, spec) in enumerate(case._operands.each()):
        if _MOST_ENTRIES <= position < count - _MOST_ENTRIES or (role.is_written and keeps_destination(case)):
            continue
        # Data may be larger than its indices need.
        steps = [1, -1] if not has_indices or not role.is_read else [1] if isinstance(role, Index) else [-1]
        shape, long_dims = spec.shape, [dim for dim in range(-len(spec.shape), 0) if spec.shape[dim] > 1]
        others = [
            (with_extent(shape, dim, shape[dim] + step), "longer" if step > 0 else "shorter", dim)
            for dim in long_dims
            for step in steps
            if shape[dim] + step > 1
        ]
        if not role.is_read:  # with the right number of elements
            pairs = [pair for pair in combinations(long_dims, 2) if shape[pair[0]] != shape[pair[1]]]
            others += [(swapped(shape, *pair), "swapped", pair[0]) for pair in pairs[-1:]]
        if position and shape and role.is_read and not case.op._names_its_operands:
            yield from _with_outputs(case, rules.RANKS_DISAGREE, f"{role.name}.shape", (*shape, 2), "one more dim")
        for other, how, dim in others:
            rule, name = rules.EXTENTS_DISAGREE if role.is_read else rules.OUTPUT_SHAPE, f"{role.name}.shape"
            if role.is_written or case.op._names_its_operands:
                yield Way(Breach(rule, {name: other}), how, dim)
            elif not index_fields(case.op):  # whose indices it would put out of range
                yield from _with_outputs(case, rule, name, other, how, dim)


def _has_indices(case: Case) -> bool:
    return any(isinstance(role, Index) for role in case._roles)


def _of_indices(case: Case) -> Iterator[Way]:
    """Each takes the place of the first or the last index that there is, so that clamping gives the valid call back."""
    operands = case._operands
    for position in operands.listed:
        rule = operands.rule(position)
        axes = _axes_of(rule.live if isinstance(rule, SkippingIndices) else rule)
        if prod(rule.shape) <= MOST_LISTED and not (isinstance(case.op, Steered) and case.op.wraps_indices()):
            for number in range(len(axes)):
                yield from _of_an_axis(case, position, axes, number)


def _of_an_axis(case: Case, position: int, axes: list[Indices], number: int) -> Iterator[Way]:
    rule, name = case._operands.rule(position), case._roles[position].name
    values = rule.from_the_start(case._operands.values(position))
    limit, held = axes[number].limit, case._type_of(case._tensors[position]).integers
    # The last has the low half of a valid index. None is just below 0, where it may count from the end.
    above = {
        "just above": limit,
        "above": 2 * limit + 1,
        "far above": min(held[-1], (1 << 63) - 1),
        "wraps": 1 << 32,
    }
    # A start of a box may count from the end of its dim, which is longer than the starts that there are.
    is_a_start = not axes[number].may_be_negative and not case.op._names_its_operands
    least = -max(limit, *(n for spec in case._tensors for n in spec.shape)) if is_a_start else -limit
    below = {"just below": least - 1, "far below": held[0] + 1}
    if isinstance(rule, SkippingIndices):  # kernels skip whatever lies on that side
        above, below = (above, {}) if rule.skip < 0 else ({}, below)
    for edge, bad in (limit - 1, above), (0, below):
        places = [place for place in np.flatnonzero(values == edge).tolist() if place % len(axes) == number]
        for end, place in {"last": places[-1], "first": places[0]}.items() if places else ():
            for how, value in bad.items():
                if value in held and not least <= value < limit:
                    yield Way(Breach(rules.INDEX_OUT_OF_RANGE, {f"{name}.values[{place}]": value}), how, (end, number))
