"""What shrinking aims at: the order of cases from plain to involved, and of numbers from small to large."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations, starmap
from math import prod
from typing import Any

from tensor_conformance import layouts
from tensor_conformance._basics.dtypes import PLAINEST_DTYPES
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.fields import Shape, fields_of
from tensor_conformance._model.case import Case, Steps
from tensor_conformance._model.footprint import elements_held, is_dense
from tensor_conformance._model.properties import (
    aliasing_in,
    has_raw_arguments,
    is_dynamic,
    moves_nothing,
)
from tensor_conformance._model.supports import Supports
from tensor_conformance.ops import Op
from tensor_conformance.ops._from_arguments import strategy_for
from tensor_conformance.ops._links import calls_in, shapes_between
from tensor_conformance.ops._roles import INDEX_DTYPES
from tensor_conformance.ops._steered import plainer
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._edits import assign, or_none
from tensor_conformance.strategies._variables import (
    Changes,
    Kind,
    Variable,
    declared_options,
    of,
    options,
    value_in,
    value_of,
)

Edit = Callable[[Case], Case | None]

PLAINEST_INDEX_DTYPES = list(dict.fromkeys(["int32", *INDEX_DTYPES]))
_PAST_8_BITS = 257
_MOST_SPARE = 1 << 20  # elements that a dynamic case may grow to
_DENSE_GROWTH = 1.1
_MODEST = 1 << 22  # elements; a case of so many takes a fraction of a second


def setting(changes: Changes, fit: bool | None = None) -> Edit:
    return partial(assign, changes=changes, fit=fit)


def capping(most: int) -> Edit:
    return lambda case: assign(case, variables.capped(case, most), fit=True)


def lower(number: int, periods: Sequence[int]) -> list[int]:
    """Smaller numbers: the smallest, the first two with the same phase, and ever nearer ones."""
    n = abs(number)
    same_phase = sorted(n % period + count * period for period in periods for count in (0, 1))
    halfway, *nearer = [n - (n >> shift) for shift in range(1, n.bit_length())] or [0]
    one_period_less = [n - period for period in reversed(periods)]
    candidates = [0, 1, 2, 3, *same_phase, _PAST_8_BITS, halfway, *one_period_less, *nearer, n - 2, n - 1]
    return [m if number > 0 else -m for m in dict.fromkeys(candidates) if 0 <= m < n]


def plainest_options(case: Case, rows: Sequence[Supports]) -> dict[Variable, list[Any]]:
    """The variables that have one of a few values, but for the case's dtype. Each has its values, plainest first."""
    found = {variable: list(values) for variable, values in declared_options(case).items()}
    found |= {of(at, Kind.DTYPE): PLAINEST_INDEX_DTYPES for at, role in enumerate(case._roles) if role.is_indexing}
    return found | {variable: values for variable, values in options(case, rows).items() if variable.kind is Kind.KNOB}


def size(steps: Steps, rows: Sequence[Supports] = ()) -> tuple[Any, ...]:
    """Only the `rows` tell which value of a knob is the plainer."""
    sizes = [_size(case, rows) for case in steps]
    return len(steps), *(sum(column) for column in zip(*sizes, strict=True)), [case._shapes for case in steps]


def _size(case: Case, rows: Sequence[Supports]) -> tuple[int, ...]:
    tensors, calls, between = case._tensors, calls_in(case.op, case._shapes), shapes_between(case.op, case._shapes)
    arguments = starmap(_arguments_size, calls)
    return (
        bool(case.broken),
        len(calls),
        max(sum(len(shapes) for _, shapes in calls) - len(case.inputs), 0),  # operands that are no input of their own
        sum(prod(spec.shape) for spec in tensors) + sum(map(prod, between)),
        sum(len(spec.shape) + 1 for spec in tensors) + sum(map(len, between)),
        sum(sum(spec.allocated) for spec in tensors),
        len({spec.layout.kind for spec in tensors}),
        sum(_layout_size(spec.layout) for spec in tensors),
        aliasing_in(case) != "none",
        len(variables.marks(case)),
        has_raw_arguments(case),
        *map(sum, zip(*arguments, strict=True)),
        *_values_size(case),
        sum(values.index(value_of(case, variable)) for variable, values in plainest_options(case, rows).items()),
        PLAINEST_DTYPES.index(case._type.name),
        case.broken.magnitude if case.broken else 0,
    )


def _arguments_size(op: Op, shapes: Sequence[Shape]) -> tuple[int, ...]:
    arguments = [abs(value_in(op, variable)) for variable in variables.integer_arguments(op)]
    normal = fields_of(op.normalized(shapes))
    dim_lists = [normal[field] for field in op.axis_fields if isinstance(normal[field], tuple)]
    flags = [value for field, value in normal.items() if field not in op._options]
    return (
        op.is_raw(shapes),
        len(plainer(op, shapes)),
        sum(arguments) + len(arguments) + bool(normal),
        sum(a > b for dims in dim_lists for a, b in combinations(dims, 2)) + sum(v is True for v in flags),
        sum(1 + (getattr(op, field) != 1) for field in op.value_fields if getattr(op, field) is not None),
    )


def _values_size(case: Case) -> tuple[int, ...]:
    """Listed values are plainer than those that a reader would have to look up."""
    listed = [case._tensors[position].values for position in case._operands.listed]
    values = [value for values in listed for value in values or ()]
    return listed.count(None), sum(value < 0 for value in values), sum(map(abs, values))


def _layout_size(layout: layouts.Layout) -> int:
    """By its kind, with someone's own after the built-in ones, and then within its kind."""
    kinds = list(layouts._BUILT_IN)
    return ((kinds.index(layout.kind) if layout.kind in kinds else len(kinds)) << 32) + layout.complexity()


def is_affordable(case: Case, edited: Case) -> bool:
    """Just short of 32 bits, a case takes gigabytes that the same case past them does not."""
    if is_dense(edited):  # only the time that the case itself takes is known to be bearable
        return is_dense(case) and elements_held(edited) <= _DENSE_GROWTH * elements_held(case)
    if not case._is_past_32_bits:
        return True
    return elements_held(edited) <= (_MODEST if is_dense(case) else max(elements_held(case), _MODEST))


def applied(edit: Edit, case: Case) -> Case | None:
    edited = or_none(case, partial(edit, case))
    if edited is None or (moves_nothing(edited) and not moves_nothing(case)):
        return None  # an empty case is no easier to read, and tends to be another bug
    if not is_affordable(case, edited):
        return None
    if is_dynamic(edited) and elements_held(edited) > max(elements_held(case), _MOST_SPARE):
        return None  # a tensor keeps its allocation along each dim while dims come and go, which can multiply it
    try:
        has_arguments = case.op.takes_any_arguments or not strategy_for(type(case.op), edited._lead.shape).is_empty
    except BadInput:
        return None
    return edited if has_arguments else None
