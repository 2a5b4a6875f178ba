"""The names that an expression about a case may use, and a `where` that is such an expression."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain
from math import prod
from typing import Any

from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.errors import BadInput, unknown
from tensor_conformance._basics.expressions import Expression, Names, Undefined
from tensor_conformance._basics.fields import field_types, fields_of
from tensor_conformance._model.addressing import strides_of
from tensor_conformance._model.case import Case
from tensor_conformance._model.tensor_spec import TensorSpec
from tensor_conformance.layouts import Strided
from tensor_conformance.layouts._views import dense_strides
from tensor_conformance.ops import _BUILT_IN, Op
from tensor_conformance.ops._roles import Role

_NUMBERED = re.compile(r"in(?P<input>\d+)|out\d*")
_TERM = re.compile(r"(?P<name>\w+)(\.(?P<attribute>\w+)(\[(?P<item>-?\d+)\])?)?")  # as `key.shape[-1]` is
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
    options: Mapping[str, Collection[Any]] | None = None,
) -> None:
    """Raises `ValueError` for a part that has no value, or cannot hold, in any case of these ops.

    Such a slip would only leave cases out. `options` has all the values of some names, or of the attribute "layout".
    """
    problems = chain(
        _unknown_names(expression, op_types, others, attributes),
        _missing_items(expression, op_types),
        _impossible_values(expression, op_types, options or {}),
    )
    if problem := next(problems, None):
        raise ValueError(f"in {expression.quoted}, {problem}")


def _unknown_names(
    expression: Expression, op_types: Collection[type[Op]], others: Collection[str], attributes: Collection[str]
) -> Iterator[str]:
    known = [*_OF_A_CASE, *others]
    for op_type in op_types:
        known += [*field_types(op_type), *(role.name for role in op_type._declared_roles())]
    for name in expression.names:
        if name not in known and not _roles_named(name, op_types):
            yield unknown("name", name, dict.fromkeys(known))
    for attribute in sorted(expression.attributes.difference(ATTRIBUTES, attributes)):
        yield unknown("attribute", attribute, ATTRIBUTES)


def _missing_items(expression: Expression, op_types: Collection[type[Op]]) -> Iterator[str]:
    for term in filter(None, map(_TERM.match, sorted(expression.terms))):
        if not (roles := _roles_named(term["name"], op_types)):
            continue
        if term["attribute"] == "values" and not any(role.is_listed for role in roles):
            yield f"{term['name']} has no `values`: only indices and the like have them in a case"
        if term["attribute"] in ("shape", "strides") and term["item"]:
            rank = max(role.ranks[-1] for role in roles)
            if not -rank <= int(term["item"]) < rank:
                yield f"there is no `{term[0]}`: the rank of {term['name']} is at most {rank}"


def _impossible_values(
    expression: Expression, op_types: Collection[type[Op]], options: Mapping[str, Collection[Any]]
) -> Iterator[str]:
    of_the_suite = {"dtype": TYPES, "op": [*_BUILT_IN, *(op_type.name for op_type in op_types)]}
    for part, constant in expression.equated:
        if constant is None or not (term := _TERM.fullmatch(part)) or term["item"]:
            continue
        name, attribute = term["name"], term["attribute"]
        if _roles_named(name, op_types) and attribute in (None, "shape", "strides", "values"):
            yield f"`{part}` is {'a list' if attribute else 'an operand'}, and so never {constant!r}"
        values: Collection[Any] | None = {"dtype": TYPES, "layout": options.get("layout")}.get(attribute)
        if attribute is None:
            having = [op_type for op_type in op_types if name in field_types(op_type)]
            values = None if having else {**of_the_suite, **options}.get(name)
            if having and all(name in op_type._options for op_type in having):
                values = [value for op_type in having for value in op_type._options[name]]
        # A number that a list of numbers lacks is more likely from another release of the kernel than a slip.
        if values and constant not in values and any(isinstance(value, str) for value in (constant, *values)):
            yield f"for `{part}`, {unknown('value', constant, map(str, values))}"


def _roles_named(name: str, op_types: Collection[type[Op]]) -> list[Role]:
    roles = [role for op_type in op_types for role in op_type._declared_roles() if role.name == name]
    numbered = [op_type for op_type in op_types if not op_type._names_its_operands]
    if roles or not (match := _NUMBERED.fullmatch(name)):
        return roles
    counts = [op_type.input_counts for op_type in numbered]
    return [Role(None) for count in counts if len(count) > 1 or int(match["input"] or 0) < count[0]]


@dataclass(frozen=True)
class Where(Expression):
    """Like any other `where`, it is a function of a case."""

    def __call__(self, case: Case) -> bool:
        return self.holds(names_in(case))

    def holds(self, names: Names) -> bool:
        try:
            return super().holds(names)
        except ValueError as error:
            raise BadInput(f"a mistake in the condition {error}") from None
