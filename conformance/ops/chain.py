"""Several ops in one call, which a compiler or a graph optimiser is free to merge."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import permutations, product
from math import prod
from typing import Self

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import Shape, refuse, sequence, settle, swapped, with_extent
from tensor_conformance.ops._arithmetic import Arithmetic
from tensor_conformance.ops._base import Call, Op, may_convert, may_retype, with_values
from tensor_conformance.ops._dataflow import Node
from tensor_conformance.ops._draft import any_links
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, feature_dims
from tensor_conformance.ops._links import LINK_SEPARATOR, Composite, op_in_words
from tensor_conformance.ops._steered import Overlapping, gives_a_list
from tensor_conformance.ops.permute import Permute
from tensor_conformance.ops.reshape import Reshape

LENGTHS = range(2, 7)
_DRAWN_LENGTHS = (2, 2, 3, 3, 3, 4, 4, 5, 6)  # optimisers look at two or three neighbours at a time
_GROUPS = 4
_CUBE = (3, 3, 3)


@dataclass(frozen=True, eq=False)
class Chain(Composite):
    """Two to six ops, each with one input and one output, applied in turn."""

    ops: tuple[Op, ...]

    name = "chain"

    def __post_init__(self) -> None:
        settle(self, ops=sequence("ops", self.ops))
        if len(self.ops) not in LENGTHS:
            refuse("ops", f"a chain has {LENGTHS[0]} to {LENGTHS[-1]} ops, not {len(self.ops)}")
        for op in self.ops:
            if not isinstance(op, Op):
                refuse("ops", f"{op!r} is not an op instance")
            if isinstance(op, (Composite, Arithmetic)) or 1 not in op.input_counts or op.written_region() is not ...:
                refuse("ops", f"{op.name} cannot be in a chain, whose ops each turn one tensor into a new one")
            if op.output_padding() is not None:
                refuse("ops", f"in a chain, {op.name} cannot ask for a value in the padding")

    @cached_property
    def nodes(self) -> tuple[Node, ...]:
        return tuple(Node(op, (number,), (number + 1,)) for number, op in enumerate(self.ops))

    @property
    def outputs(self) -> tuple[int, ...]:
        return (len(self.ops),)

    @property
    def input_dtypes(self) -> tuple[str | None, ...]:
        return (None,)

    def _with_ops(self, ops: Sequence[Op]) -> Self:
        return type(self)(tuple(ops))

    def _wiring(self) -> tuple[Hashable, ...]:
        return ()

    def _links_in_words(self) -> str:
        return LINK_SEPARATOR.join(map(op_in_words, self.ops))

    @classmethod
    def _of(cls, nodes: tuple[Node, ...], outputs: tuple[int, ...], input_dtypes: tuple[str | None, ...]) -> Self:
        chain = cls(tuple(node.op for node in nodes))
        if (nodes, outputs) != (chain.nodes, chain.outputs):
            refuse("ops", "they are not in one line")
        return chain

    @classmethod
    def _can_link(cls, op_type: type[Op]) -> bool:
        if op_type._computes or may_retype(op_type) != may_convert(op_type):  # its data must suit each link
            return False
        return op_type.input_counts == range(1, 2) and not (issubclass(op_type, Overlapping) or gives_a_list(op_type))

    @classmethod
    def _with_safe_values(cls, nodes: Sequence[Node]) -> list[Node]:
        last = max((position for position, node in enumerate(nodes) if may_convert(type(node.op))), default=0)
        return [
            *(replace(node, op=with_values(node.op, lambda x: int(x != 0))) for node in nodes[:last]),
            *nodes[last:],
        ]

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call | None:
        return any_links(cls, choices, frame, choices.pick(_DRAWN_LENGTHS))

    @classmethod
    def calls_in_models(cls, shape: Shape) -> Iterator[Call]:
        """A dim is cut into groups that then move, as heads do; or two dims change places and are then merged."""
        for dim in feature_dims(len(shape)):
            size = -(-shape[dim] // _GROUPS)
            whole, cut = with_extent(shape, dim, _GROUPS * size), (*shape[:dim], _GROUPS, size, *shape[dim + 1 :])
            yield cls((Reshape(cut), Permute(swapped(range(len(cut)), dim - 1, dim)))), [whole]
            yield cls((Reshape(cut), Permute(swapped(range(len(cut)), dim, dim + 1)), Reshape(whole))), [whole]
            turned = swapped(shape, dim - 1, dim)
            merged = (*turned[:-2], prod(turned[-2:]))
            yield cls((Permute(swapped(range(len(shape)), dim - 1, dim)), Reshape(merged))), [shape]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        """Every two permutes of a cube, whose shape cannot give away a pair that is merged wrongly."""
        turns = [Permute(dims) for dims in permutations(range(len(_CUBE)))][1:] if edges.is_first else []
        yield from (Boundary(cls(pair), [_CUBE]) for pair in product(turns, repeat=2))
