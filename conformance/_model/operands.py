"""The rules for a case's index tensor and for its aliased tensors."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod
from zlib import crc32

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, TYPES, Array, DType, ElementType
from tensor_conformance._basics.fields import Shape, refuse
from tensor_conformance._model.tensor_spec import TensorSpec
from tensor_conformance.layouts import Layout
from tensor_conformance.ops import _BUILT_IN, Indexed, Op
from tensor_conformance.ops._index_values import Indices, Pattern, Signs

INDEX_DTYPES = tuple(name for name, element in TYPES.items() if element.category == "integer" and not element.is_packed)
DEFAULT_INDEX_DTYPE = TYPES["int64"].dtype
_LARGEST_CHECKED_VIEW = 1 << 24  # slots; a larger one must reach the size limit before it is allocated
_CACHED_INDICES = 2  # each pass of a case asks for the same ones


def checked_inputs(op: Op, element: ElementType, inputs: tuple[TensorSpec, ...]) -> tuple[TensorSpec, ...]:
    """The inputs in the one form that they have in a case. Raises `ValueError` with the reason."""
    checked: list[TensorSpec] = []
    for position, spec in enumerate(inputs):
        if isinstance(op, Indexed) and position == 1:
            checked.append(_checked_index(op, inputs))
            continue
        place = f"inputs[{position}]"
        if spec.values is not None:
            refuse(place, f"it has `values`, and is not an index tensor of {op.name}")
        if spec.dtype is not None:
            if spec.dtype != element.dtype:
                refuse(place, f"its dtype is {spec.dtype}, and only an index tensor's may differ from the case's")
            spec = replace(spec, dtype=None)
        if spec.same_as is not None:
            if spec.same_as >= position or checked[spec.same_as].same_as is not None:
                refuse(place, f"same_as must name an earlier input that has no same_as itself, not {spec.same_as}")
            if replace(spec, same_as=None) != checked[spec.same_as]:
                refuse(place, f"it must have the shape, layout and allocation of input {spec.same_as}, to be the same")
        spec.layout.check(spec.shape, element.dtype)
        checked.append(spec)
    return tuple(checked)


def can_run_in_place(op_type: type[Op]) -> bool:
    """Someone's own op of one input can, wherever its output has the input's shape."""
    return op_type._can_run_in_place or (op_type not in _BUILT_IN.values() and op_type.input_counts == range(1, 2))


def require_in_place(op: Op, inputs: Sequence[TensorSpec], output: Shape, same_as: object) -> None:
    if not can_run_in_place(type(op)):
        refuse("output_same_as", f"{op.name} cannot run within one tensor; copy_offset can")
    if len(op.output_shapes([inputs[0].shape])) > 1:
        refuse("output_same_as", f"{op.name} has several outputs here")
    if type(same_as) is not int or same_as != 0:
        refuse("output_same_as", f"there is only input 0, not {same_as!r}")
    if output != inputs[0].shape:
        refuse("output_same_as", f"the output has shape {list(output)}, and the input {list(inputs[0].shape)}")


def _checked_index(op: Indexed, inputs: Sequence[TensorSpec]) -> TensorSpec:
    spec, shapes = inputs[1], [spec.shape for spec in inputs]
    dtype = _index_dtype(spec)
    if spec.same_as is not None:
        refuse("inputs[1]", "an index tensor cannot be the same as another input")
    if BY_DTYPE[dtype].name not in INDEX_DTYPES:
        refuse("inputs[1]", f"an index tensor's dtype is one of {', '.join(INDEX_DTYPES)}, not {dtype}")
    # Elements that share a slot would repeat an index, unless the values say otherwise.
    spec.layout.check(spec.shape, dtype, written=op.writes_by_index and spec.values is None)
    indices = index_rules(op, inputs)
    if op._different_indices(shapes) > indices.reach:
        refuse("inputs[1]", f"{dtype} cannot hold {op._different_indices(shapes)} different indices")
    if spec.values is not None:
        if len(spec.values) != prod(spec.shape):
            refuse(
                "inputs[1].values", f"has {len(spec.values)} entries for an index tensor of shape {list(spec.shape)}"
            )
        indices.check(spec.values)
        if spec.layout.has_gaps and spec._storage_size() <= _LARGEST_CHECKED_VIEW:
            values = np.array(spec.values, np.int64).reshape(spec.shape)
            if (as_held(values, spec.layout) != values).any():
                refuse("inputs[1].values", f"they differ between elements that share a slot in {spec.layout}")
    return spec if spec.dtype is not None else replace(spec, dtype=dtype)


def _index_dtype(spec: TensorSpec) -> DType:
    return DEFAULT_INDEX_DTYPE if spec.dtype is None else spec.dtype


def index_rules(op: Op, inputs: Sequence[TensorSpec]) -> Indices:
    assert isinstance(op, Indexed)
    shapes = [spec.shape for spec in inputs]
    return Indices(shapes[1], _index_dtype(inputs[1]), op.index_limit(shapes), op.line_dim(shapes), op.writes_by_index)


def as_held(values: Array, layout: Layout) -> Array:
    """What is left of them in a view, in which several elements may share a slot."""
    if not layout.has_gaps:
        return values
    if layout.storage_size(values.shape) > _LARGEST_CHECKED_VIEW:  # too vast to allocate
        _, first, same = np.unique(layout.positions(values.shape).ravel(), return_index=True, return_inverse=True)
        return values.ravel()[first[same]].reshape(values.shape)
    storage = np.zeros(layout.storage_size(values.shape), values.dtype)
    layout.write(storage, values.shape, values.shape, values)
    return layout.read(storage, values.shape, values.shape).copy()


@lru_cache(_CACHED_INDICES)
def indices_of(op: Op, inputs: tuple[TensorSpec, ...]) -> Array:
    """As int64. Where a case lists none, they depend on nothing but the op and the shapes, in every release."""
    spec, shapes = inputs[1], [spec.shape for spec in inputs]
    if spec.values is None:
        seed = crc32(repr((op._key(), shapes)).encode())
        signs = Signs.MIXED if op.is_raw(shapes) else Signs.POSITIVE
        values = index_rules(op, inputs).made(Pattern.SCATTERED, signs, seed)
    else:
        values = np.array(spec.values, np.int64).reshape(spec.shape)
    values = as_held(values, spec.layout)
    values.flags.writeable = False
    return values
