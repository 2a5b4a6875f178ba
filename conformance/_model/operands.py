"""The rules that a case's operands follow, by their roles."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import NamedTuple
from zlib import crc32

import numpy as np

from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.dtypes import TYPES, Array, DType, ElementType
from tensor_conformance._basics.fields import Shape, fields_of, refuse
from tensor_conformance._model.tensor_spec import TensorSpec
from tensor_conformance.layouts import Buffer, Layout, Strided
from tensor_conformance.ops import _BUILT_IN, Graph, Op, Overlapping
from tensor_conformance.ops._base import may_retype
from tensor_conformance.ops._links import key_of, own_dtypes
from tensor_conformance.ops._roles import INDEX_DTYPES, Role
from tensor_conformance.ops._values import Rule, held_exactly

_LARGEST_CHECKED_VIEW = 1 << 24  # slots; a larger one must reach the size limit before it is allocated
_CACHED_VALUES = 8  # each pass of a case asks for the same ones


class Operands(NamedTuple):
    """An op's tensors, the inputs first. While a case is being built, the later ones may still be missing."""

    op: Op
    roles: tuple[Role, ...]
    specs: tuple[TensorSpec, ...]

    def each(self) -> Iterator[tuple[Role, TensorSpec]]:
        return zip(self.roles, self.specs, strict=False)

    @property
    def listed(self) -> list[int]:
        """The positions of those whose values are part of the case."""
        return [position for position, role in enumerate(self.roles) if role.is_listed]

    @property
    def input_shapes(self) -> list[Shape]:
        return [spec.shape for role, spec in self.each() if not role.is_written]

    def with_spec(self, position: int, spec: TensorSpec) -> "Operands":
        return self._replace(specs=(*self.specs[:position], spec, *self.specs[position + 1 :]))

    def rule(self, position: int) -> Rule:
        """Of a listed operand."""

        def values_by_name(name: str) -> Array | None:
            return next((self.values(at) for at, role in enumerate(self.roles) if role.name == name), None)

        dtype = self.specs[position].dtype
        assert dtype is not None
        return self.op._rule_of(self.roles[position], self.input_shapes, dtype, values_by_name)

    def values(self, position: int) -> Array:
        """Of a listed operand, as a read-only array of int64 or float64."""
        return _values(self, position)


@lru_cache(_CACHED_VALUES)
def _values(operands: Operands, position: int) -> Array:
    op, role, spec = operands.op, operands.roles[position], operands.specs[position]
    if spec.values is None:
        # Stored cases rest on this seed. A signature's sizes may depend on the values, so they cannot be part of it.
        key = (op.name, role.name, spec.shape) if op._names_its_operands else (key_of(op), operands.input_shapes)
        values = operands.rule(position).fixed(crc32(repr(key).encode()), op.is_raw(operands.input_shapes))
    else:
        assert spec.dtype is not None
        values = held_exactly(spec.values, spec.dtype).reshape(spec.shape)
    values = np.array(as_held(values, spec.layout))
    values.flags.writeable = False
    return values


def allowed_dtypes(op: Op, role: Role) -> Sequence[str]:
    """Those that the operand may have, the default first. With none, it has the case's."""
    return INDEX_DTYPES if role.is_indexing else own_dtypes(op, role)


def free_dims(op: Op, role: Role) -> list[bool] | None:
    """For a view in which only some dims have a stride of their own, whether each does."""
    if not isinstance(role.strided, str) or not role.strided:
        return None
    return [dim.extent.text in role.free_words for dim, _ in role.extents(fields_of(op))]


def typed(op: Op, role: Role, spec: TensorSpec, element: ElementType) -> TensorSpec:
    """With its dtype in the one form that it has in a case: None where it is the case's, and its role names none."""
    dtype: DType | None
    if names := allowed_dtypes(op, role):
        dtype = TYPES[names[0]].dtype if spec.dtype is None else spec.dtype
    else:
        dtype = op.result_dtype(element.dtype) if role.is_written and not isinstance(op, Graph) else element.dtype
        dtype = dtype if role.is_listed or dtype != element.dtype else None
    return spec if dtype is spec.dtype else replace(spec, dtype=dtype)


def pitched(op: Op, role: Role, spec: TensorSpec) -> TensorSpec:
    """With the nearest view that its role allows, if it is a view."""
    free = free_dims(op, role)
    if free is None or not isinstance(spec.layout, Strided):
        return spec
    return replace(spec, layout=spec.layout._pitched(spec.shape, free))


def checked(operands: Operands, element: ElementType, start: int = 0) -> Operands:
    """With those from `start` on in the one form that they have in a case. Raises `ValueError` with the reason."""
    op = operands.op
    for position in range(start, len(operands.specs)):
        role, given = operands.roles[position], operands.specs[position]
        if not op._names_its_operands and not role.is_listed and _is_plain(op, role, given):
            given.layout.check(given.shape, element.dtype, written=role.is_written)
            continue
        place = role.name if op._names_its_operands or role.is_written else f"inputs[{position}]"
        spec = typed(op, role, given, element)
        names = allowed_dtypes(op, role) or [spec._dtype_name() or element.name]
        if given.values is not None and not role.is_listed:
            refuse(place, f"it has `values`, and is not an index tensor of {op.name}")
        if given.dtype is not None and given._dtype_name() not in names:
            refuse(place, f"its dtype is {given.dtype}, and must be {'one of ' * bool(names[1:])}{', '.join(names)}")
        if spec is not given:
            operands = operands.with_spec(position, spec)
        if (free := free_dims(op, role)) is not None:
            _require_pitched(place, role, spec, free)
        if role.is_listed:
            _require_values(place, operands, position)
            continue
        if spec.same_as is not None and not role.is_written:
            _require_same(place, operands, position)
        spec.layout.check(spec.shape, element.dtype if spec.dtype is None else spec.dtype, written=role.is_written)
    return operands


def _is_plain(op: Op, role: Role, spec: TensorSpec) -> bool:
    """As most are: it only holds data, of the case's dtype."""
    has_extras = spec.dtype is not None or spec.values is not None or spec.same_as is not None
    return not has_extras and role.dtype is None and not (role.is_written and may_retype(type(op)))


def _require_same(place: str, operands: Operands, position: int) -> None:
    spec = operands.specs[position]
    assert spec.same_as is not None
    if spec.same_as >= position or operands.specs[spec.same_as].same_as is not None:
        refuse(place, f"same_as must name an earlier input that has no same_as itself, not {spec.same_as}")
    if replace(spec, same_as=None) != operands.specs[spec.same_as]:
        refuse(place, f"it must have the shape, layout and allocation of input {spec.same_as}, to be the same")


def _require_pitched(place: str, role: Role, spec: TensorSpec, free: Sequence[bool]) -> None:
    layout = spec.layout
    is_view = isinstance(layout, Strided) and len(layout.strides) == len(free) and layout._is_pitched(spec.shape, free)
    if layout != Buffer() and not is_view:
        refuse(place, f"only the stride of {role.strided} is free, so {list(spec.shape)} cannot be {layout}")


def _require_values(place: str, operands: Operands, position: int) -> None:
    spec, rule = operands.specs[position], operands.rule(position)
    if spec.same_as is not None:
        refuse(place, "an index tensor cannot be the same as another input")
    # Elements that share a slot would repeat a value, unless the values say otherwise.
    role = operands.roles[position]
    is_written = role.is_written or (not role.may_repeat and spec.values is None)
    spec.layout.check(spec.shape, rule.dtype, written=is_written)
    try:
        rule.require_possible(is_listed=spec.values is not None)
    except ValueError as error:
        refuse(place, str(error))
    if spec.values is None:
        return
    if len(spec.values) != prod(spec.shape):
        refuse(f"{place}.values", f"has {len(spec.values)} entries for a tensor of shape {list(spec.shape)}")
    try:
        rule.check(values := held_exactly(spec.values, rule.dtype).reshape(spec.shape))
    except ValueError as error:
        refuse(f"{place}.values", str(error))
    is_small_view = spec.layout.has_gaps and spec._storage_size() <= _LARGEST_CHECKED_VIEW
    if is_small_view and (as_held(values, spec.layout) != values).any():
        refuse(f"{place}.values", f"they differ between elements that share a slot in {spec.layout}")


@cached
def aliasing_of(op_type: type[Op]) -> tuple[str, ...]:
    """The kinds that it can have, as `Supports` names them."""
    if issubclass(op_type, Overlapping):
        return "in_place", "overlap"
    if op_type._names_its_operands or may_retype(op_type) or any(r.is_beside for r in op_type._declared_roles()):
        return ()
    if op_type.input_counts[-1] > 1:
        return ("inputs",)
    # Someone's own op can, wherever its output has the input's shape. Rows have never meant that of a built-in one.
    return () if op_type in _BUILT_IN.values() else ("in_place",)


def can_run_in_place(op_type: type[Op]) -> bool:
    return "in_place" in aliasing_of(op_type)


def require_in_place(op: Op, inputs: Sequence[TensorSpec], output: Shape, same_as: object) -> None:
    if not can_run_in_place(type(op)):
        refuse("output_same_as", f"{op.name} cannot run within one tensor; copy_offset can")
    if len(op.output_shapes([inputs[0].shape])) > 1:
        refuse("output_same_as", f"{op.name} has several outputs here")
    if type(same_as) is not int or same_as != 0:
        refuse("output_same_as", f"there is only input 0, not {same_as!r}")
    if output != inputs[0].shape:
        refuse("output_same_as", f"the output has shape {list(output)}, and the input {list(inputs[0].shape)}")


def holding(spec: TensorSpec, values: Array) -> TensorSpec:
    return replace(spec, values=tuple(as_held(values, spec.layout).ravel().tolist()))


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
