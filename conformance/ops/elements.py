"""`gather` and `scatter` as ONNX and PyTorch have them, where the index tensor may be the smaller off the dim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, refuse, with_extent, with_fields
from tensor_conformance.ops._base import Call, Shapes, Traits, region
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame
from tensor_conformance.ops.gather import _Gathering
from tensor_conformance.ops.scatter import _Scattering


@dataclass(frozen=True, eq=False)
class GatherElements(_Gathering):
    """`gather` from the corner of `x` that the index tensor covers."""

    name = "gather_elements"

    def formula_for(self, shape: Shape) -> str:
        corner = ", ".join(":" if d == self.dim % len(shape) else f":inputs[1].shape[{d}]" for d in range(len(shape)))
        return f"np.take_along_axis(x[{corner}], inputs[1], {self.dim})"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        x, indices = inputs
        corner = x[region((0,) * x.ndim, with_extent(indices.shape, self.dim, x.shape[self.dim]))]
        return [np.take_along_axis(corner, indices.astype(np.intp), self.dim)]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        _require_within("inputs", shapes[1], shapes[0], self.dim)
        return [shapes[1]]

    def suited(self, shapes: Shapes) -> list[Shape]:
        return [shapes[0], with_extent(list(map(min, *shapes)), self.dim, shapes[1][self.dim])]

    def traits(self, shapes: Shapes) -> Traits:
        return {"covers_all": with_extent(shapes[1], self.dim, 0) == with_extent(shapes[0], self.dim, 0)}

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        op, (shape, indices) = super().draw(choices, frame)
        return op, [shape, tuple(n - choices.below(min(n, 4)) if choices.one_in(2) else n for n in indices)]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        yield from super().boundaries(edges)
        for dim in range(3 * edges.is_first):
            yield from (Boundary(cls(dim), [(4, 5, 6), with_extent((4, 5, 6), cut, 3)]) for cut in range(3))


@dataclass(frozen=True, eq=False)
class ScatterElements(_Scattering):
    """`scatter` into the corner of the destination that the index tensor covers."""

    name = "scatter_elements"

    def formula_for(self, shape: Shape) -> str:
        corner = ", ".join(":" if dim == self.dim % len(shape) else f":{n}" for dim, n in enumerate(shape))
        return f"np.put_along_axis(out[{corner}], inputs[1], x, {self.dim})"

    def _require_destination(self, shape: Shape) -> None:
        _require_within("dst_shape", shape, self.dst_shape, self.dim)

    def fitted(self, shapes: Shapes) -> Self:
        return with_fields(self, dst_shape=tuple(map(max, self.dst_shape, shapes[0])))

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        op, shapes = super().draw(choices, frame)
        assert isinstance(op, cls)
        wider = choices.some(range(frame.rank), min(frame.rank, choices.below(3)))
        return cls(op.dim, tuple(n + choices.between(1, 3) * (d in wider) for d, n in enumerate(op.dst_shape))), shapes

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        yield from super().boundaries(edges)
        for dim in range(3 * edges.is_first):
            yield from (Boundary(cls(dim, (4, 5, 6)), [with_extent((4, 5, 6), cut, 3)] * 2) for cut in range(3))


def _require_within(field: str, indices: Shape, whole: Shape, dim: int) -> None:
    if len(indices) != len(whole) or any(map(int.__gt__, with_extent(indices, dim, 0), whole)):
        refuse(field, f"off dim {dim}, the index tensor's shape {list(indices)} does not fit in {list(whole)}")
