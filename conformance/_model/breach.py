"""What makes a call invalid: one rule of its op, broken by one change to a valid call.

An invalid case is the valid one with its `Breach`. So it is drawn, edited and stored as any other is, and only the
backend meets the arguments and tensors that do not fit.
"""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tensor_conformance._basics.dtypes import ElementType
from tensor_conformance._basics.errors import unknown
from tensor_conformance._basics.fields import Shape, fields_of, is_plain, per_dim, refuse, settle, with_extent
from tensor_conformance._model.operands import Operands, holding, pitched
from tensor_conformance._model.tensor_spec import TensorSpec
from tensor_conformance.ops import Op
from tensor_conformance.ops._signatures.op import Stated
from tensor_conformance.ops._signatures.variables import label_of
from tensor_conformance.ops._values import held_exactly

# The rules, by the names that cases and triggers have for them. A signature's `require` goes by its own text.
DIM_OUT_OF_RANGE, REPEATED_DIM, SHORT_LIST, LONG_LIST = "dim_out_of_range", "repeated_dim", "short_list", "long_list"
NEGATIVE_ARGUMENT, ZERO_ARGUMENT, UNFIT_ARGUMENT = "negative_argument", "zero_argument", "unfit_argument"
EXTENTS_DISAGREE, RANKS_DISAGREE, OUTPUT_SHAPE = "extents_disagree", "ranks_disagree", "output_shape"
INDEX_OUT_OF_RANGE = "index_out_of_range"
RULES = (
    *(DIM_OUT_OF_RANGE, REPEATED_DIM, SHORT_LIST, LONG_LIST, NEGATIVE_ARGUMENT, ZERO_ARGUMENT, UNFIT_ARGUMENT),
    *(EXTENTS_DISAGREE, RANKS_DISAGREE, OUTPUT_SHAPE, INDEX_OUT_OF_RANGE),
)
REFUSE, CLAMP, ANY_RESULT = BAD_INDICES = "refuse", "clamp", "any"

_OF_AN_OPERAND = re.compile(r"(?P<name>\w+)\.(shape|values\[(?P<place>\d+)\])")
OBJECTIONS = ValueError, AssertionError, ArithmeticError, LookupError  # with which an op says that a call is invalid


@dataclass(frozen=True, init=False)
class Breach:
    """`changes` has what is sent in place of the valid call's own `dim`, `in1.shape` or `in1.values[3]`, say.

    The first breaks the `rule`. Any others follow from it, as an output's shape does from a short permutation.
    """

    rule: str
    changes: tuple[tuple[str, Any], ...]

    def __init__(self, rule: str, changes: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> None:
        settle(self, rule=rule, changes=tuple((name, label_of(value)) for name, value in dict(changes).items()))
        if not self.changes:
            refuse("broken", "it changes nothing")

    @property
    def culprit(self) -> str:
        """The name of the argument or operand that breaks the rule."""
        return self.changes[0][0].partition(".")[0]

    @property
    def magnitude(self) -> int:
        """Of two ways to break a rule, a failure shrinks to the one with less."""
        value = self.changes[0][1]
        return sum(abs(n) for n in (value if isinstance(value, tuple) else [value]) if isinstance(n, int))


class Unseen(frozenset[str]):
    """A row's `refuses`, where the kernel is not given these operands and sizes. "out" is all of an op class's."""

    def __bool__(self) -> bool:
        return True


def as_sent(valid: Operands, breach: Breach, element: ElementType) -> Operands:
    """Raises `ValueError` if the tensors cannot be made, or if the op has nothing against the call."""
    names, fields = [role.name for role in valid.roles], fields_of(valid.op)
    arguments = {name: value for name, value in breach.changes if name in fields}
    op, objection = _with_arguments(valid.op, arguments)
    sent = valid._replace(op=op)
    for name, value in breach.changes:
        if name in arguments:
            continue
        match = _OF_AN_OPERAND.fullmatch(name)
        if not match or match["name"] not in names:
            refuse("broken", unknown("argument or shape", name, [*fields, *(f"{name}.shape" for name in names)]))
        position = names.index(match["name"])
        if match["place"]:
            spec = _with_value(sent, position, int(match["place"]), value)
        else:
            spec = _with_shape(valid, op, position, per_dim(name, value), element)
        sent = sent.with_spec(position, spec)
    if any(spec.same_as is not None or spec.constant or spec.symbols for spec in valid.specs):
        refuse("broken", "an invalid call has no aliased tensors, constants or symbols")
    sent = _with_listed_values(valid, sent, are_refitted=bool(arguments))
    if not (objection := objection or _objection_to(sent)):
        refuse("broken", "with these changes the call is still valid")
    settle(op, _objection=objection)
    return sent


def _with_arguments(op: Op, arguments: Mapping[str, Any]) -> tuple[Op, str]:
    """A new instance even if its class refuses to make it, and then the reason."""
    for name, value in arguments.items():
        if not is_plain(value) or isinstance(value, tuple) != isinstance(getattr(op, name), tuple):
            refuse("broken", f"{name} cannot be {value!r}, which is of another type")
    try:
        return replace(op, **arguments), ""
    except OBJECTIONS as error:
        unchecked, uncached = object.__new__(type(op)), {k: v for k, v in vars(op).items() if not hasattr(type(op), k)}
        settle(unchecked, **{**uncached, **fields_of(op), **arguments})
        return unchecked, str(error) or type(error).__name__


def _with_shape(valid: Operands, op: Op, position: int, shape: Shape, element: ElementType) -> TensorSpec:
    role, old = valid.roles[position], valid.specs[position]
    dims = [max(dim + len(old.shape) - len(shape), 0) for dim in range(len(shape))]
    spec = pitched(op, role, TensorSpec(shape, old.layout.refitted(old.shape, shape, dims), dtype=old.dtype))
    spec.layout.check(shape, element.dtype if spec.dtype is None else spec.dtype, written=role.is_written)
    return spec


def _with_value(operands: Operands, position: int, place: int, value: int) -> TensorSpec:
    spec = operands.specs[position]
    if not operands.roles[position].is_listed or place >= operands.values(position).size:
        refuse("broken", f"{operands.roles[position].name} has no values[{place}]")
    assert spec.dtype is not None
    values = with_extent(operands.values(position).ravel().tolist(), place, value)
    return holding(spec, held_exactly(values, spec.dtype).reshape(spec.shape))


def _with_listed_values(valid: Operands, sent: Operands, *, are_refitted: bool) -> Operands:
    """Indices and the like stay as they were, as far as the new shapes and sizes let them."""
    for position in valid.listed:
        role, spec = valid.roles[position], sent.specs[position]
        if spec is not valid.specs[position] and spec.values is not None:
            continue
        values = np.resize(valid.values(position), spec.shape)
        if are_refitted and isinstance(sent.op, Stated) and not callable(role.values):
            values = sent.rule(position).fitted(values)
        sent = sent.with_spec(position, holding(spec, values))
    return sent


def _objection_to(sent: Operands) -> str:
    outputs = [(role.name, spec.shape) for role, spec in sent.each() if role.is_written]
    try:
        for (name, shape), wanted in zip(outputs, sent.op.output_shapes(sent.input_shapes), strict=True):
            if shape != wanted:
                refuse(name, f"it has the shape {list(shape)}, where {sent.op.name} gives {list(wanted)}")
        for position in sent.listed:
            try:
                sent.rule(position).check(sent.values(position))
            except ValueError as error:
                refuse(sent.roles[position].name, str(error))
    except OBJECTIONS as error:
        return str(error) or type(error).__name__
    return ""


def can_be_told(valid: Operands, breach: Breach, unseen: Collection[str] = ()) -> bool:
    """Whether a kernel can tell that the call is invalid. An extent that nothing else gives may be any number."""
    op, culprit = valid.op, breach.culprit
    if not isinstance(op, Stated):
        return culprit not in unseen and culprit.rstrip("0123456789") not in unseen
    shown = {role.name: (role, spec.shape) for role, spec in valid.each() if role.name not in unseen}
    dims = {
        (name, number): role.dim_at(number, len(shape))[0]
        for name, (role, shape) in shown.items()
        for number in range(len(shape))
    }
    if rule := next((rule for rule in op._signature.required if rule.text == breach.rule), None):
        return all(name not in unseen or name in dims.values() for name in rule.names)
    if culprit not in shown or breach.rule == INDEX_OUT_OF_RANGE:
        return culprit in shown
    role, shape = shown[culprit]
    changed = {
        dims[culprit, n] for n, pair in enumerate(zip(shape, breach.changes[0][1], strict=False)) if len({*pair}) > 1
    }
    elsewhere = {text for (name, _), text in dims.items() if name != culprit}
    elsewhere |= {dim.extent.text for dim in role.dims if [d.extent.text for d in role.dims].count(dim.extent.text) > 1}
    return any(set(dim.extent.names) <= elsewhere for dim in role.dims if dim.extent.text in changed)
