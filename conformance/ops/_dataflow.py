"""Any call as nodes that read and make numbered values. One op is one node, and a chain is a line of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tensor_conformance._basics.dtypes import DType
from tensor_conformance._basics.fields import Shape, integer, integers, refuse, settle
from tensor_conformance.ops._base import Op

T = TypeVar("T")


@dataclass(frozen=True)
class Node:
    """One op, with the numbers of its values. The call's inputs come first, and then each node's outputs in turn."""

    op: Op
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    destination: int | None = None
    """Of an op that writes part of a tensor, as `scatter` does: its output is a copy of this value, written into."""

    def __post_init__(self) -> None:
        if not isinstance(self.op, Op):
            refuse("op", f"{self.op!r} is not an op instance")
        settle(self, inputs=integers("inputs", self.inputs, 0), outputs=integers("outputs", self.outputs, 0))
        if self.destination is not None:
            settle(self, destination=integer("destination", self.destination, 0))

    @property
    def reads(self) -> tuple[int, ...]:
        """Its inputs, and then its destination if it has one."""
        return self.inputs if self.destination is None else (*self.inputs, self.destination)

    def _renamed(self, numbers: Mapping[int, int]) -> "Node":
        inputs, outputs = (tuple([numbers.get(n, n) for n in values]) for values in (self.inputs, self.outputs))
        return Node(
            self.op,
            inputs,
            outputs,
            None if self.destination is None else numbers.get(self.destination, self.destination),
        )


@dataclass(frozen=True)
class Dataflow:
    """A call's nodes, in an order in which they can run, and the shape and the dtype of each value by its number."""

    nodes: tuple[Node, ...]
    outputs: tuple[int, ...]
    shapes: tuple[Shape, ...]
    dtypes: tuple[DType, ...]

    @property
    def inputs(self) -> range:
        """The values that no node makes. Where one op alone has a destination, that is the last of them."""
        return range(self.nodes[0].outputs[0])

    @property
    def names(self) -> list[str]:
        """Of each value, as reports have them."""
        return names_of(self.nodes, self.outputs)

    def run(self, inputs: Sequence[T], apply: Callable[[Node, list[T]], Sequence[T]]) -> list[T]:
        """The outputs, where `apply` gives a node's outputs for the values that it reads. They may be of any type."""
        values = values_through(self.nodes, inputs, apply)
        return [values[number] for number in self.outputs]


def values_through(
    nodes: Sequence[Node], inputs: Sequence[T], apply: Callable[[Node, list[T]], Sequence[T]]
) -> list[T]:
    """Every value, by its number."""
    values = list(inputs)
    if len(values) != (wanted_inputs := nodes[0].outputs[0]):
        refuse("inputs", f"there are {len(values)}, where {wanted_inputs} are needed")
    for node in nodes:
        results = apply(node, [values[number] for number in node.reads])
        if len(results) != len(node.outputs):
            wanted = "one output" if len(node.outputs) == 1 else f"{len(node.outputs)} outputs"
            refuse("ops", f"here {node.op.name} must have {wanted}, not {len(results)}")
        values += results
    return values


def names_of(nodes: Sequence[Node], outputs: Sequence[int]) -> list[str]:
    inputs, count = nodes[0].outputs[0], nodes[-1].outputs[-1] + 1
    between = [number for number in range(inputs, count) if number not in outputs]
    names = {number: f"in{number}" for number in range(inputs)}
    names |= {number: f"t{place}" for place, number in enumerate(between)}
    names |= {number: f"out{place if outputs[1:] else ''}" for place, number in enumerate(outputs)}
    return [names[number] for number in range(count)]


def lines_through(nodes: Sequence[Node]) -> list[tuple[str, ...]]:
    """The names of the ops on each way from a node that reads only inputs to one that no other reads."""
    ending_in: dict[int, list[tuple[str, ...]]] = {}  # by value
    read, lines = {number for node in nodes for number in node.reads}, []
    for node in nodes:
        before = dict.fromkeys(line for number in node.reads for line in ending_in.get(number, ()))
        own = [(*line, node.op.name) for line in before or [()]]
        ending_in |= dict.fromkeys(node.outputs, own)
        lines += own if read.isdisjoint(node.outputs) else []
    return list(dict.fromkeys(lines))


def in_turn(nodes: Sequence[Node], outputs: Sequence[int], first: int) -> tuple[list[Node], dict[int, int]]:
    """The nodes that the outputs need, with their values numbered in turn, and the new number of each old one."""
    needed, kept = set(outputs), list[Node]()
    for node in reversed(nodes):
        if not needed.isdisjoint(node.outputs):
            needed.update(node.reads)
            kept.insert(0, node)
    made = [value for node in kept for value in node.outputs]
    inputs = [value for node in kept for value in node.reads if value not in made]
    numbers = {old: new for new, old in enumerate(dict.fromkeys([*[first] * (first in inputs), *inputs, *made]))}
    return [node._renamed(numbers) for node in kept], numbers


def resized_like(shape: Shape, old: Shape, new: Shape) -> Shape:
    """Counted from the end, each extent that was that of `old` becomes that of `new`, which has the same rank."""
    return tuple(
        new[dim] if -dim <= len(old) and old[dim] == shape[dim] else shape[dim] for dim in range(-len(shape), 0)
    )
