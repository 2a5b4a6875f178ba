"""Small changes to a case that work for any op. Twins, shrinking and diagnosis are all made of these.

Each returns None where the result would be impossible.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import BY_DTYPE, TYPES, DType
from tensor_conformance._basics.fields import Shape, fields_of, with_extent
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance._model.operands import Operands, allowed_dtypes, holding, pitched, typed
from tensor_conformance._model.probing import measured
from tensor_conformance._model.soundness import field_against_its_annotation
from tensor_conformance.layouts import Layout, Strided
from tensor_conformance.ops import Convert, Op
from tensor_conformance.ops._base import with_values
from tensor_conformance.ops._links import links_of, with_links
from tensor_conformance.ops._steered import fields_on_dims, in_place_on, suited
from tensor_conformance.ops._values import MOST_LISTED, Given
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._variables import DTYPE, Kind, Variable, of

_SPARE_EXTENTS = (1, 1, 2, 4)  # within the same vector, and into the next


def assign(case: Case, changes: Mapping[Variable, Any], *, fit: bool = True) -> Case | None:
    """The case with other values for these variables, and with those that depend on them worked out again.

    With `fit`, the op's arguments follow new extents; without it, they stay as they are or as they are given.
    """
    try:
        return _assigned(case, changes, fit)
    except Exception:  # someone's op may refuse an edit in any way, and a variable of one case may not suit another
        return None


def _assigned(case: Case, changes: Mapping[Variable, Any], fit: bool) -> Case | None:
    """In the order in which they depend on each other: the op and the shapes, the dtype, and then each tensor."""
    by_kind: dict[Kind, dict[Variable, Any]] = {kind: {} for kind in Kind}
    for variable, value in changes.items():
        by_kind[variable.kind][variable] = value
    arguments, extents = by_kind.pop(Kind.ARGUMENT), by_kind.pop(Kind.SHAPE) | by_kind.pop(Kind.EXTENT)
    edited: Case | None = case
    if arguments or extents:
        op = with_arguments(case.op, **_fields(case.op, arguments)) if arguments else case.op
        shapes = _shapes(case, extents) if extents else None
        edited = rebuilt(case, op=op, shapes=shapes, fit=fit and not arguments) if op else None
    if edited and (dtype := by_kind[Kind.DTYPE].pop(DTYPE, None)):
        edited = with_dtype(edited, TYPES[dtype].dtype)
    if edited is None or not any(by_kind.values()):
        return edited
    knobs = dict(edited.knobs) | {variable.field: value for variable, value in by_kind.pop(Kind.KNOB).items()}
    specs = list(edited._tensors)
    for (kind, position, dim, _), value in (change for group in by_kind.values() for change in group.items()):
        assert position is not None
        specs[position] = _changed(edited, position, specs[position], kind, dim, value)
    return _assembled(edited, edited.op, edited.dtype, specs, len(edited.inputs), knobs)


def _fields(op: Op, changes: Mapping[Variable, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for (_, _, index, field), value in changes.items():
        old = fields.get(field, getattr(op, field))
        fields[field] = value if index is None else with_extent(old, index, value)
    return fields


def _shapes(case: Case, changes: Mapping[Variable, Any]) -> list[Shape]:
    shapes, rank = case._shapes, len(case._lead.shape)
    for (_, operand, dim, _), value in changes.items():
        alike = [position for position, shape in enumerate(shapes) if len(shape) == rank]
        for position in alike if operand is None else [operand]:
            shapes[position] = tuple(value) if dim is None else with_extent(shapes[position], dim, value)
    return shapes


def _changed(case: Case, position: int, spec: TensorSpec, kind: Kind, dim: int | None, value: Any) -> TensorSpec:
    match kind, spec.layout:
        case Kind.DTYPE, _:
            return replace(spec, dtype=value)
        case Kind.LAYOUT, _:
            return replace(spec, layout=value, allocated=spec.shape if value.has_gaps else spec.allocated)
        case Kind.STRIDE, Strided() as view if dim is not None:
            return replace(spec, layout=view._with_stride(spec.shape, dim, value))
        case Kind.OFFSET, Strided() as view:
            return replace(spec, layout=Strided(view.strides, value))
        case Kind.ALLOCATION, _:
            return replace(spec, allocated=value)
        case Kind.VALUES, _:
            return holding(spec, np.asarray(value))
        case Kind.ALIAS, _:
            return replace(spec, same_as=value)
    raise ValueError(f"{spec} has no {kind.name.lower()}")


def rebuilt(
    case: Case,
    *,
    op: Op | None = None,
    shapes: Sequence[Shape] | None = None,
    dtype: DType | None = None,
    layouts: Sequence[Layout] | None = None,
    dims: Sequence[int] | None = None,
    fit: bool = True,
) -> Case | None:
    """The case with some parts replaced. With `fit`, the op's arguments follow new shapes.

    `dims` says where each input dim was before.
    `layouts` is for the inputs and then the outputs; the last one serves for any further outputs.
    """
    op = op or case.op
    try:
        if shapes is not None and (fit or op._names_its_operands):  # whose shapes are its arguments
            op = op.fitted(shapes) if case.outputs[0].same_as is None else in_place_on(op, shapes[0])
        shapes = suited(op, shapes or case._shapes)
        new_shapes = [*shapes, *op.output_shapes(shapes)]
        olds = _counterparts(case, op, len(shapes), new_shapes)
        chosen = _stretched(layouts, len(olds)) if layouts else [None] * len(olds)
        rank = len(case._lead.shape)
        moved = [dims if n < len(shapes) and len(old.shape) == rank else None for n, old in enumerate(olds)]
        specs = list(map(_respecified, olds, new_shapes, chosen, moved))
        return _assembled(case, op, case.dtype if dtype is None else dtype, specs, len(shapes), case.knobs, moved)
    except Exception:  # as in `assign`
        return None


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
) -> Case:
    """Brings each tensor into line with its role and with those before it."""
    operands = Operands(op, op._roles(inputs, len(specs) - inputs), tuple(specs))
    for position, role in enumerate(operands.roles):
        spec = _following_its_original(operands, position)
        if spec.dtype is not None and spec._dtype_name() not in allowed_dtypes(op, role):
            spec = replace(spec, dtype=None)
        operands = operands.with_spec(position, pitched(op, role, typed(op, role, spec, BY_DTYPE[dtype])))
    for position in operands.listed:
        operands = operands.with_spec(
            position, _with_values(old, operands, position, moved[position] if moved else None)
        )
    op, outputs = measured(operands, dtype), operands.specs[inputs:]
    if op is not operands.op:
        resized = zip(operands.roles[inputs:], outputs, op.infer_shapes(()), strict=True)
        outputs = tuple(
            spec if spec.shape == shape else pitched(op, role, _respecified(spec, shape, None, None))
            for role, spec, shape in resized
        )
    return Case(op, dtype, operands.specs[:inputs], outputs=outputs, knobs=knobs)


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
        return holding(spec, values)
    dims = _lined_up(values.shape, spec.shape) if dims is None else dims
    places: list[Any] = [0] * values.ndim
    if values.ndim:
        for along, dim in zip(np.indices(spec.shape, sparse=True), dims, strict=True):
            places[dim] = along % values.shape[dim]
    return holding(spec, rule.fitted(np.broadcast_to(values[tuple(places)], spec.shape)))


def with_specs(case: Case, specs: Sequence[TensorSpec]) -> Case | None:
    """Other tensors for the same op: its inputs, and then its outputs."""
    try:
        return _assembled(case, case.op, case.dtype, specs, len(specs) - len(case.outputs), case.knobs)
    except Exception:  # as in `assign`
        return None


def with_index(case: Case, index: TensorSpec) -> Case | None:
    return with_specs(case, [case.inputs[0], index, *case.outputs])


def _stretched(values: Sequence[Any], count: int) -> list[Any]:
    return [*values[:count], *[values[-1]] * (count - len(values))]


def _respecified(old: TensorSpec, shape: Shape, layout: Layout | None, dims: Sequence[int] | None) -> TensorSpec:
    dims = _lined_up(old.shape, shape) if dims is None or not old.shape else dims
    if layout is None or layout is old.layout:
        layout = old.layout.refitted(old.shape, shape, dims)
    is_dynamic = old.allocated != old.shape and not layout.has_gaps
    allocated = [max(n, old.allocated[dim]) for n, dim in zip(shape, dims, strict=True)] if is_dynamic else None
    return TensorSpec(shape, layout, allocated, dtype=old.dtype, same_as=old.same_as)


def layout_like(spec: TensorSpec, shape: Shape) -> Layout:
    return spec.layout.refitted(spec.shape, shape, _lined_up(spec.shape, shape))


def _lined_up(old: Shape, new: Shape) -> list[int]:
    """Where each dim was before, if dims came or went on the outside."""
    return [max(dim + len(old) - len(new), 0) for dim in range(len(new))]


def resized(case: Case, dim: int, extent: int, *, only_input: int | None = None, fit: bool = True) -> Case | None:
    """Along a dim of the first input, in every input of that rank or in only one."""
    rank = len(case._lead.shape)
    shapes = [
        with_extent(shape, dim, extent) if only_input in (None, position) and len(shape) == rank else shape
        for position, shape in enumerate(case._shapes)
    ]
    return rebuilt(case, shapes=shapes, fit=fit)


def with_dims(case: Case, dims: Sequence[int], extents: dict[int, int] | None = None) -> Case | None:
    """The case on these input dims: leave one out to drop it, name one twice to add one. `extents` resizes some."""
    op, rank = case.op, len(case._lead.shape)
    shapes = [
        tuple((extents or {}).get(new, shape[dim]) for new, dim in enumerate(dims)) if len(shape) == rank else shape
        for shape in case._shapes
    ]
    edited = with_arguments(op, **fields_on_dims(op, rank, dims))
    if edited is None:
        return None
    return rebuilt(case, op=edited, shapes=shapes, dims=dims, fit=False) or rebuilt(
        case, op=edited, shapes=shapes, dims=dims
    )


def with_arguments(op: Op, **changes: Any) -> Op | None:
    try:
        edited = op._assigned(changes)
    except Exception:  # someone's op may refuse its arguments in any way
        return None
    if any(not -(1 << 63) <= number < 1 << 63 for _, _, number in integer_arguments(edited)):
        return None  # no caller of a real kernel could write it
    return edited if op.takes_any_arguments or not field_against_its_annotation(edited) else None


def with_changes(case: Case, changes: dict[str, Any], shapes: Sequence[Shape] | None = None) -> Case | None:
    """Other values for some of the op's fields, taken just as they are, and perhaps other inputs."""
    op = with_arguments(case.op, **changes) if fields_of(case.op).keys() >= changes.keys() else None
    return rebuilt(case, op=op, shapes=shapes, fit=False) if op else None


def integer_arguments(op: Op) -> Iterator[tuple[str, int | None, int]]:
    """Each integer among the op's arguments: its field, its position if the field is a tuple, and its value."""
    for _, _, position, field in variables.integer_arguments(op):
        yield field, position, getattr(op, field) if position is None else getattr(op, field)[position]


def with_integer(case: Case, field: str, position: int | None, number: int) -> Case | None:
    value = number if position is None else with_extent(getattr(case.op, field), position, number)
    return with_changes(case, {field: value})


def with_op(case: Case, op: Op, shape: Shape) -> Case | None:
    """This op on a first input of this shape, with the further inputs that it asks for."""
    return rebuilt(case, op=op, shapes=op.input_shapes(shape), fit=False)


def with_dtype(case: Case, dtype: DType) -> Case | None:
    """A pad value that the new dtype cannot hold gives way to 1."""
    ones = with_links(case.op, [with_values(link, lambda _: 1) for link in links_of(case.op)])
    edited = rebuilt(case, dtype=dtype) or rebuilt(case, dtype=dtype, op=ones)
    return None if edited is None or (_converts_to_itself(edited) and not _converts_to_itself(case)) else edited


def _converts_to_itself(case: Case) -> bool:
    return isinstance(case.op, Convert) and case.op.to == case._type.name


def capped(case: Case, most: int) -> Case | None:
    return rebuilt(case, shapes=[tuple(min(n, most) for n in shape) for shape in case._shapes])


def normalised(case: Case) -> Case | None:
    """Without raw arguments, negative indices included."""
    edited = rebuilt(case, op=case.op.normalized(case._shapes))
    if edited is None:
        return None
    operands, listed = edited._operands, [at for at in edited._operands.listed if edited._tensors[at].values]
    changes = {of(at, Kind.VALUES): operands.rule(at).from_the_start(operands.values(at)) for at in listed}
    return assign(edited, changes)


def unaliased(case: Case) -> Case | None:
    return with_specs(case, [replace(spec, same_as=None) for spec in case._tensors])


def in_larger_allocations(choices: Choices, case: Case) -> Case:
    """As if it had been allocated for a larger input. As it is, where its layouts cannot be."""
    shape = case._lead.shape
    dim = choices.inner_dim(len(shape))
    extent = shape[dim] + choices.pick(_SPARE_EXTENTS)
    larger = resized(case, dim, extent, fit=False) or resized(case, dim, extent)
    if larger is None or [len(spec.shape) for spec in larger._tensors] != [len(spec.shape) for spec in case._tensors]:
        return case
    sizes = [
        tuple(map(max, small.shape, large.shape)) for small, large in zip(case._tensors, larger._tensors, strict=True)
    ]
    return allocated_at(case, sizes) or case


def allocated_at(case: Case, shapes: Sequence[Shape]) -> Case | None:
    with suppress(ValueError):  # a view cannot be dynamic, and a layout may take more storage for a smaller shape
        return with_specs(
            case, [replace(spec, allocated=full) for spec, full in zip(case._tensors, shapes, strict=True)]
        )
    return None


def static(case: Case) -> Case:
    """The case with every tensor allocated at its own shape."""
    return allocated_at(case, [spec.shape for spec in case._tensors]) or case
