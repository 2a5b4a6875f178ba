"""Ops that are joined in any way: with branches, values that are used twice, and several inputs and outputs."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES, Array, DType, ElementType, element_type
from tensor_conformance._basics.fields import Shape, integers, per_dim, refuse, sequence, settle
from tensor_conformance.ops._arithmetic import Arithmetic
from tensor_conformance.ops._base import Call, Op, Shapes, with_values
from tensor_conformance.ops._dataflow import Node
from tensor_conformance.ops._draft import any_links
from tensor_conformance.ops._exact import only_moves, whole_numbers
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._links import Composite, has_destination, own_dtypes, roles_of, shared_dtype
from tensor_conformance.ops._roles import ANY, WHOLE, In, Out, Role
from tensor_conformance.ops._values import Rule

MOST_NODES = 12
_DRAWN_LENGTHS = (2, 2, 3, 3, 3, 4, 4, 5, 6, 8)  # optimisers look at two or three neighbours at a time


@dataclass(frozen=True, eq=False)
class Graph(Composite):
    """Up to 12 nodes, each of which reads inputs or what earlier nodes have made. Some of that is the `outputs`."""

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    input_dtypes: tuple[str | None, ...] = ()
    """Of each input that holds data and does not have the case's dtype. The first always has it."""

    name = "graph"
    _branches = True

    def __post_init__(self) -> None:
        settle(self, nodes=sequence("nodes", self.nodes), outputs=integers("outputs", self.outputs, minimum=0))
        if not 1 <= len(self.nodes) <= MOST_NODES:
            refuse("nodes", f"a graph has 1 to {MOST_NODES}, not {len(self.nodes)}")
        for node in self.nodes:
            self._require_node(node)
        if all(isinstance(op, Arithmetic) for op in self.ops):
            refuse("nodes", f"{self.ops[0].name} comes only beside an op that moves")
        inputs = self.nodes[0].outputs[0]
        self._require_wired(inputs)
        names = [name and element_type(name).name for name in sequence("input_dtypes", self.input_dtypes)]
        if len(names) > inputs or any(names[:1]):
            refuse("input_dtypes", f"there is one for each of the {inputs} inputs, and the first is None")
        settle(self, input_dtypes=(*names, *[None] * (inputs - len(names))))
        self._require_own_values_apart()

    def _require_node(self, node: object) -> None:
        if not isinstance(node, Node):
            refuse("nodes", f"{node!r} is not a Node")
        name = node.op.name
        if isinstance(node.op, Composite) or not self._can_link(type(node.op)):
            refuse("nodes", f"{name} cannot be a node, which turns plain tensors into new ones")
        if not node.inputs or not node.outputs:
            refuse("nodes", f"{name} needs at least one input and one output")
        if has_destination(node.op) != (node.destination is not None):
            refuse("nodes", f"{name} {'needs a' if node.destination is None else 'has no'} destination")
        if node.op.output_padding() is not None:
            refuse("nodes", f"in a graph, {name} cannot ask for a value in the padding")

    def _require_wired(self, inputs: int) -> None:
        count = inputs
        for node in self.nodes:
            if node.outputs != (wanted := tuple(range(count, count + len(node.outputs)))):
                refuse("nodes", f"values are numbered in turn, so the outputs of {node.op.name} are {list(wanted)}")
            if max(node.reads) >= count:
                refuse("nodes", f"{node.op.name} reads the value {max(node.reads)}, which no earlier node makes")
            count += len(node.outputs)
        if len(set(self.outputs)) < len(self.outputs) or not all(inputs <= n < count for n in self.outputs):
            refuse("outputs", f"each is another of the values that the nodes make, {inputs} to {count - 1}")
        used = {*self.outputs, *(number for node in self.nodes for number in node.reads)}
        for numbers in [*([number] for number in range(inputs)), *(node.outputs for node in self.nodes)]:
            if used.isdisjoint(numbers):
                refuse("nodes", f"the value {numbers[0]} is no output, and no node reads it")

    def _require_own_values_apart(self) -> None:
        """Indices, scales and the like are made for one operand of one node."""
        reads = [number for node in self.nodes for number in node.reads]
        for number, (node, role) in self._with_own_values.items():
            if not 0 < number < len(self.input_dtypes) or reads.count(number) > 1:
                refuse("nodes", f"{role.name} of {node.op.name} must be an input of its own, and not the first")

    @cached_property
    def _with_own_values(self) -> dict[int, tuple[Node, Role]]:
        operands = ((node, *pair) for node in self.nodes for pair in zip(node.inputs, roles_of(node), strict=False))
        return {number: (node, role) for node, number, role in operands if not role.takes_any_data}

    @cached_property
    def ops(self) -> tuple[Op, ...]:
        return tuple(node.op for node in self.nodes)

    # As a composite.

    def _with_ops(self, ops: Sequence[Op]) -> Self:
        return replace(self, nodes=tuple(replace(node, op=op) for node, op in zip(self.nodes, ops, strict=True)))

    def _wiring(self) -> tuple[Hashable, ...]:
        return *((node.reads, node.outputs) for node in self.nodes), self.outputs, self.input_dtypes

    @classmethod
    def _of(cls, nodes: tuple[Node, ...], outputs: tuple[int, ...], input_dtypes: tuple[str | None, ...]) -> Self:
        return cls(nodes, outputs, input_dtypes)

    @classmethod
    def _can_link(cls, op_type: type[Op]) -> bool:
        roles = op_type._declared_roles()
        are_whole = all(type(role) is Out and not role.partial for role in roles if role.is_written)
        has_data = any(not role.is_written and role.takes_any_data for role in roles)
        are_plain = all(role.layouts is None and role.align is None for role in roles)
        return are_whole and has_data and are_plain and not op_type._derived_fields

    @classmethod
    def _with_safe_values(cls, nodes: Sequence[Node]) -> list[Node]:
        if all(only_moves(node.op) for node in nodes):
            return list(nodes)
        return [replace(node, op=with_values(node.op, lambda value: int(value != 0))) for node in nodes]

    @cached_property
    def _takes_whole_numbers(self) -> bool:
        return not all(map(only_moves, self.ops))

    def _require_fit(self, element: ElementType) -> None:
        types = self._types_of_values(element)
        for node in self.nodes:
            read = [types[number].name for number in node.reads]
            shared = [shared_dtype(node, read) or element.name]
            node.op.result_dtype(TYPES[shared[0]].dtype)  # which refuses one that the op does not take
            for name, role in zip(read, roles_of(node), strict=False):
                if not role.is_listed and name not in (wanted := own_dtypes(node.op, role) or shared):
                    refuse("nodes", f"{role.name} of {node.op.name} is {name}, and must be {wanted[0]}")
        if self._takes_whole_numbers:
            whole_numbers(self, element)

    # As an op.

    def output_shapes(self, input_shapes: Sequence[Sequence[int]]) -> list[Shape]:
        return self.infer_shapes([per_dim("shape", shape) for shape in input_shapes])

    def _roles(self, inputs: int, outputs: int) -> tuple[Role, ...]:
        return self._own_roles

    @cached_property
    def _own_roles(self) -> tuple[Role, ...]:
        count, dtypes, roles = len(self.input_dtypes), self._dtypes_of_values, list[Role]()
        for number, plain in zip([*range(count), *self.outputs], super()._roles(count, len(self.outputs)), strict=True):
            dtype: tuple[str, ...] | None = (name,) if (name := dtypes[number]) else None
            if number in self._with_own_values:
                node, role = self._with_own_values[number]
                dtype = (tuple(own_dtypes(node.op, role)) or None) if role.is_listed else dtype
                values = WHOLE if role.values == ANY and not role.is_listed else role.values
                roles.append(
                    replace(
                        role, shape=None, values=values, name=plain.name, dtype=dtype, strided=False, optional=False
                    )
                )
            elif isinstance(plain, In) and self._takes_whole_numbers:
                roles.append(replace(plain, dtype=dtype, values=WHOLE))
            else:
                roles.append(replace(plain, dtype=dtype) if dtype else plain)
        return tuple(roles)

    def _rule_of(self, role: Role, shapes: Shapes, dtype: DType, listed: Callable[[str], Array | None]) -> Rule:
        node, own = self._with_own_values[[x.name for x in self._own_roles].index(role.name)]
        names = {x.name: f"in{number}" for x, number in zip(roles_of(node), node.inputs, strict=False)}
        every = self._shapes_of_values(shapes)
        return node.op._rule_of(own, [every[n] for n in node.inputs], dtype, lambda name: listed(names.get(name, "")))

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call | None:
        return any_links(cls, choices, frame, choices.pick(_DRAWN_LENGTHS))
