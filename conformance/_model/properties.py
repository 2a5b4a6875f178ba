"""What rows, checks and reports ask of a case."""

from collections.abc import Sequence
from typing import Any, TypeVar

from tensor_conformance._basics.dtypes import BY_DTYPE, ElementType
from tensor_conformance._model.case import Case
from tensor_conformance.ops import Overlapping
from tensor_conformance.ops._base import may_convert
from tensor_conformance.ops._links import dtypes_along, has_destination, links_of, takes_whole_numbers
from tensor_conformance.ops._roles import Role

T = TypeVar("T")


def has_empty_tensor(case: Case) -> bool:
    return any(0 in spec.shape for spec in case._tensors)


def has_one_layout(case: Case) -> bool:
    """Whether all tensors of data have one layout, or all are views."""
    first = case._lead.layout
    return all(spec.layout == first or (first.has_gaps and spec.layout.has_gaps) for spec in case._data_tensors)


def is_dynamic(case: Case) -> bool:
    return bool([spec for spec in case._tensors if spec.allocated != spec.shape])


def has_constants(case: Case) -> bool:
    return bool([spec for spec in case.inputs if spec.constant])


def has_raw_arguments(case: Case) -> bool:
    operands = case._operands
    if not operands.listed:
        return case.op.is_raw(case._shapes)
    signed = (at for at in operands.listed if min(case._tensors[at].values or [0]) < 0)
    return case.op.is_raw(case._shapes) or any(
        (operands.rule(at).from_the_start(operands.values(at)) != operands.values(at)).any() for at in signed
    )


def aliasing_in(case: Case) -> str:
    """As `Supports` names it, or "none"."""
    if case.outputs[0].same_as is None:
        return "inputs" if [spec for spec in case.inputs if spec.same_as is not None] else "none"
    if not isinstance(case.op, Overlapping):  # the whole output is the whole input
        return "in_place"
    ((source, destination, extent),) = case.op.boxes(case._shapes)
    boxes_meet = all(abs(a - b) < n for a, b, n in zip(source, destination, extent, strict=True))
    return "overlap" if boxes_meet else "in_place"


def converted_types(case: Case) -> tuple[ElementType, ...]:
    """The types that an element is converted to, in turn. None count where the data is exact in them all."""
    if not may_convert(type(case.op)) or takes_whole_numbers(case.op):
        return ()
    results = zip(links_of(case.op), dtypes_along(case.op, case.dtype)[1:], strict=True)
    return tuple(BY_DTYPE[dtype] for link, dtype in results if may_convert(type(link)))


def keeps_destination(case: Case) -> bool:
    """Whether the output arrives holding data, of which the op writes only some."""
    return has_destination(case.op)


def writes_something(case: Case) -> bool:
    """Whether any output element is written. An invalid call tells nothing of how a kernel writes."""
    return not case.broken and any(case._written_counts)


def moves_nothing(case: Case) -> bool:
    """True as well where just one piece, or the copied box, is empty."""
    return has_empty_tensor(case) or not writes_something(case)


def as_declared(case: Case, inputs: Sequence[T], outputs: Sequence[T]) -> tuple[list[T], list[T]]:
    """One thing for each tensor, as a backend gets them: with None for each optional operand that is absent."""
    if not case.op._names_its_operands or len(declared := case.op._declared_roles()) == len(case._roles):
        return list(inputs), list(outputs)
    given: dict[Role, Any] = dict.fromkeys(declared) | dict(zip(case._roles, [*inputs, *outputs], strict=True))
    return [given[r] for r in declared if not r.is_written], [given[r] for r in declared if r.is_written]
