"""Ops that write where an index tensor says. The rest of the destination keeps its values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, per_dim, refuse, settle, with_extent, with_fields
from tensor_conformance.ops._along_dim import LONG_LISTS, WIDE_TABLES, AlongDim, require_same_off_dim
from tensor_conformance.ops._base import Call, Shapes, Traits
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, dims_as_written, is_wide

_SPARE_SLABS = (1, 0, 2, 3, 4, 5)  # that stay as they are: none, so that the indices are a permutation, or a few


@dataclass(frozen=True, eq=False)
class _Writing(AlongDim):
    dst_shape: tuple[int, ...]

    per_dim_fields = ("dst_shape",)
    writes_by_index = True

    def __post_init__(self) -> None:
        super().__post_init__()
        settle(self, dst_shape=per_dim("dst_shape", self.dst_shape))

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0]]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        self._require_destination(shapes[0])
        if shapes[1] != (wanted := self.input_shapes(shapes[0])[1]):
            refuse("inputs", f"the index tensor must have shape {list(wanted)}, not {list(shapes[1])}")
        return [self.dst_shape]

    def _require_destination(self, shape: Shape) -> None:
        require_same_off_dim("dst_shape", shape, self.dst_shape, self.dim)

    def index_limit(self, shapes: Shapes) -> int:
        return self.dst_shape[self.dim]

    def fitted(self, shapes: Shapes) -> Self:
        extent = max(self.dst_shape[self.dim], shapes[0][self.dim])
        return with_fields(self, dst_shape=with_extent(shapes[0], self.dim, extent))

    def suited(self, shapes: Shapes) -> list[Shape]:
        return self.input_shapes(shapes[0])

    def traits(self, shapes: Shapes) -> Traits:
        return {"fills_destination": shapes[0] == self.dst_shape}

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        shape, dim = frame.input_shape(choices), choices.below(frame.rank)
        if frame.is_large and shape[dim] and choices.one_in(2):  # any part of the frame is written, as of a cache
            written = choices.up_to(shape[dim])
            shape, spare = with_extent(shape, dim, written), shape[dim] - written
        else:
            is_roomy = not is_wide(shape, dim) and choices.one_in(3)
            spare = choices.near_edge() if is_roomy else choices.pick(_SPARE_SLABS)
        op = cls(dims_as_written(choices, frame, dim)[0], with_extent(shape, dim, shape[dim] + spare))
        return op, op.input_shapes(shape)

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        def boundary(shape: Shape, dim: int, extent: int, is_far: bool = False) -> Boundary:
            op = cls(dim, with_extent(shape, dim, extent))
            return Boundary(op, op.input_shapes(shape), is_far=is_far)

        shape = edges.shape(2, 3, 5)
        for dim in (dim for dim in edges.dims if -dim <= len(shape)):
            for extent in edges.extents(dim):  # one slab, as a step of decoding writes, and all but one
                yield from (boundary(with_extent(shape, dim, n), dim % len(shape), extent + 1) for n in {1, extent})
        for dim in 0, 1:
            yield from (boundary(with_extent((2, 2), dim, count), dim, count + 2, True) for count in LONG_LISTS)
            yield from (boundary(with_extent((2, 2), dim, 9), dim, extent, True) for extent in WIDE_TABLES)


@dataclass(frozen=True, eq=False)
class IndexCopy(_Writing):
    """Slab `i` of `x` along `dim` goes to slab `indices[i]` of the destination, as in a write to a KV cache."""

    name = "index_copy"
    formula = "np.moveaxis(out, {dim}, 0)[inputs[1]] = np.moveaxis(x, {dim}, 0)"

    def input_shapes(self, shape: Shape) -> list[Shape]:
        return [shape, (shape[self.dim],)]

    def written_at(self, indices: Array) -> Any:
        return *[slice(None)] * (self.dim % len(self.dst_shape)), indices

    def index_behind(self, source: Shape, destination: Shape) -> tuple[Shape, int] | None:
        return ((source[self.dim],), destination[self.dim]) if self._in_line(source, destination) else None


@dataclass(frozen=True, eq=False)
class _Scattering(_Writing):
    def line_dim(self, shapes: Shapes) -> int:
        return self.dim

    def written_at(self, indices: Array) -> Any:
        places: list[Array] = list(np.indices(indices.shape, sparse=True))
        places[self.dim] = indices
        return tuple(places)

    def index_behind(self, source: Shape, destination: Shape) -> tuple[Shape, int] | None:
        return (source, destination[self.dim]) if self._in_line(source, destination) else None


@dataclass(frozen=True, eq=False)
class Scatter(_Scattering):
    """`np.put_along_axis(out, indices, x, dim)`. `x` and the index tensor have one shape."""

    name = "scatter"
    formula = "np.put_along_axis(out, inputs[1], x, {dim})"
