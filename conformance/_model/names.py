"""The names that an expression about a case may use, and a `where` that is such an expression."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import Any

from tensor_conformance._basics.errors import BadInput, unknown
from tensor_conformance._basics.expressions import Expression, Names, Undefined
from tensor_conformance._basics.fields import field_types, fields_of
from tensor_conformance._model.addressing import strides_of
from tensor_conformance._model.case import Case
from tensor_conformance._model.tensor_spec import TensorSpec
from tensor_conformance.layouts import Strided
from tensor_conformance.layouts._views import dense_strides
from tensor_conformance.ops import Op

_NUMBERED = re.compile(r"in\d+|out\d*")
_OF_A_CASE: dict[str, Callable[[Case], Any]] = {
    "op": lambda case: case.op.name,
    "dtype": lambda case: case._type.name,
    "itemsize": lambda case: case.dtype.itemsize,
    "rank": lambda case: len(case._lead.shape),
}
_OF_A_TENSOR: dict[str, Callable[[TensorSpec], Any]] = {
    "shape": lambda spec: spec.shape,
    "rank": lambda spec: len(spec.shape),
    "size": lambda spec: prod(spec.shape),
    "layout": lambda spec: spec.layout.kind,
    "strides": lambda spec: strides_of(spec.shape, spec.layout),
    "offset": lambda spec: spec.layout.offset if isinstance(spec.layout, Strided) else 0,
    "contiguous": lambda spec: _is_contiguous(spec),
}
ATTRIBUTES = (*_OF_A_TENSOR, "dtype", "itemsize", "values")


def names_in(case: Case) -> dict[str, Any]:
    """An op's own names hide the suite's."""
    names = {name: value(case) for name, value in _OF_A_CASE.items()}
    names |= dict.fromkeys(role.name for role in case.op._declared_roles() if role.optional)
    names |= {role.name: _Tensor(case, position) for position, role in enumerate(case._roles)}
    if "out" in names and not case.op._names_its_operands:
        names["out0"] = names["out"]
    return names | dict(case.knobs) | fields_of(case.op)


class _Tensor(Mapping[str, Any]):
    def __init__(self, case: Case, position: int) -> None:
        self._case, self._position = case, position

    def __getitem__(self, attribute: str) -> Any:
        case, spec = self._case, self._case._tensors[self._position]
        match attribute:
            case "dtype":
                return case._type_of(spec).name
            case "itemsize":
                return case._type_of(spec).dtype.itemsize
            case "values" if not case._roles[self._position].is_listed:
                raise Undefined("only indices and the like have values in a case")
            case "values":
                return tuple(case._operands.values(self._position).ravel().tolist())
        return _OF_A_TENSOR[attribute](spec)

    def __iter__(self) -> Iterator[str]:
        return iter(ATTRIBUTES)

    def __len__(self) -> int:
        return len(ATTRIBUTES)

    def __eq__(self, other: object) -> bool:
        """Whether they are one tensor."""
        return isinstance(other, _Tensor) and self._original == other._original

    @property
    def _original(self) -> int:
        same_as = self._case._tensors[self._position].same_as
        return self._position if same_as is None else same_as


def _is_contiguous(spec: TensorSpec) -> bool:
    strides = strides_of(spec.shape, spec.layout)
    steps = zip(spec.shape, strides or (), dense_strides(spec.shape), strict=False)
    return strides is not None and (0 in spec.shape or all(n == 1 or own == dense for n, own, dense in steps))


def require_known(
    expression: Expression,
    op_types: Collection[type[Op]],
    others: Collection[str] = (),
    attributes: Collection[str] = (),
) -> None:
    """Raises `ValueError` for a name that none of these ops has."""
    known = [*_OF_A_CASE, *others]
    for op_type in op_types:
        known += [*field_types(op_type), *(role.name for role in op_type._declared_roles())]
    are_numbered = not all(op_type._names_its_operands for op_type in op_types)
    for name in expression.names:
        if name not in known and not (are_numbered and _NUMBERED.fullmatch(name)):
            raise ValueError(f"in {expression.quoted}, {unknown('name', name, dict.fromkeys(known))}")
    for attribute in sorted(expression.attributes.difference(ATTRIBUTES, attributes)):
        raise ValueError(f"in {expression.quoted}, {unknown('attribute', attribute, ATTRIBUTES)}")


@dataclass(frozen=True)
class Where(Expression):
    """Like any other `where`, it is a function of a case."""

    def __call__(self, case: Case) -> bool:
        return self.is_met_by(names_in(case))

    def is_met_by(self, names: Names) -> bool:
        try:
            return self.holds(names)
        except ValueError as error:
            raise BadInput(f"a mistake in the condition {error}") from None
