"""Reads where tuples of indices say."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import MAX_RANK, Shape, integer, refuse, settle
from tensor_conformance.ops._along_dim import LONG_LISTS, WIDE_TABLES, index_dims
from tensor_conformance.ops._base import Call, Shapes
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, emptied_by_arguments
from tensor_conformance.ops._indexed import Indexed
from tensor_conformance.ops._steered import Description, Steered


@dataclass(frozen=True, eq=False)
class GatherNd(Steered, Indexed):
    """Each `depth` indices along the last dim of the index tensor pick a slab. Both inputs start with `batch_dims`."""

    depth: int
    batch_dims: int = 0

    name = "gather_nd"
    least_rank = raw_from_rank = 1

    def __post_init__(self) -> None:
        settle(self, depth=integer("depth", self.depth, 1), batch_dims=integer("batch_dims", self.batch_dims, 0))

    @property
    def _indexed(self) -> slice:
        return slice(self.batch_dims, self.batch_dims + self.depth)

    def formula_for(self, shape: Shape) -> str:
        batches = "*np.indices(inputs[1].shape[:-1], sparse=True)[:{batch_dims}], " if self.batch_dims else ""
        return f"x[({batches}*np.moveaxis(inputs[1], -1, 0), ...)]"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        x, indices = inputs
        batches = np.indices(indices.shape[:-1], sparse=True)[: self.batch_dims]
        return [x[*batches, *np.moveaxis(indices.astype(np.intp), -1, 0), ...]]

    def input_shapes(self, shape: Shape) -> list[Shape]:
        return self.suited([shape, (*shape[: self.batch_dims], 3, self.depth)])

    def suited(self, shapes: Shapes) -> list[Shape]:
        return [shapes[0], (*shapes[0][: self.batch_dims], *shapes[1][self.batch_dims : -1], self.depth)]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        if self._indexed.stop > len(shapes[0]):
            refuse("depth", f"{self.batch_dims} batch dims and {self.depth} more exceed rank {len(shapes[0])}")
        if shapes[1] != (wanted := self.suited(shapes)[1]):
            refuse("inputs", f"the index tensor must have a shape like {list(wanted)}, not {list(shapes[1])}")
        return [(*shapes[1][:-1], *shapes[0][self._indexed.stop :])]

    def index_limit(self, shapes: Shapes) -> Shape:
        return shapes[0][self._indexed]

    def on_dims(self, rank: int, dims: Sequence[int]) -> dict[str, Any]:
        batch_dims = sum(dim < self.batch_dims for dim in dims)
        return {"batch_dims": batch_dims, "depth": sum(dim < self._indexed.stop for dim in dims) - batch_dims}

    def describe(self, shapes: Shapes) -> Description:
        slab = prod(shapes[0][self._indexed.stop :])
        return Description(traits={"slab": slab}, touched=range(len(shapes[0]))[self._indexed])

    @classmethod
    def ranks_from(cls, rank: int, raw: bool, empty: bool) -> range:
        return range(empty, min(rank + 1, MAX_RANK) + 1)

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call | None:
        ways = [
            (cls(depth, batch_dims), free)
            for batch_dims, depth, free in product(range(frame.rank), range(1, frame.rank + 1), (1, 1, 2, 0))
            if batch_dims + depth <= frame.rank and frame.rank - depth + free in frame.output_ranks
            if batch_dims + free + 1 in frame.index_ranks and (free or not frame.empty)
        ]
        if not ways:
            return None
        op, free = choices.pick([way for way in ways if not way[0].batch_dims and choices.one_in(2)] or ways)
        frame, takes_nothing = emptied_by_arguments(choices, frame)
        shape = frame.input_shape(choices)
        places = 0 if takes_nothing else prod(shape[op._indexed])
        return op, [shape, (*shape[: op.batch_dims], *index_dims(choices, frame, free, places), op.depth)]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for extent in edges.extents(edges.dims[-1]):
            yield Boundary(cls(2), [(4, 3, extent), (5, 2)])
            yield Boundary(cls(2, 1), [(2, 3, 5), (2, extent, 2)])
        yield from (Boundary(cls(2), [(7, 3), (count, 2)], is_far=True) for count in LONG_LISTS)
        for extent in WIDE_TABLES:
            yield from (Boundary(cls(2), [shape, (9, 2)], is_far=True) for shape in ((extent, 2), (2, extent)))
