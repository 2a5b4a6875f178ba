"""Gives the same bits another dtype."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product

from tensor_conformance._basics.dtypes import TYPES, Array, ElementType
from tensor_conformance._basics.fields import Shape
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._retyping import Retyping


@dataclass(frozen=True, eq=False)
class Bitcast(Retyping):
    """`x.view(to)`, between dtypes of one width. Nothing becomes a bool, which has only two patterns of bits."""

    name = "bitcast"

    @classmethod
    def gives(cls, source: ElementType, to: ElementType) -> bool:
        return source.bits == to.bits and to.category != "bool"

    def formula_for(self, shape: Shape) -> str:
        return f"x.view({TYPES[self.to].in_source})"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0].view(TYPES[self.to].dtype)]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for dtype, to in product(edges.dtypes if edges.is_first else (), edges.forms):
            if dtype != to and cls.gives(TYPES[dtype], TYPES[to]):
                yield Boundary(cls(to), [edges.shape(3, 19)], dtype)
