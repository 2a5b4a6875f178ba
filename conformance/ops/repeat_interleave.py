"""Repeats each slab before the next."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, integer, integers, refuse, settle, with_extent, with_fields
from tensor_conformance.ops._base import Call, Shapes, Traits
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, dims_as_written, emptied_by_arguments, feature_dims
from tensor_conformance.ops._steered import Steered

_COUNTS = (2, 3, 2, 4, 1, 5, 8, 17)
_MOST_LISTED = 64  # counts


@dataclass(frozen=True, eq=False)
class RepeatInterleave(Steered):
    """`np.repeat(x, repeats, dim)`. `repeats` has one count for all slabs, or one for each."""

    dim: int
    repeats: tuple[int, ...]

    name = "repeat_interleave"
    formula = "np.repeat(x, np.array({repeats}, int), {dim})"
    axis_fields = ("dim",)
    least_rank = raw_from_rank = 1

    def __post_init__(self) -> None:
        settle(self, dim=integer("dim", self.dim), repeats=integers("repeats", self.repeats, minimum=0))

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.repeat(inputs[0], np.array(self.repeats, np.intp), self.dim)]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        extent = shapes[0][self.dim]
        if len(self.repeats) not in (1, extent):
            refuse("repeats", f"has {len(self.repeats)} entries for extent {extent}")
        return [with_extent(shapes[0], self.dim, sum(self.repeats) * (extent if len(self.repeats) == 1 else 1))]

    def fitted(self, shapes: Shapes) -> Self:
        extent = shapes[0][self.dim]
        count = 1 if len(self.repeats) == 1 or extent > _MOST_LISTED else extent
        return with_fields(self, repeats=((self.repeats or (1,)) * count)[:count])

    def traits(self, shapes: Shapes) -> Traits:
        return {"one_count": len(self.repeats) == 1, "drops_a_slab": 0 in self.repeats}

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        frame, repeats_nothing = emptied_by_arguments(choices, frame)
        shape, dim = frame.input_shape(choices), choices.inner_dim(frame.rank)
        counts = [count for count in _COUNTS if count <= max(frame.growth, 2) or not frame.is_large]
        repeats = [0 if repeats_nothing else choices.pick(counts)]
        if 1 < shape[dim] <= _MOST_LISTED and not repeats_nothing and choices.one_in(3):
            others = choices._branch()
            repeats = others.some([*repeats, *(others.below(4) for _ in range(shape[dim] - 1))], shape[dim])
        return cls(dims_as_written(choices, frame, dim)[0], tuple(repeats)), [shape]

    @classmethod
    def calls_in_models(cls, shape: Shape) -> Iterator[Call]:
        """The heads of keys and values, for each group of queries; and the angles of a rotary embedding."""
        yield from ((cls(dim, (count,)), [shape]) for dim in feature_dims(len(shape)) for count in (2, 4))

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for shape, dim, offset, _, length in edges.runs():
            yield Boundary(cls(dim, (offset + 1,)), [with_extent(shape, dim, length)])
        yield from (Boundary(cls(dim, (count,)), [(2, 2)], is_far=True) for dim in (0, 1) for count in (259, 66001))
