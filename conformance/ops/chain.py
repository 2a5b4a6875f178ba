"""Several ops in one call, which a compiler or a graph optimiser is free to merge."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, pairwise, permutations, product
from math import prod
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array, DType
from tensor_conformance._basics.fields import MAX_RANK, Shape, refuse, sequence, settle
from tensor_conformance.ops import _chain_drawing
from tensor_conformance.ops._base import Call, Op, Shapes, Traits
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._steered import Steered
from tensor_conformance.ops.permute import Permute

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports

LENGTHS = range(2, 7)
LINK_SEPARATOR = " > "
_DRAWN_LENGTHS = (2, 2, 3, 3, 3, 4, 4, 5, 6)  # optimisers look at two or three neighbours at a time
_CUBE = (3, 3, 3)


@dataclass(frozen=True, eq=False)
class Chain(Steered):
    """Two to six ops, each with one input and one output, applied in turn."""

    ops: tuple[Op, ...]

    name = "chain"
    _can_be_linked = False

    def __post_init__(self) -> None:
        settle(self, ops=sequence("ops", self.ops))
        if len(self.ops) not in LENGTHS:
            refuse("ops", f"a chain has {LENGTHS[0]} to {LENGTHS[-1]} ops, not {len(self.ops)}")
        for op in self.ops:
            if not isinstance(op, Op):
                refuse("ops", f"{op!r} is not an op instance")
            if isinstance(op, Chain) or 1 not in op.input_counts or op.written_region() is not ...:
                refuse("ops", f"{op.name} cannot be in a chain, whose ops each turn one tensor into a new one")
            if op.output_padding() is not None:
                refuse("ops", f"in a chain, {op.name} cannot ask for a value in the padding")

    @property
    def _links(self) -> tuple[Op, ...]:
        return self.ops

    def _with_links(self, links: Sequence[Op]) -> Self:
        is_same = all(new is old for new, old in zip(links, self.ops, strict=True))
        return self if is_same else replace(self, ops=tuple(links))

    def _shapes_along(self, shape: Shape) -> list[Shape]:
        return list(accumulate(self.ops[:-1], _shape_after, initial=shape))

    def _key(self) -> tuple[Any, ...]:
        return self.name, *(op._key() for op in self.ops)

    def _identity(self) -> Hashable:
        return self.ops

    def _in_words(self) -> str:
        return f"{self.name}({LINK_SEPARATOR.join(op._in_words() for op in self.ops)})"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        for op in self.ops:
            inputs = [np.asarray(result) for result in op.reference(inputs)]
        return list(inputs)

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        return [reduce(_shape_after, self.ops, shapes[0])]

    def result_dtype(self, dtype: DType) -> DType:
        return self._dtypes_along(dtype)[-1]

    def normalized(self, input_shapes: Sequence[Sequence[int]]) -> Self:
        shapes = self._shapes_along(tuple(input_shapes[0]))
        return self._with_links([op.normalized([shape]) for op, shape in zip(self.ops, shapes, strict=True)])

    def is_raw(self, shapes: Shapes) -> bool:
        return any(op.is_raw([shape]) for op, shape in zip(self.ops, self._shapes_along(shapes[0]), strict=True))

    def is_within(self, row: "Supports") -> bool:
        return all(map(row._has_op, self.ops))

    def fitted(self, shapes: Shapes) -> Self:
        links, shape = [], shapes[0]
        for op in self.ops:
            links.append(op.fitted([shape]))
            shape = _shape_after(shape, links[-1])
        return self._with_links(links)

    def traits(self, shapes: Shapes) -> Traits:
        names, along = [op.name for op in self.ops], self._shapes_along(shapes[0]) + self.infer_shapes(shapes)
        return {
            "links": LINK_SEPARATOR.join(names),
            "link_count": len(names),
            "first_link": names[0],
            "last_link": names[-1],
            "repeats_link": any(first == second for first, second in pairwise(names)),
            "restores_shape": along[0] == along[-1],
            "highest_rank": max(map(len, along)),
            "most_elements": max(map(prod, along)),
        }

    @classmethod
    def output_ranks(cls, rank: int, raw: bool, empty: bool) -> Collection[int]:
        return range(MAX_RANK + 1) if rank or not empty else ()

    @classmethod
    def _output_ranks_in(cls, row: "Supports", rank: int, raw: bool, empty: bool) -> Collection[int]:
        return _chain_drawing.reachable_ranks(row, rank, raw, empty)

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call | None:
        length = LENGTHS[0] if frame.is_large else choices.pick(_DRAWN_LENGTHS)
        return cls._of(_chain_drawing.any_links(choices, frame, length))

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        """Every two permutes of a cube, whose shape cannot give away a pair that is merged wrongly."""
        turns = [Permute(dims) for dims in permutations(range(len(_CUBE)))][1:] if edges.is_first else []
        yield from (Boundary(cls(pair), [_CUBE]) for pair in product(turns, repeat=2))

    @classmethod
    def _of(cls, drawn: tuple[list[Op], Shape] | None) -> Call | None:
        return drawn and (cls(tuple(drawn[0])), [drawn[1]])


def _shape_after(shape: Shape, op: Op) -> Shape:
    try:
        outputs = op.output_shapes([shape])
    except ValueError as error:
        refuse("ops", f"{op._in_words()} does not fit {list(shape)}, its input in the chain: {error}")
    if len(outputs) != 1:
        refuse("ops", f"in a chain, {op.name} must have one output, not {len(outputs)}")
    return outputs[0]
