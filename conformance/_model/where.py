"""A condition on a case that is written as an expression, and the slips for which one is refused."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import chain
from string import digits
from typing import Any, get_origin

from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.errors import BadInput, unknown
from tensor_conformance._basics.evaluation import Names
from tensor_conformance._basics.expressions import Expression
from tensor_conformance._basics.fields import field_types
from tensor_conformance._model.breach import RULES
from tensor_conformance._model.case import Case
from tensor_conformance._model.names import ATTRIBUTES, OF_A_CASE, OF_A_NODE, CaseNames, described_names
from tensor_conformance.layouts import Layout, Shard
from tensor_conformance.ops import _BUILT_IN, Graph, Op
from tensor_conformance.ops._arithmetic import ARITHMETIC
from tensor_conformance.ops._links import LINK_SEPARATOR, Composite
from tensor_conformance.ops._roles import Index, Role
from tensor_conformance.ops._signatures.op import Stated

_NUMBERED = re.compile(r"in(?P<input>\d+)|out\d*")
_TERM = re.compile(r"(?P<name>\w+)(\.(?P<attribute>\w+)(\[(?P<item>-?\d+)\])?)?")  # as `key.shape[-1]` is
_DTYPE_VALUES: dict[str, Collection[str]] = {
    "dtype": TYPES,
    "dtype_class": dict.fromkeys(element.category for element in TYPES.values()),
}


def require_known(
    expression: Expression,
    op_types: Collection[type[Op]],
    layouts: Iterable[Layout | type[Layout]],
    others: Collection[str] = (),
    options: Mapping[str, Collection[Any]] | None = None,
) -> None:
    """Raises `ValueError` for a part that has no value, or cannot hold, in any case of these ops.

    Such a slip would only leave cases out. `options` has all the values of some names, or of the attribute "layout".
    """
    required = [rule.text for op in op_types if issubclass(op, Stated) for rule in op._signature.required]
    ops = [*_BUILT_IN, *ARITHMETIC, *(op_type.name for op_type in op_types)]
    options = {"op": ops, "broken": [*RULES, *required], **(options or {})}
    problems = chain(
        _unknown_names(expression, op_types, layouts, others),
        _missing_items(expression, op_types),
        _impossible_values(expression, op_types, others, options),
        _unknown_links(expression, options["op"]) if any(issubclass(op, Composite) for op in op_types) else (),
    )
    if problem := next(problems, None):
        raise ValueError(f"in {expression.quoted}, {problem}")


def _unknown_names(
    expression: Expression,
    op_types: Collection[type[Op]],
    layouts: Iterable[Layout | type[Layout]],
    others: Collection[str],
) -> Iterator[str]:
    known = [*OF_A_CASE, *others]
    for op_type in op_types:
        known += [*field_types(op_type), *(role.name for role in op_type._declared_roles())]
    nodes = _node_types(op_types)
    known += ["nodes", *nodes] if nodes else []
    for name in expression.names:
        if name not in known and name.rstrip(digits) not in nodes and not _roles_named(name, op_types):
            described = [other for op_type in op_types for other in described_names(op_type)]
            if name not in described:
                yield unknown("name", name, dict.fromkeys([*known, *described]))
    of_layouts = [field.name for owner in (*layouts, Shard) for field in fields(owner)]
    for attribute in sorted(expression.attributes.difference(ATTRIBUTES, of_layouts)):
        if not nodes or not (_NUMBERED.fullmatch(attribute) or attribute in _names_of_a_node(nodes.values())):
            yield unknown("attribute", attribute, dict.fromkeys([*ATTRIBUTES, *of_layouts]))


def _node_types(op_types: Collection[type[Op]]) -> dict[str, type[Op]]:
    """By name. There are none unless some op is made of others."""
    if not any(issubclass(op_type, Composite) for op_type in op_types):
        return {}
    every = _BUILT_IN | ARITHMETIC | {op_type.name: op_type for op_type in op_types}
    return {name: op_type for name, op_type in every.items() if not issubclass(op_type, Composite)}


def _names_of_a_node(op_types: Collection[type[Op]]) -> Iterator[str]:
    """Those that take long to find come last."""
    yield from (*OF_A_CASE, *OF_A_NODE)
    for op_type in op_types:
        yield from (*field_types(op_type), *(role.name for role in op_type._declared_roles()))
    for op_type in op_types:
        yield from described_names(op_type)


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
    expression: Expression,
    op_types: Collection[type[Op]],
    others: Collection[str],
    options: Mapping[str, Collection[Any]],
) -> Iterator[str]:
    for part, constant in expression.equated:
        if constant is None:
            continue
        node, values = ast.parse(part, mode="eval").body, None
        if part not in others and _is_a_list(node, op_types):
            yield f"`{part}` is a list, and so never {constant!r}"
        elif _roles_named(part, op_types):
            yield f"`{part}` is an operand, and so never {constant!r}"
        elif isinstance(node, ast.Attribute):
            values = {**_DTYPE_VALUES, "layout": options.get("layout")}.get(node.attr)
        elif not (having := [op_type for op_type in op_types if part in field_types(op_type)]):
            values = {**_DTYPE_VALUES, **options}.get(part)
        elif all(part in op_type._options for op_type in having):
            values = [value for op_type in having for value in op_type._options[part]]
        # A number that a list of numbers lacks is more likely from another release of the kernel than a slip.
        if values and constant not in values and any(isinstance(value, str) for value in (constant, *values)):
            yield f"for `{part}`, {unknown('value', constant, map(str, values))}"


def _is_a_list(node: ast.expr, op_types: Collection[type[Op]]) -> bool:
    match node:
        case ast.Attribute(attr=attribute):
            return attribute in ("shape", "strides", "values", "allocated", "blocks")
        case ast.Subscript(items, ast.Slice()):
            return _is_a_list(items, op_types)
        case ast.Call(ast.Name(function)):
            return function in ("diff", "range", "set", "sorted")
        case ast.Name(name):
            types = [kind for op_type in op_types if (kind := _type_of(name, op_type))]
            return bool(types) and all((get_origin(kind) or kind) is tuple for kind in types)
    return isinstance(node, ast.GeneratorExp)


def _type_of(name: str, op_type: type[Op]) -> Any:
    """None if the op has no such name."""
    if own := ({role.name: Role for role in op_type._declared_roles()} | field_types(op_type)).get(name):
        return own
    if name in OF_A_CASE:
        return tuple if name in ("inputs", "outputs") else object
    return described_names(op_type).get(name)


def _unknown_links(expression: Expression, ops: Collection[str]) -> Iterator[str]:
    for part, constant in (*expression.equated, *expression.sought):
        if part in ("links", "first_link", "last_link") and isinstance(constant, str):
            names = constant.strip(LINK_SEPARATOR).split(LINK_SEPARATOR)
            yield from (f"for `{part}`, {unknown('op', name, ops)}" for name in names if name not in ops)


def _roles_named(name: str, op_types: Collection[type[Op]]) -> list[Role]:
    roles = [role for op_type in op_types for role in op_type._declared_roles() if role.name == name]
    numbered = [op_type for op_type in op_types if not op_type._names_its_operands]
    if roles or not (match := _NUMBERED.fullmatch(name)):
        return roles
    if Graph in op_types:  # any of whose inputs may be indices
        return [Role(None), Index(None, below=0)]
    counts = [op_type.input_counts for op_type in numbered]
    return [Role(None) for count in counts if len(count) > 1 or int(match["input"] or 0) < count[0]]


@dataclass(frozen=True)
class ForOps:
    """A `where` for a row that lists its other ops only as the nodes of these. No time goes on cases of those alone."""

    ops: Sequence[str]
    holds: Callable[[Case], object]

    def __call__(self, case: Case) -> bool:
        return case.op.name in self.ops and bool(self.holds(case))


@dataclass(frozen=True)
class Where(Expression):
    """Like any other `where`, it is a function of a case."""

    def __call__(self, case: Case) -> bool:
        """One that says nothing of invalid calls is asked about the valid call that each is made of."""
        return self.holds(CaseNames(case if "broken" in self.names else case._valid))

    def holds(self, names: Names) -> bool:
        try:
            return super().holds(names)
        except ValueError as error:
            raise BadInput(f"a mistake in the condition {error}") from None
