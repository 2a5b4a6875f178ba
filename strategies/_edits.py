"""Small changes to a case that work for any op. Twins, shrinking and diagnosis are all made of these.

Each returns None where the result would be impossible.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import DType
from tensor_conformance._basics.fields import Shape, fields_of, with_extent
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance._model.operands import index_rules
from tensor_conformance._model.soundness import field_against_its_annotation
from tensor_conformance.layouts import Layout
from tensor_conformance.ops import Convert, Indexed, Op
from tensor_conformance.strategies._operands import MOST_LISTED, holding

_SPARE_EXTENTS = (1, 1, 2, 4)  # within the same vector, and into the next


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
        is_in_place = case.outputs[0].same_as is not None
        was_given, shapes = shapes is not None, op._suited(shapes or case._shapes)
        if was_given and fit:
            op = op._in_place_on(shapes[0]) if is_in_place else op.fitted(shapes)
        new_shapes = [*shapes, *op.output_shapes(shapes)]
        olds = [*_stretched(case.inputs, len(shapes)), *_stretched(case.outputs, len(new_shapes) - len(shapes))]
        chosen = _stretched(layouts, len(olds)) if layouts else [None] * len(olds)
        rank = len(case.inputs[0].shape)
        moved = [dims if n < len(shapes) and len(old.shape) == rank else None for n, old in enumerate(olds)]
        specs = list(map(_respecified, olds, new_shapes, chosen, moved))
        if case._index and isinstance(op, Indexed):
            specs[1] = _with_indices_of(case, op, specs, moved[1])
        return assembled(op, case.dtype if dtype is None else dtype, specs, len(shapes))
    except Exception:  # someone's op may refuse an edit in any way
        return None


def assembled(op: Op, dtype: DType, specs: Sequence[TensorSpec], inputs: int) -> Case:
    """An aliased tensor follows its original, or becomes one of its own where their shapes now differ."""
    specs = list(specs)
    for position, spec in enumerate(specs):
        if spec.same_as is not None:
            original = specs[spec.same_as]
            is_still_one = spec.same_as < position and original.shape == spec.shape and original.same_as is None
            specs[position] = replace(original, same_as=spec.same_as) if is_still_one else replace(spec, same_as=None)
    outputs = specs[inputs:]
    keywords: dict[str, Any] = {
        "output_allocated": [s.allocated for s in outputs],
        "output_same_as": outputs[0].same_as,
    }
    return Case(op, dtype, specs[:inputs], [s.layout for s in outputs], **keywords)


def with_specs(case: Case, specs: Sequence[TensorSpec]) -> Case | None:
    """Other tensors for the same op: its inputs, and then its outputs."""
    try:
        return assembled(case.op, case.dtype, specs, len(specs) - len(case.outputs))
    except Exception:  # as in `rebuilt`
        return None


def with_index(case: Case, index: TensorSpec) -> Case | None:
    return with_specs(case, [case.inputs[0], index, *case.outputs])


def _with_indices_of(case: Case, op: Indexed, specs: Sequence[TensorSpec], dims: Sequence[int] | None) -> TensorSpec:
    """The new index tensor, with the old one's values as far as they can stay."""
    before, spec = case.inputs[1], specs[1]
    most = max(MOST_LISTED, len(before.values or ()))
    if prod(spec.shape) > most or not prod(before.shape):
        return spec
    old = case._indices()
    dims = _lined_up(old.shape, spec.shape) if dims is None else dims
    places: list[Any] = [0] * old.ndim
    for along, dim in zip(np.indices(spec.shape, sparse=True), dims, strict=True) if old.ndim else ():
        places[dim] = along % old.shape[dim]
    return holding(spec, index_rules(op, specs[:2]).fitted(np.broadcast_to(old[tuple(places)], spec.shape)))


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
    rank = len(case.inputs[0].shape)
    shapes = [
        with_extent(shape, dim, extent) if only_input in (None, position) and len(shape) == rank else shape
        for position, shape in enumerate(case._shapes)
    ]
    return rebuilt(case, shapes=shapes, fit=fit)


def with_dims(case: Case, dims: Sequence[int], extents: dict[int, int] | None = None) -> Case | None:
    """The case on these input dims: leave one out to drop it, name one twice to add one. `extents` resizes some."""
    op, rank = case.op, len(case.inputs[0].shape)
    shapes = [
        tuple((extents or {}).get(new, shape[dim]) for new, dim in enumerate(dims)) if len(shape) == rank else shape
        for shape in case._shapes
    ]
    edited = with_arguments(op, **op._on_dims(rank, dims))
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
    ones = case.op._with_links([link._with_values(lambda _: 1) for link in case.op._links])
    edited = rebuilt(case, dtype=dtype) or rebuilt(case, dtype=dtype, op=ones)
    return None if edited is None or (_converts_to_itself(edited) and not _converts_to_itself(case)) else edited


def _converts_to_itself(case: Case) -> bool:
    return isinstance(case.op, Convert) and case.op.to == case._type.name


def capped(case: Case, most: int) -> Case | None:
    return rebuilt(case, shapes=[tuple(min(n, most) for n in shape) for shape in case._shapes])


def normalised(case: Case) -> Case | None:
    """Without raw arguments, negative indices included."""
    edited = rebuilt(case, op=case.op.normalized(case._shapes))
    if edited and edited._index and edited._index.values:
        limit = index_rules(edited.op, edited.inputs).limit
        return with_index(edited, holding(edited._index, edited._indices() % limit))
    return edited


def unaliased(case: Case) -> Case | None:
    return with_specs(case, [replace(spec, same_as=None) for spec in case._tensors])


def in_larger_allocations(choices: Choices, case: Case) -> Case:
    """As if it had been allocated for a larger input. As it is, where its layouts cannot be."""
    shape = case.inputs[0].shape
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
    return assembled(case.op, case.dtype, [replace(s, allocated=s.shape) for s in case._tensors], len(case.inputs))
