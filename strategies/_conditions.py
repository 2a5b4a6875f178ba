"""Brings a case within a `where` that is written as a condition, by setting the variables that it speaks of."""

from collections.abc import Iterable, Iterator
from itertools import chain, combinations, islice
from typing import Any

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.expressions import Expression
from tensor_conformance._basics.fields import MAX_RANK
from tensor_conformance._basics.mending import mended, numbers_for
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._model.names import OF_A_VIEW, CaseNames
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.where import Where
from tensor_conformance.layouts import Buffer, Strided
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._edits import assign, with_dims
from tensor_conformance.strategies._variables import Kind, Variable, spellings, value_of

_ROOM, _GROWTH = 1 << 19, 4  # elements, or times the case: a kernel for one shape of a model takes nothing smaller
_MODEST = 1 << 15  # elements; a case that has grown past it gives up length in the dims that the condition leaves free
_VALUES_A_VARIABLE, _EDITS_A_STEP = 8, 24
# The kinds of variable that an attribute of an operand depends on, or a name of the suite's.
_BEHIND = {
    **dict.fromkeys(("shape", "size", "pieces", "merged_shape"), (Kind.EXTENT, Kind.ARGUMENT)),
    **dict.fromkeys(("touched", "perm", "merged_perm", "plain_copy"), (Kind.ARGUMENT,)),
    **dict.fromkeys(("dtype", "dtype_class", "itemsize"), (Kind.DTYPE,)),
    **dict.fromkeys(("layout", "packing", "packed_dim", "blocks"), (Kind.LAYOUT,)),
    **dict.fromkeys(OF_A_VIEW, (Kind.LAYOUT,)),
    "alignment": (Kind.OFFSET, Kind.STRIDE, Kind.LAYOUT, Kind.EXTENT),
    "strides": (Kind.STRIDE, Kind.LAYOUT, Kind.EXTENT, Kind.ARGUMENT),
    "offset": (Kind.OFFSET, Kind.LAYOUT),
}


def meeting(where: Where, row: Supports, case: Case, choices: Choices) -> Case | None:
    """A case like this one that meets the condition, within the keywords of the row."""
    room = max(_ROOM, _GROWTH * elements_held(case))

    def edits(case: Case, clause: Expression) -> Iterator[Case]:
        tries = chain(islice(_edits(row, case, clause, choices), _EDITS_A_STEP), _on_other_dims(case, clause, choices))
        for edited in tries:
            if edited and elements_held(edited) <= room and row._keywords_admit(edited := row._aligned(edited)):
                yield edited

    met = mended(case, where.clauses, CaseNames, edits, choices)
    return met and _shortened(where, row, met, max(_MODEST, elements_held(case)))


def _edits(row: Supports, case: Case, clause: Expression, choices: Choices) -> Iterator[Case | None]:
    options = variables.options(case, [row])
    layouts = [variables.of(position, Kind.LAYOUT) for position in range(len(case._tensors))]
    numbers = [*reversed(variables.extents(case)), *variables.integer_arguments(case.op), *variables.strides(case)]
    kinds = {kind for word in (*clause.attributes, *clause.names) for kind in _BEHIND.get(word, ())}

    def distance(variable: Variable) -> int:
        """From the clause: it is named there, its field or its operand is, or it is of a kind that matters."""
        names = spellings(case, variable)
        if not clause.terms.isdisjoint(names):
            return 0
        owner = names[0].partition(".")[0].partition("[")[0]
        if owner in clause.names and (variable.kind in kinds or variable.kind is Kind.ARGUMENT):
            return 1
        is_of_another_tensor = variable.kind in (Kind.STRIDE, Kind.OFFSET, Kind.LAYOUT)
        return 2 if variable.kind in kinds and not is_of_another_tensor else 3

    def values_for(variable: Variable) -> Iterable[Any]:
        if variable in options:
            return choices.some(options[variable], len(options[variable]))
        if variable.kind is Kind.LAYOUT:
            return _layouts_for(row, case, variable.operand or 0, choices)
        numbers = numbers_for(clause, CaseNames(case), value_of(case, variable), choices)
        return filter(None, numbers) if variable.kind is Kind.EXTENT else numbers  # an empty case tests little

    before = clause.reading(CaseNames(case))
    distances = {variable: distance(variable) for variable in (*options, *numbers, *layouts)}
    for variable in sorted(distances, key=distances.__getitem__):
        if distances[variable] > 2:
            return
        for value in islice(values_for(variable), _VALUES_A_VARIABLE):
            edited = _assigned(case, variable, value)
            if edited and variable in numbers and clause.reading(CaseNames(edited)) == before:
                break  # this number has no bearing on the clause
            yield edited


def _assigned(case: Case, variable: Variable, value: Any) -> Case | None:
    """An argument that counts along a dim takes the dim's end with it as it grows, as the stop of a slice must."""
    changes = {variable: value}
    if variable.field in case.op.per_dim_fields and variable.place is not None:
        dim = variable.place + len(case._lead.shape) - len(getattr(case.op, variable.field))
        if dim >= 0 and value_of(case, variable) <= case._lead.shape[dim] < value:
            changes[variables.extent(dim)] = value
    return assign(case, changes, fit=True)


def _on_other_dims(case: Case, clause: Expression, choices: Choices) -> Iterator[Case | None]:
    """At another rank, if the clause speaks of one; otherwise with two dims swapped."""
    dims = list(range(len(case._lead.shape)))
    if "rank" in (*clause.names, *clause.attributes):
        ranks = (rank for rank in numbers_for(clause, CaseNames(case), len(dims), choices) if 0 <= rank <= MAX_RANK)
        for rank in islice(ranks, _VALUES_A_VARIABLE if dims else 0):
            added = dict.fromkeys(range(rank - len(dims)), 2)
            yield with_dims(case, [0] * len(added) + dims[max(len(dims) - rank, 0) :], added)
    else:
        for a, b in combinations(dims, 2):
            yield with_dims(case, [{a: b, b: a}.get(dim, dim) for dim in dims])


def _layouts_for(row: Supports, case: Case, position: int, choices: Choices) -> Iterator[Any]:
    """As another operand has it, with fewer gaps, and then any."""
    role, spec = case._roles[position], case._tensors[position]
    yield from (other.layout for other in case._tensors if other.shape == spec.shape and other.layout != spec.layout)
    if isinstance(spec.layout, Strided):
        yield from (spec.layout._with_unit_stride(spec.shape), spec.layout._dense(spec.shape), Buffer())
    for family in row._for(role)._families:
        if len(spec.shape) in family.ranks:
            yield family.draw(choices, spec.shape, written=True)


def _shortened(where: Where, row: Supports, case: Case, room: int) -> Case:
    for variable in variables.extents(case) or variables.integer_arguments(case.op):
        if elements_held(case) <= room:
            break
        old = value_of(case, variable)
        shorter = assign(case, {variable: max(old * room // elements_held(case), 2)}, fit=True) if old > 2 else None
        case = shorter if shorter and row._keywords_admit(shorter) and where(shorter) else case
    return case
