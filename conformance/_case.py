"""A case: one op on tensors of given shapes, layouts and dtype. It holds no data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import blake2b
from itertools import groupby
from math import prod
from typing import Any

import numpy as np

from tensor_conformance._dtypes import BY_DTYPE, DType, ElementType, element_type
from tensor_conformance._fields import Shape, fields_of, per_dim, refuse, sequence, settle
from tensor_conformance.layouts import Buffer, Layout
from tensor_conformance.ops import Op, _pad_value


@dataclass(frozen=True, init=False)
class TensorSpec:
    """A tensor's shape and layout. `allocated` is the larger shape that a dynamic tensor was allocated at."""

    shape: Shape
    layout: Layout
    allocated: Shape

    def __init__(self, shape: Sequence[int], layout: Layout | None = None, allocated: Sequence[int] | None = None):
        shape = per_dim("shape", shape)
        layout = Buffer() if layout is None else layout
        if not isinstance(layout, Layout):
            refuse("layout", f"{layout!r} is not a layout instance")
        allocated = shape if allocated is None else per_dim("allocated", allocated)
        if allocated != shape:
            if len(allocated) != len(shape) or any(a < n for a, n in zip(allocated, shape, strict=True)):
                refuse("allocated", f"shape {list(shape)} does not fit in {list(allocated)}")
            if layout.has_gaps:
                refuse("allocated", f"a {layout.kind} tensor cannot be dynamic")
            if layout.storage_size(shape) > layout.storage_size(allocated):
                refuse("allocated", f"in {layout}, {list(shape)} takes more storage than {list(allocated)}")
        settle(self, shape=shape, layout=layout, allocated=allocated)

    def _storage_size(self) -> int:
        return self.layout.storage_size(self.allocated)

    def __str__(self) -> str:
        inside = f" in {list(self.allocated)}" if self.allocated != self.shape else ""
        return f"{list(self.shape)}{inside} {self.layout}"


@dataclass(frozen=True, init=False)
class Case:
    """One call. The outputs' shapes follow from the op; an impossible case raises `ValueError`."""

    op: Op
    dtype: DType
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]

    def __init__(
        self,
        op: Op,
        dtype: Any,
        inputs: Sequence[TensorSpec],
        output_layout: Layout | Sequence[Layout] | None = None,
        *,
        output_allocated: Sequence[Sequence[int]] | None = None,
    ) -> None:
        element = element_type(dtype)
        inputs = sequence("inputs", inputs)
        if not isinstance(op, Op):
            refuse("op", f"{op!r} is not an op instance")
        if not all(isinstance(spec, TensorSpec) for spec in inputs):
            refuse("inputs", "each must be a TensorSpec")
        shapes = op.output_shapes([spec.shape for spec in inputs])
        if output_layout is None:
            output_layout = default_output_layout(inputs[0].layout)
        layouts = [output_layout] * len(shapes) if isinstance(output_layout, Layout) else output_layout
        allocated = shapes if output_allocated is None else output_allocated
        for field, values in ("output_layout", layouts), ("output_allocated", allocated):
            if len(sequence(field, values)) != len(shapes):
                refuse(field, f"has {len(values)} entries for {len(shapes)} outputs")
        outputs = tuple(map(TensorSpec, shapes, layouts, allocated))
        for position, spec in enumerate(inputs + outputs):
            spec.layout.check(spec.shape, element.dtype, written=position >= len(inputs))
        op = _with_values_in(op, element)
        padding = op.output_padding()
        if padding is not None and element.to_bits(padding) and any(spec.layout.pads_with_zeros for spec in outputs):
            refuse("output_layout", f"its padding must be zero, so it cannot hold {padding!r}")
        settle(self, op=op, dtype=element.dtype, inputs=inputs, outputs=outputs)

    @property
    def _type(self) -> ElementType:
        return BY_DTYPE[self.dtype]

    @property
    def _tensors(self) -> tuple[TensorSpec, ...]:
        return self.inputs + self.outputs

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
        return any(self._written_counts())

    def _written_counts(self) -> list[int]:
        """How many elements of each output are written."""
        region = self.op.written_region()
        if region is ...:
            return [prod(spec.shape) for spec in self.outputs]
        return [np.broadcast_to(0, spec.shape)[region].size for spec in self.outputs]

    def _is_uniform(self) -> bool:
        """Whether all tensors have one layout, or all are views."""
        first = self.inputs[0].layout
        return all(spec.layout == first or (first.has_gaps and spec.layout.has_gaps) for spec in self._tensors)

    def _is_dynamic(self) -> bool:
        return any(spec.allocated != spec.shape for spec in self._tensors)

    def _has_raw_arguments(self) -> bool:
        return self.op.is_raw(self._shapes)

    def _largest(self) -> int:
        """Elements in the inputs or in the outputs, whichever have more, with padding and gaps counted."""
        return max(sum(map(_footprint, self.inputs)), sum(map(_footprint, self.outputs)))

    def _elements(self) -> int:
        """Logical elements in the largest tensor."""
        return max(prod(spec.shape) for spec in self._tensors)

    @cached_property
    def _digest(self) -> int:
        """Stands for the case in counts and seeds its data, so it must not vary with the host or the release."""
        tensors = [(spec.shape, str(spec.layout), spec.allocated) for spec in self._tensors]
        text = repr((self.op._key(), self._type.name, tensors))
        return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())

    def __str__(self) -> str:
        shown = {field: value for field, value in fields_of(self.op).items() if value is not None}
        arguments = ", ".join(f"{k}={list(v) if isinstance(v, tuple) else v}" for k, v in shown.items())
        inputs, outputs = _listed(self.inputs), _listed(self.outputs)
        return f"{self.op.name}({arguments}) {self._type.name}: {inputs} -> {outputs}"


# What runs as a unit: one case, or a sequence of them on one live backend.
Steps = tuple[Case, ...]


def _with_values_in(op: Op, element: ElementType) -> Op:
    """The op with its pad values in the one form that they have in this type."""
    values = {field: getattr(op, field) for field in op.value_fields if getattr(op, field) is not None}
    return replace(op, **{f: _pad_value.bind(f, value, element) for f, value in values.items()}) if values else op


def _listed(specs: Sequence[TensorSpec]) -> str:
    runs = [(spec, len(list(run))) for spec, run in groupby(specs)]
    return ", ".join(f"{count} x {spec}" if count > 2 else ", ".join([str(spec)] * count) for spec, count in runs)


def _footprint(spec: TensorSpec) -> int:
    # An empty tensor's other extents count too: kernels loop over them, and numpy has limits for them.
    return max(spec._storage_size(), prod(extent or 1 for extent in spec.shape))


def default_output_layout(first_input: Layout) -> Layout:
    return Buffer() if first_input.has_gaps else first_input
