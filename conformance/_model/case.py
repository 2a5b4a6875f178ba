"""A case: one op on tensors of given shapes, layouts and dtype. It holds no data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from itertools import groupby, pairwise
from math import prod
from typing import Any, TypeVar

import numpy as np

from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.dtypes import BY_DTYPE, Array, DType, ElementType, element_type
from tensor_conformance._basics.fields import Shape, refuse, sequence, settle
from tensor_conformance._model.operands import Operands, checked, require_in_place, typed
from tensor_conformance._model.probing import measured, written_counts
from tensor_conformance._model.tensor_spec import TensorSpec as TensorSpec
from tensor_conformance.layouts import Buffer, Layout, Strided
from tensor_conformance.ops import Indexed, Op, Overlapping, _pad_value
from tensor_conformance.ops._base import lead_position, may_convert
from tensor_conformance.ops._links import dtypes_along, key_of, links_of, op_in_words, with_links
from tensor_conformance.ops._roles import Role
from tensor_conformance.ops._signatures.variables import label_of
from tensor_conformance.ops.convert import converted, is_defined

T = TypeVar("T")

_INT32_OFFSETS = 1 << 31
# A vast view has few elements in much storage, which is mapped lazily. Each element may cost several pages.
_MOST_VAST_ELEMENTS, _LEAST_VAST_SLOTS = 1 << 18, 1 << 20
_MOST_VAST_BYTES = 1 << 39  # several times 2^32 of the widest elements, and a small part of the address space


@dataclass(frozen=True, init=False)
class Case:
    """One call. The outputs' shapes follow from the op; an impossible case raises `ValueError`."""

    op: Op
    dtype: DType
    """Of the operands that have none of their own."""

    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]

    knobs: tuple[tuple[str, Any], ...]
    """The value of each of a row's knobs, by name. One that is left out has the row's first."""

    def __init__(
        self,
        op: Op,
        dtype: Any,
        inputs: Sequence[TensorSpec],
        output_layout: Layout | Sequence[Layout] | None = None,
        *,
        output_allocated: Sequence[Sequence[int]] | None = None,
        output_same_as: int | None = None,
        outputs: Sequence[TensorSpec] | None = None,
        knobs: Mapping[str, Any] | Iterable[tuple[str, Any]] = (),
    ) -> None:
        """`outputs` gives them whole, in place of the three keywords before it."""
        element, inputs = element_type(dtype), _specs("inputs", inputs)
        if not isinstance(op, Op):
            refuse("op", f"{op!r} is not an op instance")
        shapes = op.output_shapes([spec.shape for spec in inputs])
        roles = op._roles(len(inputs), len(shapes))
        operands = checked(Operands(op, roles, inputs), element)
        inputs = operands.specs
        if outputs is None:
            if op._names_its_operands:
                written = zip(roles[len(inputs) :], shapes, strict=True)
                plain = [typed(op, role, TensorSpec(shape), element) for role, shape in written]
                op = measured(operands._replace(specs=(*inputs, *plain)), element.dtype)
            outputs = _outputs_of(op, inputs, output_layout, output_allocated, output_same_as)
        elif len(outputs := _specs("outputs", outputs)) != len(shapes):
            refuse("outputs", f"has {len(outputs)} entries for {len(shapes)} outputs")
        operands = checked(Operands(op, roles, (*inputs, *outputs)), element, len(inputs))
        op, outputs = measured(operands, element.dtype), operands.specs[len(inputs) :]
        shapes = op.infer_shapes(()) if op._names_its_operands else shapes
        for role, spec, shape in zip(roles[len(inputs) :], outputs, shapes, strict=True):
            if spec.shape != shape:
                refuse(role.name, f"it has the shape {list(spec.shape)}, where {op.name} gives {list(shape)}")
        if (same_as := outputs[0].same_as) is not None:
            require_in_place(op, inputs, shapes[0], same_as)
            if replace(outputs[0], same_as=None) != inputs[0]:
                refuse("output_same_as", "the output must then have the input's layout and allocation")
        op = _with_values_in(op, element)
        padding = op.output_padding()
        if padding is not None and element.to_bits(padding) and any(spec.layout.pads_with_zeros for spec in outputs):
            refuse("output_layout", f"its padding must be zero, so it cannot hold {padding!r}")
        settle(self, op=op, dtype=element.dtype, inputs=inputs, outputs=outputs, knobs=_knobs(knobs))
        if not shares_a_dtype(type(op)):
            settle(self, dtype=self._type_of(self._lead).dtype)

    def __getstate__(self) -> dict[str, Any]:
        """Without the roles, which another process has its own of."""
        return {name: value for name, value in vars(self).items() if name != "_operands"}

    @property
    def _type(self) -> ElementType:
        return BY_DTYPE[self.dtype]

    @property
    def _tensors(self) -> tuple[TensorSpec, ...]:
        return self.inputs + self.outputs

    @cached_property
    def _operands(self) -> Operands:
        return Operands(self.op, self.op._roles(len(self.inputs), len(self.outputs)), self._tensors)

    @property
    def _roles(self) -> tuple[Role, ...]:
        return self._operands.roles

    @property
    def _lead_position(self) -> int:
        return lead_position(self.op)

    @property
    def _lead(self) -> TensorSpec:
        """The operand by which cases are sorted into ranks, layouts and sizes: mostly the first input."""
        return self._tensors[self._lead_position]

    @property
    def _data_tensors(self) -> tuple[TensorSpec, ...]:
        """All but indices and the like."""
        return tuple(spec for role, spec in self._operands.each() if not role.is_listed)

    @property
    def _index(self) -> TensorSpec | None:
        return self.inputs[1] if isinstance(self.op, Indexed) else None

    def _indices(self) -> Array:
        return self._operands.values(1)

    def _arranged(self, inputs: Sequence[T], outputs: Sequence[T]) -> tuple[list[T], list[T]]:
        """One thing for each tensor, as a backend gets them: with None for each optional operand that is absent."""
        declared = self.op._declared_roles()
        if not self.op._names_its_operands or len(declared) == len(self._roles):
            return list(inputs), list(outputs)
        given: dict[Role, Any] = dict.fromkeys(declared) | dict(zip(self._roles, [*inputs, *outputs], strict=True))
        return [given[r] for r in declared if not r.is_written], [given[r] for r in declared if r.is_written]

    def _type_of(self, spec: TensorSpec) -> ElementType:
        return BY_DTYPE[self.dtype if spec.dtype is None else spec.dtype]

    def _conversions(self) -> tuple[ElementType, ...]:
        """The types that an element is converted to, in turn."""
        if not may_convert(type(self.op)):
            return ()
        results = zip(links_of(self.op), dtypes_along(self.op, self.dtype)[1:], strict=True)
        return tuple(BY_DTYPE[dtype] for link, dtype in results if may_convert(type(link)))

    def _aliasing(self) -> str:
        """As `Supports` names it, or "none"."""
        if self.outputs[0].same_as is None:
            return "none" if all(spec.same_as is None for spec in self.inputs) else "inputs"
        if not isinstance(self.op, Overlapping):  # the whole output is the whole input
            return "in_place"
        ((source, destination, extent),) = self.op.boxes(self._shapes)
        boxes_meet = all(abs(a - b) < n for a, b, n in zip(source, destination, extent, strict=True))
        return "overlap" if boxes_meet else "in_place"

    def _keeps_destination(self) -> bool:
        """Whether the output arrives holding data, of which the op writes only some."""
        return self.op.written_region() is not ... or (isinstance(self.op, Indexed) and self.op.writes_by_index)

    def _written_region(self) -> Any:
        if isinstance(self.op, Indexed) and self.op.writes_by_index:
            return self.op.written_at(self._indices())
        return self.op.written_region()

    @property
    def _shapes(self) -> list[Shape]:
        return [spec.shape for spec in self.inputs]

    def _is_empty(self) -> bool:
        return any(0 in spec.shape for spec in self._tensors)

    def _moves_nothing(self) -> bool:
        """True as well where just one piece, or the copied box, is empty."""
        return self._is_empty() or not self._writes()

    def _writes(self) -> bool:
        """Whether any output element is written."""
        return any(self._written_counts)

    @cached_property
    def _written_counts(self) -> list[int]:
        """How many elements of each output are written."""
        if self.op._names_its_operands:
            return written_counts(self._operands, self.dtype)
        region = self._written_region()
        if region is ...:
            return [prod(spec.shape) for spec in self.outputs]
        nothing = np.empty((), np.dtype([]))  # indexing by an array copies, and these items take no memory
        return [np.broadcast_to(nothing, spec.shape)[region].size for spec in self.outputs]

    def _is_uniform(self) -> bool:
        """Whether all tensors of data have one layout, or all are views."""
        first = self._lead.layout
        return all(spec.layout == first or (first.has_gaps and spec.layout.has_gaps) for spec in self._data_tensors)

    def _is_dynamic(self) -> bool:
        return any(spec.allocated != spec.shape for spec in self._tensors)

    def _has_raw_arguments(self) -> bool:
        operands = self._operands
        signed = (at for at in operands.listed if min(self._tensors[at].values or [0]) < 0)
        return self.op.is_raw(self._shapes) or any(
            (operands.rule(at).from_the_start(operands.values(at)) != operands.values(at)).any() for at in signed
        )

    def _largest(self) -> int:
        """Elements in the inputs or in the outputs, whichever have more, with padding and gaps counted.

        The gaps of a vast view take no memory, and do not count.
        """
        return max(sum(map(self._held, self.inputs)), sum(map(self._held, self.outputs)))

    def _held(self, spec: TensorSpec) -> int:
        return _extent(spec) if self._is_vast(spec) else max(spec._storage_size(), _extent(spec))

    def _largest_with_gaps(self) -> int:
        return max(self._largest(), *(spec._storage_size() for spec in self._tensors))

    @cached_property
    def _is_past_32_bits(self) -> bool:
        """Whether some offset, in elements or in bytes, is too large for an int32."""
        return any(s._storage_size() * self._type_of(s).dtype.itemsize > _INT32_OFFSETS for s in self._tensors)

    def _is_vast(self, spec: TensorSpec) -> bool:
        """Whether this tensor of the case is a vast view."""
        if not isinstance(spec.layout, Strided) or not self._is_past_32_bits or _extent(spec) > _MOST_VAST_ELEMENTS:
            return False
        return _LEAST_VAST_SLOTS < spec._storage_size() <= _MOST_VAST_BYTES // self._type_of(spec).dtype.itemsize

    def _elements(self) -> int:
        """Logical elements in the largest tensor."""
        return max(prod(spec.shape) for spec in self._tensors)

    @cached_property
    def _digest(self) -> int:
        """Stands for the case in counts and seeds its data, so it must not vary with the host or the release."""
        text = repr((key_of(self.op), self._type.name, [spec._key() for spec in self._tensors], *self.knobs))
        return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())

    def __str__(self) -> str:
        if self.op._names_its_operands:
            named = [f"{role.name} {spec}".replace(f" {Buffer()}", "") for role, spec in self._operands.each()]
            inputs, outputs = ", ".join(named[: len(self.inputs)]), ", ".join(named[len(self.inputs) :])
        else:
            inputs, outputs = _listed(self.inputs), _listed(self.outputs)
        dtype = f" {self._type.name}" if shares_a_dtype(type(self.op)) else ""
        knobs = "".join(f" {name}={value}" for name, value in self.knobs)
        return f"{op_in_words(self.op)}{dtype}{knobs}: {f'{inputs} -> {outputs}'.lstrip()}"


# What runs as a unit: one case, or a sequence of them on one live backend.
Steps = tuple[Case, ...]


@cached
def shares_a_dtype(op_type: type[Op]) -> bool:
    """Whether any operand takes its dtype from the case. If none does, the case's is that of the lead."""
    return any(role.dtype is None and not role.is_indexing for role in op_type._declared_roles())


def _specs(field: str, given: Sequence[TensorSpec]) -> tuple[TensorSpec, ...]:
    specs = sequence(field, given)
    if not all(isinstance(spec, TensorSpec) for spec in specs):
        refuse(field, "each must be a TensorSpec")
    return specs


def _knobs(given: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> tuple[tuple[str, Any], ...]:
    return tuple((name, label_of(value)) for name, value in sorted(dict(given).items()))


def _outputs_of(
    op: Op,
    inputs: Sequence[TensorSpec],
    layout: Layout | Sequence[Layout] | None,
    allocated: Sequence[Sequence[int]] | None,
    same_as: int | None,
) -> list[TensorSpec]:
    shapes = op.infer_shapes([spec.shape for spec in inputs])
    if same_as is not None:
        require_in_place(op, inputs, shapes[0], same_as)
        layout = inputs[0].layout if layout is None else layout
        allocated = [inputs[0].allocated] if allocated is None else allocated
    if layout is None:
        layout = Buffer() if op._names_its_operands else default_output_layout(inputs[0].layout)
    layouts = [layout] * len(shapes) if isinstance(layout, Layout) else layout
    allocated = shapes if allocated is None else allocated
    for field, values in ("output_layout", layouts), ("output_allocated", allocated):
        if len(sequence(field, values)) != len(shapes):
            refuse(field, f"has {len(values)} entries for {len(shapes)} outputs")
    return [TensorSpec(*spec, same_as=same_as) for spec in zip(shapes, layouts, allocated, strict=True)]


def _with_values_in(op: Op, element: ElementType) -> Op:
    """The op with each pad value in the one form that it has in the type that it meets."""
    if not any(link.value_fields for link in links_of(op)):
        return op
    links, types = [], [BY_DTYPE[dtype] for dtype in dtypes_along(op, element.dtype)]
    for position, link in enumerate(links_of(op)):
        values = {field: value for field in link.value_fields if (value := getattr(link, field)) is not None}
        values = {field: _pad_value.bind(field, value, types[position]) for field, value in values.items()}
        for field, value in values.items():
            _require_convertible(field, value, types[position:])
        links.append(replace(link, **values) if values else link)
    return with_links(op, links)


def _require_convertible(field: str, value: Any, types: Sequence[ElementType]) -> None:
    for before, after in pairwise(types):
        if after is not before and not is_defined(value, after):
            refuse(field, f"{value!r} has no defined result in {after.name}, to which the chain converts it")
        value = converted(np.array(value, before.dtype), after)[()] if after is not before else value


def _listed(specs: Sequence[TensorSpec]) -> str:
    runs = [(spec, len(list(run))) for spec, run in groupby(specs)]
    return ", ".join(f"{count} x {spec}" if count > 2 else ", ".join([str(spec)] * count) for spec, count in runs)


def _extent(spec: TensorSpec) -> int:
    # An empty tensor's other extents count too: kernels loop over them, and numpy has limits for them.
    return prod(extent or 1 for extent in spec.shape)


def default_output_layout(first_input: Layout) -> Layout:
    return Buffer() if first_input.has_gaps else first_input
