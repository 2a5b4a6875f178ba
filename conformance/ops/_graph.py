"""Ops that are joined in any way: with branches, values that are used twice, and several inputs and outputs."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from tensor_conformance._basics.dtypes import element_type
from tensor_conformance._basics.fields import integers, refuse, sequence, settle
from tensor_conformance.ops._base import Op
from tensor_conformance.ops._dataflow import Node
from tensor_conformance.ops._links import Composite, has_destination

MOST_NODES = 12


@dataclass(frozen=True, eq=False)
class Graph(Composite):
    """Up to 12 nodes, each of which reads inputs or what earlier nodes have made. Some of that is the `outputs`."""

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]

    input_dtypes: tuple[str | None, ...] = ()
    """Of each input that holds data and does not have the case's dtype. The first always has it."""

    name = "graph"
    input_counts = range(1, 65)

    def __post_init__(self) -> None:
        settle(self, nodes=sequence("nodes", self.nodes), outputs=integers("outputs", self.outputs, minimum=0))
        if not 1 <= len(self.nodes) <= MOST_NODES:
            refuse("nodes", f"a graph has 1 to {MOST_NODES}, not {len(self.nodes)}")
        for node in self.nodes:
            _require_node(node)
        inputs = self.nodes[0].outputs[0]
        names = [name and element_type(name).name for name in sequence("input_dtypes", self.input_dtypes)]
        if len(names) > inputs or any(names[:1]):
            refuse("input_dtypes", f"there is one for each of the {inputs} inputs, and the first is None")
        settle(self, input_dtypes=(*names, *[None] * (inputs - len(names))))
        self._require_wired(inputs)

    def _require_wired(self, inputs: int) -> None:
        count = inputs
        for node in self.nodes:
            if node.outputs != (wanted := tuple(range(count, count + len(node.outputs)))):
                refuse("nodes", f"values are numbered in turn, so the outputs of {node.op.name} are {list(wanted)}")
            if max(node.reads) >= count:
                refuse("nodes", f"{node.op.name} reads the value {max(node.reads)}, which no earlier node makes")
            count += len(node.outputs)
        if len(set(self.outputs)) < len(self.outputs) or not set(self.outputs) <= set(range(inputs, count)):
            refuse("outputs", f"each is another of the values that the nodes make, {inputs} to {count - 1}")
        used = {*self.outputs, *(number for node in self.nodes for number in node.reads)}
        for numbers in [*([number] for number in range(inputs)), *(node.outputs for node in self.nodes)]:
            if used.isdisjoint(numbers):
                refuse("nodes", f"the value {numbers[0]} is no output, and no node reads it")

    @property
    def ops(self) -> tuple[Op, ...]:
        return tuple(node.op for node in self.nodes)

    def _with_ops(self, ops: Sequence[Op]) -> Self:
        return replace(self, nodes=tuple(replace(node, op=op) for node, op in zip(self.nodes, ops, strict=True)))

    def _wiring(self) -> tuple[Hashable, ...]:
        return *((node.reads, node.outputs) for node in self.nodes), self.outputs, self.input_dtypes


def _require_node(node: object) -> None:
    if not isinstance(node, Node):
        refuse("nodes", f"{node!r} is not a Node")
    name = node.op.name
    if isinstance(node.op, Composite):
        refuse("nodes", f"a {name} cannot be a node; list its own ops")
    if not node.inputs or not node.outputs:
        refuse("nodes", f"{name} needs at least one input and one output")
    if has_destination(node.op) != (node.destination is not None):
        refuse("nodes", f"{name} {'needs a' if node.destination is None else 'has no'} destination")
    if node.op.output_padding() is not None:
        refuse("nodes", f"in a graph, {name} cannot ask for a value in the padding")
