"""The one way to edit a case: `assign` sets its variables, and three functions add or drop a dim, an input or the op.

Each gives None where the result would be impossible. An invalid case stays so: the valid one behind it is edited, and
the same rule is broken again.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import wraps
from math import prod
from typing import Any, Concatenate, ParamSpec

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, TYPES, DType, element_type
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.fields import Shape, fields_of, with_extent
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance._model.footprint import MOST_DENSE_VALUES
from tensor_conformance._model.operands import Operands, allowed_dtypes, holding, pitched, typed
from tensor_conformance._model.probing import measured
from tensor_conformance._model.properties import converted_types
from tensor_conformance._model.soundness import field_against_its_annotation
from tensor_conformance._model.symbols import Expressions, op_at, shapes_at
from tensor_conformance.layouts import Strided
from tensor_conformance.ops import Op
from tensor_conformance.ops._base import with_values
from tensor_conformance.ops._links import Composite, links_of, with_links
from tensor_conformance.ops._steered import fields_on_dims, in_place_on, suited
from tensor_conformance.ops._values import MOST_LISTED, Given
from tensor_conformance.strategies._breaches import broken_like
from tensor_conformance.strategies._following import expressions_for
from tensor_conformance.strategies._variables import DTYPE, Changes, Kind, Variable, of

_P = ParamSpec("_P")

# How an impossible edit is refused, or one that was made for a case with other dims, operands or arguments.
_REFUSALS = ValueError, LookupError, ArithmeticError, BadInput
_SYMBOLS = "NMKLPQRSTUVWXYZ"
_MOST_PARTNERS = 4


def or_none(case: Case, edit: Callable[[], Case | None]) -> Case | None:
    """Someone's op or layout may refuse an edit in any way. Among ours alone, any other exception is a fault."""
    try:
        return edit()
    except _REFUSALS:
        return None
    except Exception:
        parts = (*links_of(case.op), *(spec.layout for spec in case._tensors))
        if all(type(part).__module__.startswith("tensor_conformance.") for part in parts):
            raise
        return None


def _or_none(edit: Callable[Concatenate[Case, _P], Case]) -> Callable[Concatenate[Case, _P], Case | None]:
    @wraps(edit)
    def guarded(case: Case, /, *arguments: _P.args, **keywords: _P.kwargs) -> Case | None:
        edited = or_none(case, lambda: edit(case._valid, *arguments, **keywords))
        return broken_like(case, edited) if edited and case.broken else edited

    return guarded


@_or_none
def assign(case: Case, changes: Changes, fit: bool | None = None) -> Case:
    """The case with other values for these variables, and with those that depend on them worked out again.

    `fit` says whether the op's arguments follow new extents. By default they do only if they must.
    """
    by_kind: dict[Kind, dict[Variable, Any]] = {kind: {} for kind in Kind}
    for variable, value in changes.items():
        by_kind[variable.kind][variable] = value
    # In the order in which they depend on each other: the op and the shapes, the dtype, and then each tensor.
    arguments, extents = by_kind.pop(Kind.ARGUMENT), by_kind.pop(Kind.SHAPE) | by_kind.pop(Kind.EXTENT)
    if arguments or extents:
        op = _with_fields(case.op, _fields(case.op, arguments))
        case = _fitted(case, op, _shapes(case, extents) if extents else None, None, False if arguments else fit)
    if dtype := by_kind[Kind.DTYPE].pop(DTYPE, None):
        case = _with_dtype(case, TYPES[dtype].dtype)
    for (_, position, dim, _), is_wanted in by_kind.pop(Kind.SYMBOL).items():
        case = _with_symbol(case, position or 0, dim or 0, is_wanted)
    if not any(by_kind.values()):
        return case
    knobs = dict(case.knobs) | {variable.field: value for variable, value in by_kind.pop(Kind.KNOB).items()}
    specs = list(case._tensors)
    for group in by_kind.values():
        for (kind, position, dim, _), value in group.items():
            assert position is not None
            specs[position] = _changed(specs[position], kind, dim, value)
    return _assembled(case, case.op, case.dtype, specs, len(case.inputs), knobs)


@_or_none
def with_dims(case: Case, dims: Sequence[int], extents: Mapping[int, int] | None = None) -> Case:
    """On these dims of its lead: leave one out to drop it, name one twice to add one. `extents` resizes some."""
    rank = len(case._lead.shape)
    shapes = [
        tuple((extents or {}).get(new, shape[dim]) for new, dim in enumerate(dims)) if len(shape) == rank else shape
        for shape in case._shapes
    ]
    return _fitted(case, _with_fields(case.op, fields_on_dims(case.op, rank, dims)), shapes, dims, None)


@_or_none
def with_inputs(case: Case, positions: Sequence[int]) -> Case:
    """The case with these of its inputs. Those that were one tensor stay so; one that is named twice becomes two."""
    edited = _rebuilt(case, case.op, [case.inputs[position].shape for position in positions], fit=True)
    inputs, firsts = [], dict[int, int]()  # the new position of each tensor
    for new, old in enumerate(positions):
        spec = case.inputs[old]
        first = firsts.setdefault(old if spec.same_as is None else spec.same_as, new)
        inputs.append(replace(spec, same_as=None if first == new or old in positions[:new] else first))
    return _assembled(case, edited.op, case.dtype, [*inputs, *edited.outputs], len(inputs), case.knobs)


@_or_none
def with_op(case: Case, op: Op, shapes: Sequence[Shape] | None = None, *, fit: bool = False) -> Case:
    """Another op, or another instance of it, on inputs of these shapes or of the same."""
    return _rebuilt(case, op, shapes, fit=fit)


@_or_none
def with_tensors(case: Case, op: Op, dtype: Any, specs: Sequence[TensorSpec], inputs: int) -> Case:
    """Another op on these tensors, of which so many are inputs. It keeps what else the case has."""
    return _assembled(case, op, element_type(dtype).dtype, specs, inputs, case.knobs)


@_or_none
def at_sizes(case: Case, sizes: Mapping[str, int]) -> Case:
    """The same program, with its symbols at these extents."""
    shapes = shapes_at(case.inputs, sizes)
    if shapes == case._shapes:
        return case
    edited = _rebuilt(case, op_at(case.op, case.expressions, shapes), shapes, expressions=case.expressions)
    constants = (at for at in case._operands.listed if case._tensors[at].constant)
    has_them = all(np.array_equal(case._operands.values(at), edited._operands.values(at)) for at in constants)
    if edited._shapes != shapes or edited._program != case._program or not has_them:
        raise ValueError("that would be another program")
    return edited


def _with_symbol(case: Case, position: int, dim: int, is_wanted: bool) -> Case:
    """The dims of other inputs that must vary with it are the same symbol, and come and go with it."""
    if isinstance(old := case.inputs[position].symbolic_shape[dim], str) == is_wanted:
        return case
    if is_wanted:
        name, ways = next((x for x in _SYMBOLS if x not in case._sizes), None), _places_with(case, position, dim)
    else:
        name, ways = None, [{(at, d) for at, x in enumerate(case.inputs) for d, n in enumerate(x.symbols) if n == old}]
    for places in ways:
        inputs = []
        for at, spec in enumerate(case.inputs):
            names = enumerate(spec.symbols or [None] * len(spec.shape))
            inputs.append(replace(spec, symbols=tuple(name if (at, d) in places else own for d, own in names)))
        edited = _assembled(case, case.op, case.dtype, [*inputs, *case.outputs], len(inputs), case.knobs)
        if not is_wanted or len(edited._sizes) > len(case._sizes):
            return edited
    raise ValueError("no program has those symbols")


def _places_with(case: Case, position: int, dim: int) -> list[set[tuple[int, int]]]:
    """The dims of inputs that may be one symbol with this one, the fewest first."""
    shape, own = case.inputs[position].shape, (position, dim)
    others = [(at, spec) for at, spec in enumerate(case.inputs) if at != position and not spec.constant]
    equal = [(at, d) for at, spec in others for d, extent in enumerate(spec.symbolic_shape) if extent == shape[dim]]
    lined_up = [(at, d) for at, d in equal if d - len(case.inputs[at].shape) == dim - len(shape)]
    partners = dict.fromkeys([(), tuple(lined_up), *zip(equal[:_MOST_PARTNERS]), tuple(equal)])
    return [{own, *others} for others in partners]


def normalised(case: Case) -> Case | None:
    """Without raw arguments, negative indices included."""
    edited = with_op(case, case.op.normalized(case._shapes))
    if edited is None:
        return None
    operands, listed = edited._operands, [at for at in edited._operands.listed if edited._tensors[at].values]
    return assign(edited, {of(at, Kind.VALUES): operands.rule(at).from_the_start(operands.values(at)) for at in listed})


def _fitted(case: Case, op: Op, shapes: Sequence[Shape] | None, dims: Sequence[int] | None, fit: bool | None) -> Case:
    if fit is None and (as_it_is := or_none(case, lambda: _rebuilt(case, op, shapes, dims))):
        return as_it_is
    if shapes is not None and fit is not False and isinstance(op, Composite):
        from tensor_conformance.strategies._parts import on_inputs  # which edits each node through this module

        if followed := or_none(case, lambda: _rebuilt(case, op, shapes, dims, fit=True)) or on_inputs(case, shapes):
            return followed
    return _rebuilt(case, op, shapes, dims, fit=fit is not False)


def _with_fields(op: Op, fields: Mapping[str, Any]) -> Op:
    if not fields:
        return op
    edited = op._assigned(fields)
    counted = (value for field, value in fields.items() if field not in op.value_fields)
    numbers = (number for value in counted for number in (value if isinstance(value, tuple) else [value]))
    if any(type(number) is int and not -(1 << 63) <= number < 1 << 63 for number in numbers):
        raise ValueError("no caller of a real kernel could write an argument past 64 bits")
    if not op.takes_any_arguments and (field := field_against_its_annotation(edited)):
        raise ValueError(f"{field} no longer has its type")
    return edited


def _with_dtype(case: Case, dtype: DType) -> Case:
    try:
        return _rebuilt(case, case.op, dtype=dtype)
    except ValueError:  # a pad value that the new dtype cannot hold gives way to 1
        ones = with_links(case.op, [with_values(link, lambda _: 1) for link in links_of(case.op)])
        return _rebuilt(case, ones, dtype=dtype)


def _fields(op: Op, changes: Mapping[Variable, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for (_, _, index, field), value in changes.items():
        old = fields.get(field, fields_of(op)[field])
        fields[field] = value if index is None else with_extent(old, index, value)
    return fields


def _shapes(case: Case, changes: Mapping[Variable, Any]) -> list[Shape]:
    shapes, rank = case._shapes, len(case._lead.shape)
    for (_, operand, dim, _), value in changes.items():
        alike = [position for position, shape in enumerate(shapes) if len(shape) == rank]
        for position in alike if operand is None else [operand]:
            shapes[position] = tuple(value) if dim is None else with_extent(shapes[position], dim, value)
    return shapes


def _changed(spec: TensorSpec, kind: Kind, dim: int | None, value: Any) -> TensorSpec:
    match kind, spec.layout:
        case Kind.DTYPE, _:
            return replace(spec, dtype=value)
        case Kind.LAYOUT, _:  # its values are taken over anew, since elements may now share a slot
            return replace(spec, layout=value, allocated=spec.shape if value.has_gaps else spec.allocated, values=None)
        case Kind.STRIDE, Strided() as view if dim is not None:
            return replace(spec, layout=view._with_stride(spec.shape, dim, value))
        case Kind.OFFSET, Strided() as view:
            return replace(spec, layout=Strided(view.strides, value))
        case Kind.ALLOCATION, _:
            return replace(spec, allocated=value)
        case Kind.VALUES, _:
            return holding(spec, np.asarray(value))
        case Kind.CONSTANT, _:
            return replace(spec, constant=value)
        case Kind.ALIAS, _:
            return replace(spec, same_as=value)
    raise ValueError(f"{spec} has no {kind.name.lower()}")


def _rebuilt(
    case: Case,
    op: Op,
    shapes: Sequence[Shape] | None = None,
    dims: Sequence[int] | None = None,
    *,
    dtype: DType | None = None,
    fit: bool = False,
    expressions: Expressions | None = None,
) -> Case:
    """Each tensor takes after an old one. `dims` says where each dim of the inputs was before."""
    if shapes is not None and (fit or op._names_its_operands):  # whose shapes are its arguments
        op = op.fitted(shapes) if case.outputs[0].same_as is None else in_place_on(op, shapes[0])
    shapes = suited(op, shapes or case._shapes)
    new_shapes = [*shapes, *op.output_shapes(shapes)]
    olds, rank = _counterparts(case, op, len(shapes), new_shapes), len(case._lead.shape)
    moved = [dims if n < len(shapes) and len(old.shape) == rank else None for n, old in enumerate(olds)]
    specs = list(map(reshaped, olds, new_shapes, moved))
    dtype = case.dtype if dtype is None else dtype
    edited = _assembled(case, op, dtype, specs, len(shapes), case.knobs, moved, expressions)
    if _converts_to_itself(edited) and not _converts_to_itself(case):
        raise ValueError("a conversion that has become a plain copy is another kernel's case")
    return edited


def _converts_to_itself(case: Case) -> bool:
    return not isinstance(case.op, Composite) and converted_types(case) == (case._type,)


def _counterparts(case: Case, op: Op, inputs: int, shapes: Sequence[Shape]) -> list[TensorSpec]:
    """For each tensor of the op on these shapes, the one of the case that it takes after."""
    if not op._names_its_operands:
        return [*_stretched(case.inputs, inputs), *_stretched(case.outputs, len(shapes) - inputs)]
    olds, roles = dict(case._operands.each()), op._roles(inputs, len(shapes) - inputs)
    return [olds.get(role) or TensorSpec(shape) for role, shape in zip(roles, shapes, strict=True)]


def _assembled(
    old: Case,
    op: Op,
    dtype: DType,
    specs: Sequence[TensorSpec],
    inputs: int,
    knobs: Mapping[str, Any] | Iterable[tuple[str, Any]],
    moved: Sequence[Sequence[int] | None] = (),
    expressions: Expressions | None = None,
) -> Case:
    """Brings each tensor into line with its role and with those before it, and the expressions with the symbols."""
    operands = Operands(op, op._roles(inputs, len(specs) - inputs), tuple(specs))
    for position, role in enumerate(operands.roles):
        spec = _following_its_original(operands, position)
        if spec.dtype is not None and spec._dtype_name() not in allowed_dtypes(op, role):
            spec = replace(spec, dtype=None)
        operands = operands.with_spec(position, pitched(op, role, typed(op, role, spec, BY_DTYPE[dtype])))
    for position in operands.listed:
        if old._is_past_32_bits and prod(operands.specs[position].shape) > MOST_DENSE_VALUES:
            raise ValueError("a size of a dense case has come to count values, which would take gigabytes")
        operands = operands.with_spec(
            position, _with_values(old, operands, position, moved[position] if moved else None)
        )
    op, outputs = measured(operands, dtype), operands.specs[inputs:]
    if op is not operands.op:
        resized = zip(operands.roles[inputs:], outputs, op.infer_shapes(()), strict=True)
        outputs = tuple(
            spec if spec.shape == shape else pitched(op, role, reshaped(spec, shape)) for role, spec, shape in resized
        )
    given = operands.specs[:inputs]
    if not any(spec.symbols for spec in given):
        return Case(op, dtype, given, outputs=outputs, knobs=knobs)
    if expressions is None:
        given, expressions = _as_a_program(old, op, given)
    outputs = tuple(replace(spec, symbols=()) for spec in outputs)  # one that is an input has taken them over
    return Case(op, dtype, given, outputs=outputs, knobs=knobs, expressions=expressions)


def _as_a_program(old: Case, op: Op, inputs: tuple[TensorSpec, ...]) -> tuple[tuple[TensorSpec, ...], Expressions]:
    """The inputs lose their symbols if no program has them."""
    if op == old.op and [(x.shape, x.symbols) for x in inputs] == [(x.shape, x.symbols) for x in old.inputs]:
        return inputs, old.expressions
    with suppress(ValueError):  # of a symbol that now has two extents
        if (found := expressions_for(op, inputs, [text for _, text in old.expressions])) is not None:
            return inputs, tuple(found.items())
    return tuple(replace(spec, symbols=()) for spec in inputs), ()


def _following_its_original(operands: Operands, position: int) -> TensorSpec:
    """An aliased tensor becomes one of its own where their shapes now differ."""
    spec = operands.specs[position]
    if spec.same_as is None:
        return spec
    original = operands.specs[spec.same_as]
    is_still_one = spec.same_as < position and original.shape == spec.shape and original.same_as is None
    return replace(original, same_as=spec.same_as) if is_still_one else replace(spec, same_as=None)


def _with_values(old: Case, operands: Operands, position: int, dims: Sequence[int] | None) -> TensorSpec:
    """A listed operand that has lost its values gets the old ones, as far as they can stay."""
    spec, rule, name = operands.specs[position], operands.rule(position), operands.roles[position].name
    before = next((at for at in old._operands.listed if old._roles[at].name == name), None)
    # Values that someone's function gave hold only as long as all that it takes is the same.
    is_unknown = isinstance(rule, Given) and (before is None or rule != old._operands.rule(before))
    if spec.values is not None and not is_unknown:
        return spec
    was = TensorSpec((0,)) if before is None else old._tensors[before]
    if prod(spec.shape) > max(MOST_LISTED, len(was.values or ())):
        return replace(spec, values=None)
    if before is None or not prod(was.shape):
        return holding(spec, rule.fitted(np.zeros(spec.shape, np.int64))) if isinstance(rule, Given) else spec
    values = old._operands.values(before)
    if isinstance(rule, Given) and not is_unknown:
        return replace(spec, values=tuple(values.ravel().tolist()))
    dims = _lined_up(values.shape, spec.shape) if dims is None else dims
    places: list[Any] = [0] * values.ndim
    if values.ndim:
        for along, dim in zip(np.indices(spec.shape, sparse=True), dims, strict=True):
            places[dim] = along % values.shape[dim]
    return holding(spec, rule.fitted(np.broadcast_to(values[tuple(places)], spec.shape)))


def _stretched(values: Sequence[Any], count: int) -> list[Any]:
    return [*values[:count], *[values[-1]] * (count - len(values))]


def reshaped(old: TensorSpec, shape: Shape, dims: Sequence[int] | None = None) -> TensorSpec:
    """A tensor of another shape that is laid out and allocated like this one."""
    dims = _lined_up(old.shape, shape) if dims is None or not old.shape else dims
    is_dynamic = old.allocated != old.shape
    allocated = [max(n, old.allocated[dim]) for n, dim in zip(shape, dims, strict=True)] if is_dynamic else None
    symbols = [old.symbols[dim] if dim not in dims[new + 1 :] else None for new, dim in enumerate(dims) if old.symbols]
    layout = old.layout.refitted(old.shape, shape, dims)
    return TensorSpec(
        shape, layout, allocated, dtype=old.dtype, same_as=old.same_as, constant=old.constant, symbols=symbols
    )


def _lined_up(old: Shape, new: Shape) -> list[int]:
    """Where each dim was before, if dims came or went on the outside."""
    return [max(dim + len(old) - len(new), 0) for dim in range(len(new))]
