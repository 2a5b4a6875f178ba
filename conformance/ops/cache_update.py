"""Writes a run of slabs into each batch of a cache, at an offset of its own."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, integer, per_dim, refuse, settle, with_extent, with_fields
from tensor_conformance.ops._along_dim import WIDE_TABLES, AlongDim
from tensor_conformance.ops._base import Call, Shapes
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, dims_as_written, margins
from tensor_conformance.ops._roles import In, Index


@dataclass(frozen=True, eq=False)
class CacheUpdate(AlongDim):
    """The `length` slabs of `x[b]` along `dim` go to `offsets[b]` and on. If `circular`, they wrap round the end."""

    length: int
    dst_shape: tuple[int, ...]
    circular: bool = False

    name = "cache_update"
    input_roles = In(None), Index(None, below="index_limit")
    per_dim_fields = ("dst_shape",)
    writes_by_index = True
    least_rank = raw_from_rank = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, length=integer("length", self.length, minimum=0), dst_shape=per_dim("dst_shape", self.dst_shape))

    def formula_for(self, shape: Shape) -> str:
        places = f"(inputs[1].astype(int)[:, None] + np.arange({self.length})) % {max(self.dst_shape[self.dim], 1)}"
        return f"out.swapaxes(1, {self.dim})[np.arange({shape[0]})[:, None], {places}] = x.swapaxes(1, {self.dim})"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.moveaxis(inputs[0], self.dim, 1)]  # in the order that numpy gives the index below

    def written_at(self, indices: Array) -> Any:
        places = (indices[:, None] + np.arange(self.length)) % max(self.dst_shape[self.dim], 1)
        return np.arange(len(indices))[:, None], *[slice(None)] * (self.dim % len(self.dst_shape) - 1), places

    def input_shapes(self, shape: Shape) -> list[Shape]:
        return [shape, shape[:1]]

    def suited(self, shapes: Shapes) -> list[Shape]:
        return self.input_shapes(shapes[0])

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        if len(self.dst_shape) != len(shapes[0]) or self.dim % len(shapes[0]) == 0:
            refuse("dim", f"it must be a dim of {list(self.dst_shape)} other than the first, which is the batch")
        if self.length > self.dst_shape[self.dim]:
            refuse("length", f"{self.length} exceeds the destination's extent {self.dst_shape[self.dim]}")
        if list(shapes) != (wanted := self.input_shapes(with_extent(self.dst_shape, self.dim, self.length))):
            refuse("inputs", f"their shapes must be {[list(shape) for shape in wanted]}")
        return [self.dst_shape]

    def index_limit(self, shapes: Shapes) -> int:
        """A circular cache is written at positions that have gone round it more than once."""
        extent = self.dst_shape[self.dim]
        return 3 * extent + 1 if self.circular else extent - self.length + 1

    def wraps_indices(self) -> bool:
        return self.circular

    def fitted(self, shapes: Shapes) -> Self:
        length, spare = shapes[0][self.dim], self.dst_shape[self.dim] - self.length
        return with_fields(self, length=length, dst_shape=with_extent(shapes[0], self.dim, length + spare))

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        shape, dim = (
            frame.input_shape(choices),
            choices.pick((max(frame.rank - 2, 1), choices.between(1, frame.rank - 1))),
        )
        whole = with_extent(shape, dim, shape[dim] + sum(margins(choices, frame, dim, shape[dim])))
        op = cls(dims_as_written(choices, frame, dim)[0], shape[dim], whole, choices.one_in(3))
        return op, op.input_shapes(shape)

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for number, extent in enumerate(edges.extents(edges.dims[-1])):  # one token, as a step of decoding writes
            yield Boundary(cls(2, 1, (3, 2, 7, extent), number % 2 == 1), [(3, 2, 1, extent), (3,)])
            yield Boundary(cls(1, extent, (3, extent + 5), number % 2 == 0), [(3, extent), (3,)])
        yield from (Boundary(cls(1, 2, (3, extent)), [(3, 2), (3,)], is_far=True) for extent in WIDE_TABLES)
