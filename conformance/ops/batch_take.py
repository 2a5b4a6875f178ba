"""Looks up slabs, with indices of its own for each batch."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import MAX_RANK, Shape, integer, refuse, settle
from tensor_conformance.ops._along_dim import LONG_LISTS, WIDE_TABLES, AlongDim, index_dims
from tensor_conformance.ops._base import Call, Shapes
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, dims_as_written, emptied_by_arguments


@dataclass(frozen=True, eq=False)
class BatchTake(AlongDim):
    """`take` within each batch, as `tf.gather` has it. Both inputs start with `batch_dims`, which come before `dim`."""

    batch_dims: int

    name = "batch_take"
    least_rank = raw_from_rank = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, batch_dims=integer("batch_dims", self.batch_dims, minimum=1))

    def formula_for(self, shape: Shape) -> str:
        batches, dim = shape[: self.batch_dims], self.dim % len(shape)
        pieces = f"[x[b].take(inputs[1][b], {dim - self.batch_dims}) for b in np.ndindex{batches}]"
        extents = f"(*x.shape[:{dim}], *inputs[1].shape[{self.batch_dims}:], *x.shape[{dim + 1}:])"
        return f"np.array({pieces}, x.dtype).reshape({extents})"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        (x, indices), dim = inputs, self.dim % inputs[0].ndim
        out = np.empty(self.infer_shapes([x.shape, indices.shape])[0], x.dtype)
        batches = np.indices(indices.shape, sparse=True)[: self.batch_dims]
        # With the dims between the batches and `dim` out of the way, the index tensor's dims come first.
        between = list(range(self.batch_dims, dim))
        last = list(range(-len(between), 0))
        np.moveaxis(out, between, last)[...] = np.moveaxis(x, between, last)[*batches, indices.astype(np.intp)]
        return [out]

    def input_shapes(self, shape: Shape) -> list[Shape]:
        return [shape, (*shape[: self.batch_dims], shape[self.dim])]

    def suited(self, shapes: Shapes) -> list[Shape]:
        return [shapes[0], (*shapes[0][: self.batch_dims], *shapes[1][self.batch_dims :])]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        x, indices = shapes
        if (dim := self.dim % len(x)) < self.batch_dims:
            refuse("dim", f"dim {self.dim} is among the {self.batch_dims} batch dims")
        if indices[: self.batch_dims] != x[: self.batch_dims]:
            refuse("inputs", f"shapes {list(x)} and {list(indices)} differ in their {self.batch_dims} batch dims")
        return [(*x[:dim], *indices[self.batch_dims :], *x[dim + 1 :])]

    def index_limit(self, shapes: Shapes) -> int:
        return shapes[0][self.dim]

    def on_dims(self, rank: int, dims: Sequence[int]) -> dict[str, Any]:
        return super().on_dims(rank, dims) | {"batch_dims": sum(dim < self.batch_dims for dim in dims)}

    @classmethod
    def ranks_from(cls, rank: int, raw: bool, empty: bool) -> range:
        return range(rank if empty else rank - 1, min(rank + 1, MAX_RANK) + 1)

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call | None:
        dim, free = choices.between(1, frame.rank - 1), choices.pick(frame.output_ranks) - frame.rank + 1
        batch_dims = choices.pick((dim, choices.between(1, dim)))
        if batch_dims + free not in frame.index_ranks:
            return None
        frame, takes_nothing = emptied_by_arguments(choices, frame)
        shape = frame.input_shape(choices)
        indices = *shape[:batch_dims], *index_dims(choices, frame, free, 0 if takes_nothing else shape[dim])
        return cls(dims_as_written(choices, frame, dim)[0], batch_dims), [shape, indices]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for extent in edges.extents(edges.dims[-1]):
            yield Boundary(cls(1, 1), [(3, 5, extent), (3, 4)])
            yield Boundary(cls(2, 1), [(2, 3, 5), (2, extent)])
        yield from (Boundary(cls(1, 1), [(2, 7), (2, count)], is_far=True) for count in LONG_LISTS)
        yield from (Boundary(cls(1, 1), [(2, extent), (2, 9)], is_far=True) for extent in WIDE_TABLES)
