"""A case: one op on tensors of given shapes, layouts and dtype. It holds no data."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from hashlib import blake2b
from itertools import groupby, pairwise
from math import prod
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance._basics.caching import cached, cached_property
from tensor_conformance._basics.dtypes import BY_DTYPE, Array, DType, ElementType, element_type
from tensor_conformance._basics.fields import Shape, refuse, sequence, settle
from tensor_conformance._model.breach import Breach, as_sent
from tensor_conformance._model.operands import Operands, checked, require_in_place, typed
from tensor_conformance._model.probing import measured, written_counts
from tensor_conformance._model.symbols import (
    Expressions,
    checked_expressions,
    in_symbols,
    of_link,
    sizes_in,
    stand_in,
    values_on,
)
from tensor_conformance._model.tensor_spec import TensorSpec as TensorSpec
from tensor_conformance.layouts import Buffer, Layout
from tensor_conformance.ops import Dataflow, Indexed, Op, _pad_value, dataflow
from tensor_conformance.ops._base import lead_position
from tensor_conformance.ops._indexed import writes_by_index
from tensor_conformance.ops._links import Composite, dtypes_along, key_of, links_of, op_in_words, with_links
from tensor_conformance.ops._roles import Role
from tensor_conformance.ops._signatures.variables import label_of
from tensor_conformance.ops.convert import converted, is_defined

_INT32_OFFSETS = 1 << 31
_MOST_PLACES = 1 << 24  # that are listed just to be counted. With more, an op is taken to write each input element.
_PICKLED = {
    *("op", "dtype", "inputs", "outputs", "knobs", "expressions", "broken"),
    *("_digest", "_written_counts", "_is_past_32_bits"),
}


class _Typed(NamedTuple):
    shape: Shape
    dtype: DType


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

    expressions: Expressions
    """The arguments that follow the inputs' `symbols`, such as `("shape[0]", "2 * in0.shape[0]")`. See `op_on`."""

    broken: Breach | None
    """Of an invalid call: the rule that it breaks, and the change to this valid one that does so."""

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
        expressions: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        broken: Breach | None = None,
    ) -> None:
        """`outputs` gives them whole, in place of the three keywords before it."""
        element, inputs = element_type(dtype), _specs("inputs", inputs)
        if not isinstance(op, Op):
            refuse("op", f"{op!r} is not an op instance")
        shapes = op.output_shapes([spec.shape for spec in inputs])
        if isinstance(op, Composite):
            op._require_fit(element)
        operands = checked(Operands(op, op._roles(len(inputs), len(shapes)), inputs), element)
        inputs = operands.specs
        if outputs is None:
            op = _with_returned_sizes(operands, shapes, element)
            outputs = _outputs_of(op, inputs, output_layout, output_allocated, output_same_as)
        elif len(outputs := _specs("outputs", outputs)) != len(shapes):
            refuse("outputs", f"has {len(outputs)} entries for {len(shapes)} outputs")
        operands = checked(Operands(op, operands.roles, (*inputs, *outputs)), element, len(inputs))
        op, outputs = measured(operands, element.dtype), operands.specs[len(inputs) :]
        _require_outputs(op, operands, op.infer_shapes(()) if op._names_its_operands else shapes)
        op = _with_values_in(op, element)
        padding = op.output_padding()
        if padding is not None and element.to_bits(padding) and any(spec.layout.pads_with_zeros for spec in outputs):
            refuse("output_layout", f"its padding must be zero, so it cannot hold {padding!r}")
        settle(self, op=op, dtype=element.dtype, inputs=inputs, outputs=outputs, knobs=_knobs(knobs))
        if not shares_a_dtype(type(op)):
            settle(self, dtype=self._lead.dtype)
        settle(self, _operands=Operands(op, operands.roles, operands.specs), _sizes=sizes_in(inputs))
        settle(self, expressions=checked_expressions(expressions, op, inputs) if expressions else (), broken=broken)
        self._sent  # noqa: B018  # which checks the breach

    def op_on(self, shapes: Sequence[Sequence[Any]], link: int = 0) -> Op:
        """The op, or that link of it, with its `expressions` worked out on these shapes of its own inputs.

        An extent may be anything that has `+`, `-`, `*` and `//`, such as a `torch.SymInt`. The result then holds such
        values, or the -1 of a reshape, so only its fields may be used.
        """
        op, texts = links_of(self.op)[link], of_link(self.expressions, link)
        return stand_in(op, values_on(op, texts, shapes)) if texts else op

    @cached_property
    def dataflow(self) -> Dataflow:
        """The op as nodes, with the shape and the dtype of each value."""
        typed = [_Typed(spec.shape, self._type_of(spec).dtype) for spec in self._tensors]
        return dataflow(self.op, typed[: len(self.inputs)], typed[len(self.inputs) :])

    def __getstate__(self) -> dict[str, Any]:
        """Without the roles and the types, which another process has its own of."""
        return {name: value for name, value in vars(self).items() if name in _PICKLED}

    def _with_breach(self, breach: Breach | None) -> "Case":
        """Raises `ValueError` if that does not make an invalid call of it."""
        case = object.__new__(Case)
        settle(case, op=self.op, dtype=self.dtype, inputs=self.inputs, outputs=self.outputs, knobs=self.knobs)
        settle(case, expressions=self.expressions, broken=breach)
        case._sent  # noqa: B018
        return case

    @property
    def _valid(self) -> "Case":
        return self._with_breach(None) if self.broken else self

    @property
    def _sent(self) -> "Case":
        """What the backend gets."""
        return self._with_its_changes if self.broken else self

    @cached_property
    def _with_its_changes(self) -> "Case":
        assert self.broken
        operands, count, sent = (
            as_sent(self._operands, self.broken, self._type),
            len(self.inputs),
            object.__new__(_Sent),
        )
        settle(sent, op=operands.op, dtype=self.dtype, inputs=operands.specs[:count], outputs=operands.specs[count:])
        settle(sent, knobs=self.knobs, broken=self.broken, _operands=operands, _digest=self._digest)
        settle(sent, expressions=(), _origin=self._valid)
        return sent

    @cached_property
    def _type(self) -> ElementType:
        return BY_DTYPE[self.dtype]

    @cached_property
    def _tensors(self) -> tuple[TensorSpec, ...]:
        return self.inputs + self.outputs

    @cached_property
    def _operands(self) -> Operands:
        return Operands(self.op, self.op._roles(len(self.inputs), len(self.outputs)), self._tensors)

    @cached_property
    def _roles(self) -> tuple[Role, ...]:
        return self._operands.roles

    @cached_property
    def _lead(self) -> TensorSpec:
        """The operand by which cases are sorted into ranks, layouts and sizes: mostly the first input."""
        return self._tensors[lead_position(self.op)]

    @property
    def _data_tensors(self) -> tuple[TensorSpec, ...]:
        """All but indices and the like."""
        return tuple(spec for role, spec in self._operands.each() if not role.is_beside)

    @property
    def _index(self) -> TensorSpec | None:
        return self.inputs[1] if isinstance(self.op, Indexed) else None

    def _indices(self) -> Array:
        return self._operands.values(1)

    def _type_of(self, spec: TensorSpec) -> ElementType:
        return self._type if spec.dtype is None else BY_DTYPE[spec.dtype]

    def _written_region(self) -> Any:
        return self.op.written_at(self._indices()) if writes_by_index(self.op) else self.op.written_region()

    @property
    def _shapes(self) -> list[Shape]:
        return [spec.shape for spec in self.inputs]

    @cached_property
    def _written_counts(self) -> list[int]:
        """How many elements of each output are written."""
        if self.op._names_its_operands:
            return written_counts(self._operands, self.dtype)
        if writes_by_index(self.op) and prod(self._lead.shape) > _MOST_PLACES:
            return [min(prod(self._lead.shape), prod(self.outputs[0].shape))]
        region = self._written_region()
        if region is ...:
            return [prod(spec.shape) for spec in self.outputs]
        nothing = np.empty((), np.dtype([]))  # indexing by an array copies, and these items take no memory
        return [np.broadcast_to(nothing, spec.shape)[region].size for spec in self.outputs]

    @cached_property
    def _is_past_32_bits(self) -> bool:
        """Whether some offset, in elements or in bytes, is too large for an int32."""
        return max([spec._slots * self._type_of(spec).dtype.itemsize for spec in self._tensors]) > _INT32_OFFSETS

    @cached_property
    def _sizes(self) -> dict[str, int]:
        """The extent that each symbol stands for."""
        return sizes_in(self.inputs)

    @cached_property
    def _program(self) -> Hashable:
        """Equal for the cases that differ only in their sizes, and in the indices that are no constants."""
        links = [link._identity() for link in in_symbols(self.op, self.expressions)]
        tensors = [(spec.layout, spec._dtype_name(), spec.same_as, spec.constant) for spec in self._tensors]
        shapes = [spec.symbolic_shape for spec in self.inputs]
        whole = (self.op.name, self.op._wiring()) if isinstance(self.op, Composite) else ()
        return *whole, *links, self._type.name, *tensors, *shapes, self.knobs

    @cached_property
    def _digest(self) -> int:
        """Stands for the case in counts and seeds its data, so it must not vary with the host or the release."""
        tensors = [spec._key for spec in self._tensors]
        text = repr((key_of(self.op), self._type.name, tensors, *self.knobs, *self.expressions))
        text += repr(self.broken.changes) if self.broken else ""
        return int.from_bytes(blake2b(text.encode(), digest_size=8).digest())

    def __str__(self) -> str:
        return f"{self._sent._in_words()}, which breaks {self.broken.rule}" if self.broken else self._in_words()

    def _in_words(self) -> str:
        if self.op._names_its_operands:
            named = [f"{role.name} {spec}".replace(f" {Buffer()}", "") for role, spec in self._operands.each()]
            inputs, outputs = ", ".join(named[: len(self.inputs)]), ", ".join(named[len(self.inputs) :])
        else:
            inputs, outputs = _listed(self.inputs), _listed(self.outputs)
        dtype = f" {self._type.name}" if shares_a_dtype(type(self.op)) else ""
        knobs = "".join(f" {name}={value}" for name, value in self.knobs)
        stated = ", ".join(f"{name} = {text}" for name, text in self.expressions)
        tensors = f"{inputs} -> {outputs}{stated and ', where '}{stated}"
        return f"{op_in_words(self.op)}{dtype}{knobs}: {tensors.lstrip()}"


class _Sent(Case):
    """An invalid case with the arguments and tensors that do not fit. Nothing may be worked out from those."""

    _origin: Case

    @property
    def _valid(self) -> Case:
        return self._origin

    @property
    def _sent(self) -> Case:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return attrgetter("_sent"), (self._origin._with_breach(self.broken),)


# What runs as a unit: one case, or a sequence of them on one live backend.
Steps = tuple[Case, ...]


@cached
def shares_a_dtype(op_type: type[Op]) -> bool:
    """Whether any operand takes its dtype from the case. If none does, the case's is that of the lead."""
    return any(role.dtype is None and not role.is_indexing for role in op_type._declared_roles())


def _specs(field: str, given: Sequence[TensorSpec]) -> tuple[TensorSpec, ...]:
    specs = sequence(field, given)
    for spec in specs:
        if not isinstance(spec, TensorSpec):
            refuse(field, "each must be a TensorSpec")
    return specs


def _knobs(given: Mapping[str, Any] | Iterable[tuple[str, Any]]) -> tuple[tuple[str, Any], ...]:
    return tuple((name, label_of(value)) for name, value in sorted(dict(given).items())) if given else ()


def _with_returned_sizes(inputs: Operands, shapes: Sequence[Shape], element: ElementType) -> Op:
    """A signature may have sizes that only its reference can tell. `shapes` are the outputs' without them."""
    op = inputs.op
    if not op._names_its_operands:
        return op
    written = zip(inputs.roles[len(inputs.specs) :], shapes, strict=True)
    plain = [typed(op, role, TensorSpec(shape), element) for role, shape in written]
    return measured(inputs._replace(specs=(*inputs.specs, *plain)), element.dtype)


def _require_outputs(op: Op, operands: Operands, shapes: Sequence[Shape]) -> None:
    count = len(operands.specs) - len(shapes)
    inputs, outputs = operands.specs[:count], operands.specs[count:]
    for role, spec, shape in zip(operands.roles[count:], outputs, shapes, strict=True):
        if spec.shape != shape:
            refuse(role.name, f"it has the shape {list(spec.shape)}, where {op.name} gives {list(shape)}")
        if spec.constant or spec.symbols:
            refuse(role.name, "only an input can be a constant or have symbols")
    if (same_as := outputs[0].same_as) is not None:
        require_in_place(op, inputs, shapes[0], same_as)
        if replace(outputs[0], same_as=None, symbols=inputs[0].symbols) != inputs[0]:
            refuse("output_same_as", "the output must then have the layout and allocation of an input that may change")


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
    if not [field for link in links_of(op) for field in link.value_fields if getattr(link, field) is not None]:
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


def default_output_layout(first_input: Layout) -> Layout:
    return Buffer() if first_input.has_gaps else first_input
