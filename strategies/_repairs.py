"""Edits that bring a case within the limits that real kernels state in `where`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from tensor_conformance._basics.fields import MAX_RANK, Shape, field_types, swapped
from tensor_conformance._basics.literals import Literal
from tensor_conformance._basics.sizes import rounded_up
from tensor_conformance._model.case import Case
from tensor_conformance.layouts import Strided
from tensor_conformance.ops import Op
from tensor_conformance.ops._base import dims_named_by, with_values
from tensor_conformance.ops._links import links_of, with_links
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._edits import assign, normalised, with_dims, with_inputs, with_op
from tensor_conformance.strategies._variables import Kind, Variable, argument, extent, of, value_of

Repair = Callable[[Case], Case | None]

_FACTORS = (4, 8, 16, 32, 64)  # of an extent: vectors, warps and quantisation blocks
_ALIGNED = 16  # elements, which are whole vectors in any dtype
_LONGEST = (64, 16, 4)
_RARE_EXTENTS = range(5, (1 << 17) + 1)  # shorter ones come up all the time, and longer ones are limits
_NAMED_DIMS = (-4, -3, -2, -1)
_PARTS = (slice(-1, None), slice(-2), slice(None))  # of the dims: the last, all but an image's two, and all


class Group(NamedTuple):
    """Repairs of which a case takes at most one. The mildest come first, and the likelier ones are listed twice."""

    repairs: list[Repair]
    is_common: bool = True  # the others also spoil more cases, and are tried less often


def repairs_for(op_type: type[Op], has_views: bool) -> list[Group]:
    """In the order in which they are made."""
    groups = [Group([normalised])]
    if len(op_type.input_counts) > 1:
        groups.append(Group([partial(_with_inputs, count=count) for count in (2, 2, 2, 1, 3)]))
    if op_type.axis_fields:
        groups.append(Group([partial(_along, dim=dim) for dim in (0, 0, -1, -1, 1, -2)]))
    caps: list[Repair] = [partial(_capped, most=most) for most in _LONGEST]
    multiples: list[Repair] = [partial(_in_multiples, factor=f, dims=dims) for dims in (1, 1, 2) for f in _FACTORS]
    groups += Group([_setting(extent(0), 1)], False), Group(caps, False), Group(multiples, False)
    for field in op_type.per_dim_fields:
        groups.append(Group([partial(_filled, field=field, value=v, part=part) for part in _PARTS for v in (0, 1)]))
    groups.append(Group([_with_zero_values]))
    if has_views:
        for is_written in False, True:
            relaid = partial(_relaid, is_written=is_written)
            makers = Strided._with_unit_stride, _in_aligned_rows, Strided._dense
            groups.append(Group([partial(relaid, make=make) for make in makers]))
            groups.append(Group([partial(relaid, make=Strided._at_the_start)]))
    return groups


def repairs_from(literals: Sequence[Literal], op_type: type[Op]) -> list[Group]:
    """Those that put a number which the `where` itself mentions into an extent or an argument, or a tuple of them."""
    numbers = [literal for literal in literals if isinstance(literal, int)]
    tuples = [literal for literal in literals if isinstance(literal, tuple) and len(literal) <= MAX_RANK]
    lengths = [length for n in numbers if n in _RARE_EXTENTS for length in (n, n, n + 1)]  # the last is for `> n`
    groups = [Group([partial(_with_shape, shape=shape) for shape in tuples if min(shape) > 0], False)]
    groups += [Group([_setting(extent(dim), length) for length in lengths], dim == -1) for dim in _NAMED_DIMS]
    for field, kind in field_types(op_type).items():
        values: Sequence[Literal] = tuples if kind == tuple[int, ...] else numbers if kind is int else ()
        groups.append(Group([_setting(argument(field), value) for value in values], False))
    return [group for group in groups if group.repairs]


def other_extents(literals: Sequence[Literal], shape: Shape) -> list[Repair]:
    """Where an extent is one of the numbers that the `where` mentions, each of the others in its place."""
    numbers = [n for n in literals if isinstance(n, int) and n in _RARE_EXTENTS]
    return [_setting(extent(dim), n) for dim in range(-len(shape), 0) if shape[dim] in numbers for n in numbers]


def _setting(variable: Variable, value: Any) -> Repair:
    return partial(assign, changes={variable: value}, fit=True)


def _capped(case: Case, most: int) -> Case | None:
    return assign(case, variables.capped(case, most), fit=True)


def _with_shape(case: Case, shape: Shape) -> Case | None:
    is_of_its_rank = len(shape) == len(case._lead.shape)
    return assign(case, {extent(dim): length for dim, length in enumerate(shape)}) if is_of_its_rank else None


def _with_inputs(case: Case, count: int) -> Case | None:
    return with_inputs(case, [position % len(case.inputs) for position in range(count)])


def _along(case: Case, dim: int) -> Case | None:
    """The dim that the op acts on changes places with this one."""
    rank, named = len(case._lead.shape), dims_named_by(case.op)
    if not named or not -rank <= dim < rank or not -rank <= named[0] < rank:
        return None
    moved = with_dims(case, swapped(range(rank), named[0], dim))
    return moved and with_op(moved, moved.op.normalized(moved._shapes))


def _in_multiples(case: Case, factor: int, dims: int) -> Case | None:
    """Along so many of the last dims."""
    lasts = [extent(dim, at) for at, shape in enumerate(case._shapes) for dim in range(len(shape))[-dims:]]
    return assign(case, {last: rounded_up(value_of(case, last), factor) for last in lasts}, fit=True)


def _filled(case: Case, field: str, value: int, part: slice) -> Case | None:
    """One value in a part of a field, as with unit steps, or with no padding of the batch."""
    return assign(case, {argument(field, place): value for place in range(len(getattr(case.op, field)))[part]})


def _with_zero_values(case: Case) -> Case | None:
    op = with_links(case.op, [with_values(link, lambda _: 0) for link in links_of(case.op)])
    return case if op is case.op else with_op(case, op)


def _in_aligned_rows(view: Strided, shape: Shape) -> Strided:
    """It keeps its gaps, so that a kernel which asks for whole vectors still gets strides to honour."""
    return view._with_unit_stride(shape)._aligned(shape, _ALIGNED)


def _relaid(case: Case, make: Callable[[Strided, Shape], Strided], is_written: bool) -> Case | None:
    changes = {}
    for position, (role, spec) in enumerate(case._operands.each()):
        if role.is_written == is_written and isinstance(spec.layout, Strided):
            changes[of(position, Kind.LAYOUT)] = make(spec.layout, spec.shape)
    return assign(case, changes)
