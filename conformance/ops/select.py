"""Ops that pick indices along one dim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, integer, integers, refuse, settle, with_extent, with_fields
from tensor_conformance.ops._along_dim import LONG_LISTS, WIDE_TABLES, index_count, lookups
from tensor_conformance.ops._base import Box, Call, Shapes, Traits
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, as_written, emptied_by_arguments
from tensor_conformance.ops._steered import Steered

_USUAL_MOST_INDICES = 4096  # the op and its case file list each of them
_SCATTERING = 40507  # a prime
_FREE_INDICES = 6  # drawn one by one; a longer list goes on as a run


@dataclass(frozen=True, eq=False)
class Select(Steered):
    """`x.take(index, dim)`: the dim is dropped."""

    dim: int
    index: int

    name = "select"
    formula = "x.take({index}, {dim})"
    index_fields = ("index",)
    axis_fields = ("dim",)
    least_rank = raw_from_rank = 1

    def __post_init__(self) -> None:
        settle(self, dim=integer("dim", self.dim), index=integer("index", self.index))

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0].take([self.index], self.dim).squeeze(self.dim)]

    def normalized(self, input_shapes: Sequence[Sequence[int]]) -> Self:
        return with_fields(super().normalized(input_shapes), index=self.index % input_shapes[0][self.dim])

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        shape = list(shapes[0])
        _require_indices("index", [self.index], shape.pop(self.dim))
        return [tuple(shape)]

    def fitted(self, shapes: Shapes) -> Self:
        return with_fields(self, index=_clipped(self.index, shapes[0][self.dim]))

    def boxes(self, shapes: Shapes) -> list[Box]:
        origin = (0,) * len(shapes[0])
        return [Box(with_extent(origin, self.dim, self.index), origin, with_extent(shapes[0], self.dim, 1))]

    @classmethod
    def ranks_from(cls, rank: int, raw: bool, empty: bool) -> range:
        return range(0) if empty and rank == 1 else range(rank - 1, rank)  # the dim that it drops cannot be empty

    @classmethod
    def every_call(cls, shape: Shape, forms: Sequence[str]) -> Iterator[Call]:
        return ((cls(dim, index), [shape]) for dim, extent in enumerate(shape) for index in range(extent))

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        dim = choices.below(frame.rank)
        index = choices.offset(frame.shape[dim] - 1)
        op = cls(*as_written(choices, frame, (dim, index), (frame.rank, frame.shape[dim])))
        return op, [frame.input_shape(choices, keep=[dim])]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        """The last index of a long table, along an outer and the inner dim."""
        shape = edges.shape(2, 3)
        if edges.is_first and not edges.layout.is_paged:
            for dim, extent in product(range(len(shape))[-2:], WIDE_TABLES):
                yield Boundary(cls(dim, extent - 1), [with_extent(shape, dim, extent)], is_far=True)


@dataclass(frozen=True, eq=False)
class IndexSelect(Steered):
    """`x.take(indices, dim)`."""

    dim: int
    indices: tuple[int, ...]

    name = "index_select"
    formula = "x.take(np.array({indices}, int), {dim})"
    index_fields = ("indices",)
    axis_fields = ("dim",)
    least_rank = raw_from_rank = 1

    def __post_init__(self) -> None:
        settle(self, dim=integer("dim", self.dim), indices=integers("indices", self.indices))

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0].take(np.array(self.indices, np.intp), self.dim)]

    def normalized(self, input_shapes: Sequence[Sequence[int]]) -> Self:
        extent = input_shapes[0][self.dim]
        return with_fields(super().normalized(input_shapes), indices=tuple(index % extent for index in self.indices))

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        _require_indices("indices", self.indices, shapes[0][self.dim])
        return [with_extent(shapes[0], self.dim, len(self.indices))]

    def fitted(self, shapes: Shapes) -> Self:
        return with_fields(self, indices=tuple(_clipped(index, shapes[0][self.dim]) for index in self.indices))

    def traits(self, shapes: Shapes) -> Traits:
        return {
            "index_count": len(self.indices),
            "largest_index": max(self.indices, default=0),
            "repeats_index": len(set(self.indices)) < len(self.indices),
            "reorders": list(self.indices) != sorted(self.indices),
        }

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        frame, selects_nothing = emptied_by_arguments(choices, frame)
        shape, dim = frame.input_shape(choices), choices.below(frame.rank)
        extent = shape[dim]
        count = index_count(choices, frame, shape, dim)
        if selects_nothing:
            count = 0
        elif count > _USUAL_MOST_INDICES:
            count = min(count, LONG_LISTS[-1]) if choices.one_in(6) else choices.up_to(_USUAL_MOST_INDICES)
        indices = [choices.offset(extent - 1) for _ in range(min(count, _FREE_INDICES))]
        if count > _FREE_INDICES or choices.one_in(6):  # runs of neighbours invite a fast path
            step = choices.pick((1, -1, 3, _SCATTERING if frame.is_large else 7))
            run = [(indices[0] + step * position) % extent for position in range(count)]
            indices = run if choices.one_in(2) else [*indices, *run][:count]
        dim, *indices = as_written(choices, frame, (dim, *indices), (frame.rank, *[extent] * count))
        return cls(dim, tuple(indices)), [shape]

    @classmethod
    def calls_in_models(cls, shape: Shape) -> Iterator[Call]:
        for table, count in lookups(shape):
            yield cls(0, tuple((-1 - number * _SCATTERING) % table[0] for number in range(count))), [table]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        """Long lists, and long tables, along an outer and the inner dim."""
        shape = edges.shape(7, 5)
        if edges.is_first and not edges.layout.is_paged:
            for dim in range(len(shape))[-2:]:
                for count in LONG_LISTS:
                    yield Boundary(cls(dim, tuple(3 * n % shape[dim] for n in range(count))), [shape], is_far=True)
                for extent in WIDE_TABLES:
                    op = cls(dim, (extent - 1, 0, extent // 2))
                    yield Boundary(op, [with_extent(shape, dim, extent)], is_far=True)


def _require_indices(field: str, indices: Sequence[int], extent: int) -> None:
    for index in indices:
        if not -extent <= index < extent:
            refuse(field, f"{index} is out of range for extent {extent}")


def _clipped(index: int, extent: int) -> int:
    return max(-extent, min(index, extent - 1))
