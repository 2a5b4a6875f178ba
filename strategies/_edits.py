"""Small changes to a case that work for any op. Twins, shrinking and diagnosis are all made of these.

Each returns None where the result would be impossible.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from tensor_conformance._case import Case, TensorSpec
from tensor_conformance._dtypes import DType
from tensor_conformance._fields import Shape, fields_of, with_extent
from tensor_conformance._soundness import field_against_its_annotation
from tensor_conformance.layouts import Layout
from tensor_conformance.ops import Op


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
        op, shapes = (op.fitted(shapes), shapes) if shapes is not None and fit else (op, shapes or case._shapes)
        new_shapes = [*shapes, *op.output_shapes(shapes)]
        olds = [*_stretched(case.inputs, len(shapes)), *_stretched(case.outputs, len(new_shapes) - len(shapes))]
        chosen = _stretched(layouts, len(olds)) if layouts else [None] * len(olds)
        specs = [
            _respecified(old, shape, layout, dims if position < len(shapes) else None)
            for position, (old, shape, layout) in enumerate(zip(olds, new_shapes, chosen, strict=True))
        ]
        return assembled(op, case.dtype if dtype is None else dtype, specs, len(shapes))
    except (ValueError, IndexError):
        return None


def assembled(op: Op, dtype: DType, specs: Sequence[TensorSpec], inputs: int) -> Case:
    outputs = specs[inputs:]
    return Case(op, dtype, specs[:inputs], [s.layout for s in outputs], output_allocated=[s.allocated for s in outputs])


def _stretched(values: Sequence[Any], count: int) -> list[Any]:
    return [*values[:count], *[values[-1]] * (count - len(values))]


def _respecified(old: TensorSpec, shape: Shape, layout: Layout | None, dims: Sequence[int] | None) -> TensorSpec:
    if dims is None or not old.shape:  # line the dims up from the innermost
        dims = [max(dim + len(old.shape) - len(shape), 0) for dim in range(len(shape))]
    if layout is None or layout is old.layout:
        layout = old.layout.refitted(old.shape, shape, dims)
    if old.allocated == old.shape or layout.has_gaps:
        return TensorSpec(shape, layout)
    allocated = [max(n, old.allocated[dim]) for n, dim in zip(shape, dims, strict=True)]
    return TensorSpec(shape, layout, allocated)


def resized(case: Case, dim: int, extent: int, *, only_input: int | None = None, fit: bool = True) -> Case | None:
    """Along a dim of the first input, in every input of that rank or in only one."""
    rank = len(case.inputs[0].shape)
    shapes = [
        with_extent(shape, dim, extent) if only_input in (None, position) and len(shape) == rank else shape
        for position, shape in enumerate(case._shapes)
    ]
    return rebuilt(case, shapes=shapes, fit=fit)


def with_dims(case: Case, dims: Sequence[int], extents: dict[int, int] | None = None) -> Case | None:
    """The case on these input dims: leave one out to drop it, name one twice to add one. `extents` resizes some."""
    op, rank = case.op, len(case.inputs[0].shape)
    changes: dict[str, Any] = {}
    for field in op.per_dim_fields:
        values = getattr(op, field)
        leading = len(values) - rank
        changes[field] = (*values[:leading], *(values[leading + dim] for dim in dims))
    old_count = op.axis_count(rank)
    new_count = old_count - rank + len(dims)
    for field in op.axis_fields:
        value = getattr(op, field)
        if isinstance(value, tuple):
            moved = [(new, v) for v in value for new, dim in enumerate(dims) if dim == v % old_count]
            changes[field] = tuple(new - new_count * (v < 0) for new, v in moved)
        else:
            old = value % old_count
            new = dims.index(old) if old in dims else min(sum(dim < old for dim in dims), new_count - 1)
            changes[field] = new - new_count * (value < 0)
    shapes = [
        tuple((extents or {}).get(new, shape[dim]) for new, dim in enumerate(dims)) if len(shape) == rank else shape
        for shape in case._shapes
    ]
    edited = with_arguments(op, **changes)
    if edited is None:
        return None
    return rebuilt(case, op=edited, shapes=shapes, dims=dims, fit=False) or rebuilt(
        case, op=edited, shapes=shapes, dims=dims
    )


def with_arguments(op: Op, **changes: Any) -> Op | None:
    try:
        edited = replace(op, **changes)
    except Exception:  # someone's op may refuse its arguments in any way
        return None
    return edited if op.takes_any_arguments or not field_against_its_annotation(edited) else None


def with_changes(case: Case, changes: dict[str, Any], shapes: Sequence[Shape] | None = None) -> Case | None:
    """Other values for some of the op's fields, taken just as they are, and perhaps other inputs."""
    op = with_arguments(case.op, **changes) if fields_of(case.op).keys() >= changes.keys() else None
    # No caller of a real kernel could write an argument past 64 bits.
    if op is None or any(not -(1 << 63) <= number < 1 << 63 for _, _, number in integer_arguments(op)):
        return None
    return rebuilt(case, op=op, shapes=shapes, fit=False)


def integer_arguments(op: Op) -> Iterator[tuple[str, int | None, int]]:
    """Each integer among the op's arguments: its field, its position if the field is a tuple, and its value."""
    for field, value in fields_of(op).items():
        if isinstance(value, tuple):
            yield from ((field, position, number) for position, number in enumerate(value) if type(number) is int)
        elif type(value) is int and field not in op.value_fields:
            yield field, None, value


def with_integer(case: Case, field: str, position: int | None, number: int) -> Case | None:
    value = number if position is None else with_extent(getattr(case.op, field), position, number)
    return with_changes(case, {field: value})


def with_op(case: Case, op: Op, shape: Shape) -> Case | None:
    """This op on a first input of this shape, with the further inputs that it asks for."""
    return rebuilt(case, op=op, shapes=op.input_shapes(shape), fit=False)


def with_dtype(case: Case, dtype: DType) -> Case | None:
    """A pad value that the new dtype cannot hold gives way to 1."""
    ones = {field: 1 for field in case.op.value_fields if getattr(case.op, field) is not None}
    return rebuilt(case, dtype=dtype) or rebuilt(case, dtype=dtype, op=replace(case.op, **ones))


def static(case: Case) -> Case:
    """The case with every tensor allocated at its own shape."""
    return assembled(case.op, case.dtype, [TensorSpec(s.shape, s.layout) for s in case._tensors], len(case.inputs))
