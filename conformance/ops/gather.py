"""Ops that read where an index tensor says."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import MAX_RANK, Shape, with_extent
from tensor_conformance.ops._along_dim import (
    LONG_LISTS,
    WIDE_TABLES,
    AlongDim,
    index_count,
    lookups,
    require_same_off_dim,
)
from tensor_conformance.ops._base import Call, Shapes
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._frame import Frame, dims_as_written, emptied_by_arguments

_INDEX_RANK_WEIGHTS = (2, 8, 5, 3, 1, 1, 1, 1, 1)  # mostly a list, or a batch of lists
_BATCHES = (2, 3, 1, 2)  # extents of an index tensor's further dims, which multiply the output


@dataclass(frozen=True, eq=False)
class Take(AlongDim):
    """`np.take(x, indices, dim)`. The index tensor has any rank, and its dims take the place of `dim`."""

    name = "take"
    formula = "np.take(x, inputs[1], {dim})"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.asarray(np.take(inputs[0], inputs[1].astype(np.intp), self.dim))]

    def input_shapes(self, shape: Shape) -> list[Shape]:
        return [shape, (shape[self.dim],)]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        dim = self.dim % len(shapes[0])
        return [(*shapes[0][:dim], *shapes[1], *shapes[0][dim + 1 :])]

    def index_limit(self, shapes: Shapes) -> int:
        return shapes[0][self.dim]

    def index_behind(self, source: Shape, destination: Shape) -> tuple[Shape, int] | None:
        end = len(destination) - len(source) + self.dim + 1
        is_in_line = (source[: self.dim], source[self.dim + 1 :]) == (destination[: self.dim], destination[end:])
        return (destination[self.dim : end], source[self.dim]) if is_in_line else None

    @classmethod
    def ranks_from(cls, rank: int, raw: bool, empty: bool) -> range:
        return range(rank if empty else rank - 1, min(rank + MAX_RANK, MAX_RANK + 1))

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call | None:
        frame, takes_nothing = emptied_by_arguments(choices, frame)
        shape, dim = frame.input_shape(choices), choices.below(frame.rank)
        ranks = [rank for output in frame.output_ranks if (rank := output - frame.rank + 1) in frame.index_ranks]
        if not ranks:
            return None
        rank = choices.pick([rank for rank in ranks for _ in range(_INDEX_RANK_WEIGHTS[rank])])
        batches = [choices.pick(_BATCHES) if number < len(_BATCHES) else 1 for number in range(rank - 1)]
        count = 0 if takes_nothing else index_count(choices, frame, shape, dim, prod(batches))
        index_shape = tuple(choices.some([count, *batches], rank)) if rank else ()
        return cls(*dims_as_written(choices, frame, dim)), [shape, index_shape]

    @classmethod
    def calls_in_models(cls, shape: Shape) -> Iterator[Call]:
        yield from ((cls(0), [table, (2, count // 2)]) for table, count in lookups(shape))

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for dim in edges.dims:
            shape = edges.shape(2, 3, 5)
            yield from (
                Boundary(cls(dim % len(shape)), [shape, (n,)]) for n in edges.extents(dim) if -dim <= len(shape)
            )
        for dim, index_shape in (0, (3, 2)), (1, (2, 3)), (2, (2, 1, 3)), (1, ()):
            yield Boundary(cls(dim), [(4, 3, 5), index_shape])
        for count in LONG_LISTS:
            yield Boundary(cls(0), [(7, 3), (count,)], is_far=True)
            yield Boundary(cls(1), [(2, 7), (3, count // 3)], is_far=True)
        for extent in WIDE_TABLES:
            yield Boundary(cls(0), [(extent, 2), (9,)], is_far=True)
            yield Boundary(cls(1), [(2, extent), (9,)], is_far=True)


@dataclass(frozen=True, eq=False)
class _Gathering(AlongDim):
    def index_limit(self, shapes: Shapes) -> int:
        return shapes[0][self.dim]

    def line_dim(self, shapes: Shapes) -> int:
        return self.dim

    def index_behind(self, source: Shape, destination: Shape) -> tuple[Shape, int] | None:
        return (destination, source[self.dim]) if self._in_line(source, destination) else None

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        frame, takes_nothing = emptied_by_arguments(choices, frame)
        shape, dim = frame.input_shape(choices), choices.inner_dim(frame.rank)
        count = shape[dim] if choices.one_in(4) else index_count(choices, frame, shape, dim)
        index_shape = with_extent(shape, dim, 0 if takes_nothing else count)
        return cls(*dims_as_written(choices, frame, dim)), [shape, index_shape]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        shape = edges.shape(2, 3, 5)
        for dim in (dim for dim in edges.dims if -dim <= len(shape)):
            yield from (
                Boundary(cls(dim % len(shape)), [shape, with_extent(shape, dim, n)]) for n in edges.extents(dim)
            )
        for count in LONG_LISTS:
            yield Boundary(cls(0), [(7, 2), (count, 2)], is_far=True)
            yield Boundary(cls(1), [(2, 7), (2, count)], is_far=True)
        for extent in WIDE_TABLES:
            yield Boundary(cls(0), [(extent, 2), (9, 2)], is_far=True)
            yield Boundary(cls(1), [(2, extent), (2, 9)], is_far=True)


@dataclass(frozen=True, eq=False)
class Gather(_Gathering):
    """`np.take_along_axis(x, indices, dim)`. Off `dim`, both have the same extents."""

    name = "gather"
    formula = "np.take_along_axis(x, inputs[1], {dim})"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.take_along_axis(inputs[0], inputs[1].astype(np.intp), self.dim)]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        require_same_off_dim("inputs", shapes[0], shapes[1], self.dim)
        return [shapes[1]]

    def suited(self, shapes: Shapes) -> list[Shape]:
        return [shapes[0], with_extent(shapes[0], self.dim, shapes[1][self.dim])]
