"""Writes where tuples of indices say. The rest of the destination keeps its values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Self

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import MAX_RANK, Shape, integer, per_dim, refuse, settle, with_fields
from tensor_conformance.ops._along_dim import LONG_LISTS, WIDE_TABLES
from tensor_conformance.ops._base import Call, Shapes
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops._indexed import Indexed
from tensor_conformance.ops._steered import Description, Steered


@dataclass(frozen=True, eq=False)
class ScatterNd(Steered, Indexed):
    """Each `depth` indices along the last dim of the index tensor say which slab of the destination gets one of `x`."""

    depth: int
    dst_shape: tuple[int, ...]

    name = "scatter_nd"
    formula = "out[tuple(np.moveaxis(inputs[1], -1, 0))] = x"
    writes_by_index = True
    raw_from_rank = 0

    def __post_init__(self) -> None:
        settle(self, depth=integer("depth", self.depth, 1), dst_shape=per_dim("dst_shape", self.dst_shape))
        if self.depth > len(self.dst_shape):
            refuse("depth", f"{self.depth} exceeds the destination's rank {len(self.dst_shape)}")

    def _free(self, rank: int) -> int:
        """How many dims of `x` count the slabs."""
        return max(rank - len(self.dst_shape) + self.depth, 0)

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0]]

    def written_at(self, indices: Array) -> Any:
        return *np.moveaxis(indices, -1, 0), ...

    def input_shapes(self, shape: Shape) -> list[Shape]:
        return [shape, (*shape[: self._free(len(shape))], self.depth)]

    def suited(self, shapes: Shapes) -> list[Shape]:
        return self.input_shapes(shapes[0])

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        if shapes[1][-1:] != (self.depth,):
            refuse("inputs", f"the last extent of the index tensor must be {self.depth}")
        if shapes[0] != (wanted := (*shapes[1][:-1], *self.dst_shape[self.depth :])):
            refuse("inputs", f"the updates must have shape {list(wanted)}, not {list(shapes[0])}")
        return [self.dst_shape]

    def index_limit(self, shapes: Shapes) -> Shape:
        return self.dst_shape[: self.depth]

    def fitted(self, shapes: Shapes) -> Self:
        free, (first, *others) = self._free(len(shapes[0])), self.dst_shape[: self.depth]
        needed = -(-prod(shapes[0][:free]) // max(prod(others), 1))
        return with_fields(self, dst_shape=(max(first, needed), *others, *shapes[0][free:]))

    def on_dims(self, rank: int, dims: Sequence[int]) -> dict[str, Any]:
        slab = [self.dst_shape[dim - rank] for dim in dims if dim >= self._free(rank)]
        return {"dst_shape": (*self.dst_shape[: self.depth], *slab)}

    def plainer(self, shapes: Shapes) -> Iterator[Call]:
        for dim in range(self.depth if self.depth > 1 else 0):
            op = ScatterNd(self.depth - 1, self.dst_shape[:dim] + self.dst_shape[dim + 1 :]).fitted(shapes)
            yield op, op.input_shapes(shapes[0])

    def describe(self, shapes: Shapes) -> Description:
        return Description(traits={"slab": prod(self.dst_shape[self.depth :])}, touched=range(len(shapes[1]) - 1))

    @classmethod
    def ranks_from(cls, rank: int, raw: bool, empty: bool) -> range:
        return range(max(rank - 1, 1), min(rank + 3, MAX_RANK) + 1)

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call | None:
        frees = [free for free in (1, 1, 1, 2, 0) if free <= frame.rank and free + 1 in frame.index_ranks]
        ways = [(free, d) for free in frees for d in (2, 1, 2, 3, 4) if frame.rank - free + d in frame.output_ranks]
        if not ways:
            return None
        (free, depth), shape = choices.pick(ways), frame.input_shape(choices)
        inner = [choices.between(1, 2 if frame.is_large else 4) for _ in range(depth - 1)]
        outer = -(-prod(shape[:free]) // prod(inner)) + choices.below(3) or 1
        op = cls(depth, (*choices.some([outer, *inner], depth), *shape[free:]))
        return op, op.input_shapes(shape)

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for extent in edges.extents(edges.dims[-1]):
            yield Boundary(cls(2, (4, 3, extent)), [(5, extent), (5, 2)])
            yield Boundary(cls(2, (3, extent)), [(extent + 1,), (extent + 1, 2)])
        yield from (Boundary(cls(2, (count, 2)), [(count,), (count, 2)], is_far=True) for count in LONG_LISTS)
        for extent in WIDE_TABLES:
            yield from (Boundary(cls(2, shape), [(9,), (9, 2)], is_far=True) for shape in ((extent, 2), (2, extent)))
