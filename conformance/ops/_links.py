"""An op that is made of others, its links. Any other op is its own one link, so these functions take any."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, cast

import numpy as np

from tensor_conformance._basics.dtypes import BY_DTYPE, TYPES, Array, DType
from tensor_conformance._basics.fields import Shape, refuse
from tensor_conformance.ops import _pad_value
from tensor_conformance.ops._base import Op, Shapes, may_convert
from tensor_conformance.ops._dataflow import Dataflow, Node, names_of, values_through
from tensor_conformance.ops._indexed import writes_by_index
from tensor_conformance.ops._roles import Role
from tensor_conformance.ops._signatures.declaration import presence
from tensor_conformance.ops._steered import Steered, written_fields

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports

AnyOp = TypeVar("AnyOp", bound=Op)

LINK_SEPARATOR = " > "


@dataclass(frozen=True, eq=False)
class Composite(Steered):
    """Several ops in one call, which a compiler or a graph optimiser is free to merge."""

    _converts = True

    if TYPE_CHECKING:  # each is a field of one subclass, and follows from the fields of the other

        @property
        def ops(self) -> tuple[Op, ...]: ...
        @property
        def nodes(self) -> tuple[Node, ...]: ...
        @property
        def outputs(self) -> tuple[int, ...]: ...
        @property
        def input_dtypes(self) -> tuple[str | None, ...]: ...

    def _with_ops(self, ops: Sequence[Op]) -> Self:
        """Joined in the same way."""
        raise NotImplementedError

    def _wiring(self) -> tuple[Hashable, ...]:
        """What its ops do not say. It is part of a case's digest."""
        raise NotImplementedError

    def _links_in_words(self) -> str:
        names, lines = names_of(self.nodes, self.outputs), []
        for node in self.nodes:
            operands = [names[number] for number in node.inputs]
            operands += [] if node.destination is None else [f"into={names[node.destination]}"]
            call = f"{node.op.name}({', '.join([*operands, *_arguments_in_words(node.op)])})"
            lines.append(f"{', '.join(names[number] for number in node.outputs)} = {call}")
        return "; ".join(lines)

    def _identity(self) -> Hashable:
        return self.ops, self._wiring()

    def _shapes_of_values(self, shapes: Shapes) -> list[Shape]:
        if len(shapes) != len(self.input_dtypes):
            refuse("inputs", f"this {self.name} takes {len(self.input_dtypes)}, not {len(shapes)}")
        return values_through(self.nodes, shapes, _shapes_after)

    @cached_property
    def _dtypes_of_values(self) -> list[str | None]:
        """None stands for the case's dtype."""
        return values_through(self.nodes, self.input_dtypes, _dtypes_after)

    def _calls(self, shapes: Sequence[Sequence[int]]) -> list[tuple[Op, list[Shape]]]:
        every = self._shapes_of_values([tuple(shape) for shape in shapes])
        return [(node.op, [every[number] for number in node.inputs]) for node in self.nodes]

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        values = values_through(self.nodes, inputs, results_of_node)
        return [values[number] for number in self.outputs]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        every = self._shapes_of_values(shapes)
        return [every[number] for number in self.outputs]

    def result_dtype(self, dtype: DType) -> DType:
        name = self._dtypes_of_values[self.outputs[0]]
        return dtype if name is None else TYPES[name].dtype

    def normalized(self, input_shapes: Sequence[Sequence[int]]) -> Self:
        return with_links(self, [op.normalized(shapes) for op, shapes in self._calls(input_shapes)])

    def is_raw(self, shapes: Shapes) -> bool:
        return any(op.is_raw(own) for op, own in self._calls(shapes))

    def is_within(self, row: "Supports") -> bool:
        return all(map(row._has_op, self.ops)) and {*self.input_dtypes} <= {None, *row._result_dtypes}

    def fitted(self, shapes: Shapes) -> Self:
        links = []

        def fit(node: Node, read: list[Shape]) -> list[Shape]:
            links.append(node.op.fitted(read[: len(node.inputs)]))
            return _shapes_after(replace(node, op=links[-1]), read)

        values_through(self.nodes, shapes, fit)
        return with_links(self, links)


class Typed(Protocol):
    @property
    def shape(self) -> Shape: ...
    @property
    def dtype(self) -> DType: ...


def dataflow(op: Op, inputs: Sequence[Typed], outputs: Sequence[Typed]) -> Dataflow:
    """Any op as nodes. `inputs` and `outputs` are the call's tensors, or anything with their shapes and dtypes."""
    if isinstance(op, Composite):
        made = op._dtypes_of_values[len(inputs) :]
        dtypes = [*(x.dtype for x in inputs), *(inputs[0].dtype if n is None else TYPES[n].dtype for n in made)]
        shapes = op._shapes_of_values([tuple(x.shape) for x in inputs])
        return Dataflow(op.nodes, op.outputs, tuple(shapes), tuple(dtypes))
    destination = len(inputs) if has_destination(op) else None
    values = [*inputs, *outputs] if destination is None else [*inputs, outputs[0], *outputs]
    node = Node(op, tuple(range(len(inputs))), tuple(range(len(values) - len(outputs), len(values))), destination)
    return Dataflow((node,), node.outputs, tuple(tuple(x.shape) for x in values), tuple(x.dtype for x in values))


def has_destination(op: Op) -> bool:
    """Whether its output arrives holding data, of which it writes only some."""
    return op.written_region() is not ... or writes_by_index(op)


def roles_of(node: Node) -> tuple[Role, ...]:
    """Of its inputs, and then of its outputs."""
    return node.op._roles(len(node.inputs), len(node.outputs))


def results_of_node(node: Node, read: Sequence[Array]) -> list[Array]:
    """By its op's reference."""
    op, inputs = node.op, read[: len(node.inputs)]
    results = [np.asarray(result) for result in op.reference(inputs)]
    if node.destination is None:
        return results
    whole = np.array(read[-1])
    whole[op.written_at(inputs[1].astype(np.int64)) if writes_by_index(op) else op.written_region()] = results[0]
    return [whole]


def _shapes_after(node: Node, read: Sequence[Shape]) -> list[Shape]:
    try:
        outputs = node.op.output_shapes(read[: len(node.inputs)])
        if node.destination is not None and outputs != [read[-1]]:
            raise ValueError(f"its destination must have the shape {list(outputs[0])}")
    except ValueError as error:
        given = " and ".join(str(list(shape)) for shape in read)
        refuse("ops", f"{op_in_words(node.op)} does not fit {given}, which it gets here: {error}")
    return outputs


def _dtypes_after(node: Node, read: Sequence[str | None]) -> list[str | None]:
    roles = roles_of(node)
    shared = {name for name, role in zip(read, roles, strict=False) if role.dtype is None and not role.is_listed}
    if len(shared) > 1:
        refuse("ops", f"{op_in_words(node.op)} gets values of different dtypes")
    name = shared.pop() if shared else None
    if may_convert(type(node.op)):
        name = BY_DTYPE[node.op.result_dtype(TYPES[name or "float32"].dtype)].name
    return [name] * len(node.outputs)


def links_of(op: Op) -> tuple[Op, ...]:
    return op.ops if isinstance(op, Composite) else (op,)


def with_links(op: AnyOp, links: Sequence[Op]) -> AnyOp:
    """The op itself, if they are its own."""
    if not isinstance(op, Composite):
        return cast("AnyOp", links[0])
    is_same = all(new is old for new, old in zip(links, op.ops, strict=True))
    return op if is_same else op._with_ops(links)


def shapes_along(op: Op, shape: Shape) -> list[Shape]:
    """Of the first input of each link."""
    return [shapes[0] for _, shapes in op._calls([shape])] if isinstance(op, Composite) else [shape]


def dtypes_along(op: Op, dtype: DType) -> list[DType]:
    """Before each link, and after the last."""
    return list(accumulate(links_of(op), lambda before, link: link.result_dtype(before), initial=dtype))


def is_conversion(op_type: type[Op]) -> bool:
    """Whether it is a link that changes the dtype, and moves nothing. Its forms are the dtypes that it gives."""
    return may_convert(op_type) and not issubclass(op_type, Composite)


def takes_edits(op: Op) -> bool:
    """Whether kernels must handle it still, after its arguments or its inputs' shapes were edited."""
    return all(link.takes_any_arguments for link in links_of(op))


def key_of(op: Op) -> tuple[Any, ...]:
    """Part of a case's digest, and so the same in every release."""
    if isinstance(op, Composite):
        return op.name, *map(key_of, op.ops), *op._wiring()
    fields = written_fields(op).items()
    return op.name, *[_pad_value.identity(value) if field in op.value_fields else value for field, value in fields]


def op_in_words(op: Op) -> str:
    return f"{op.name}({op._links_in_words() if isinstance(op, Composite) else ', '.join(_arguments_in_words(op))})"


def _arguments_in_words(op: Op) -> list[str]:
    flags = {presence(role) for role in op._declared_roles() if role.optional}  # the operands themselves show these
    return [
        f"{field}={list(value) if isinstance(value, tuple) else value}"
        for field, value in written_fields(op).items()
        if field not in flags and (value is not None or field in op._options)
    ]
