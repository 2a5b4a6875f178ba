"""Joins tensors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, integer, refuse, settle, with_extent
from tensor_conformance._basics.sizes import SHORT
from tensor_conformance.ops._base import Box, Call, Shapes, Traits
from tensor_conformance.ops._edges import Boundary, Edges
from tensor_conformance.ops._every import partings
from tensor_conformance.ops._frame import Frame, dims_as_written, emptied_by_arguments, is_wide
from tensor_conformance.ops._steered import Description, Steered


@dataclass(frozen=True, eq=False)
class Concat(Steered):
    """One to eight inputs, joined along `dim`."""

    dim: int

    name = "concat"
    verb = "joined"
    formula = "np.concatenate(inputs, {dim})"
    input_counts = range(1, 9)
    axis_fields = ("dim",)
    least_rank = raw_from_rank = 1

    def __post_init__(self) -> None:
        settle(self, dim=integer("dim", self.dim))

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.concatenate(inputs, self.dim)]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        first = shapes[0]
        for shape in shapes:
            if len(shape) != len(first) or with_extent(shape, self.dim, first[self.dim]) != first:
                refuse("inputs", f"shapes {list(first)} and {list(shape)} differ in more than dim {self.dim}")
        return [with_extent(first, self.dim, sum(shape[self.dim] for shape in shapes))]

    def boxes(self, shapes: Shapes) -> list[Box]:
        origin = (0,) * len(shapes[0])
        pieces = zip(accumulate((shape[self.dim] for shape in shapes), initial=0), shapes, strict=False)
        return [Box(origin, with_extent(origin, self.dim, start), shape) for start, shape in pieces]

    def traits(self, shapes: Shapes) -> Traits:
        return {"equal_pieces": len(set(shapes)) == 1}

    def describe(self, shapes: Shapes) -> Description:
        return Description(pieces=[shape[self.dim] for shape in shapes])

    @classmethod
    def every_call(cls, shape: Shape, forms: Sequence[str]) -> Iterator[Call]:
        for dim, extent in enumerate(shape):
            yield from ((cls(dim), [with_extent(shape, dim, n) for n in sizes]) for sizes in partings(extent))

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        frame, has_empty_piece = emptied_by_arguments(choices, frame)
        shape, dim = frame.input_shape(choices), choices.inner_dim(frame.rank)
        are_equal = not frame.is_large and choices.one_in(6)
        stay_short = is_wide(shape, dim)
        sizes = [shape[dim]]
        for _ in range(frame.inputs - 1):
            is_on_edge = not stay_short and shape[dim] > SHORT and choices.one_in(2)
            if are_equal:
                sizes.append(shape[dim])
            else:
                sizes.append(choices.near_edge() if is_on_edge else choices.between(1, 3 if stay_short else 8))
        if (frame.is_large or choices.one_in(4)) and choices.one_in(2):  # the long piece need not come first
            sizes.reverse()
        if has_empty_piece:
            sizes[choices.below(len(sizes))] = 0
        if frame.aliasing == "inputs" and len(sizes) > 1:
            original, twin = choices.some(range(len(sizes)), 2)
            pair = sizes[original], sizes[twin]
            sizes[original] = sizes[twin] = 0 if 0 in pair else max(pair)  # as empty or as long as it was
        return cls(*dims_as_written(choices, frame, dim)), [with_extent(shape, dim, size) for size in sizes]

    @classmethod
    def boundaries(cls, edges: Edges) -> Iterator[Boundary]:
        for shape, dim, sizes in edges.pieces():
            yield Boundary(cls(dim), [with_extent(shape, dim, size) for size in sizes])
        if "inputs" in edges.aliasing and edges.is_first:
            for shape, dim, _, _, length in edges.runs():
                twice, other = with_extent(shape, dim, length), with_extent(shape, dim, length + 1)
                yield Boundary(cls(dim), [twice, other, twice] if length % 2 else [twice, twice], aliasing="inputs")
        for dtype, length, rooms in edges.byte_runs():
            for before, after in rooms[1:]:
                shapes = [edges.shape(3, size) for size in (before, length, after) if size]
                yield Boundary(cls(len(shapes[0]) - 1), shapes, dtype, is_far=True)
        # Enough work groups at an unaligned joint for a race to show
        yield Boundary(cls(0), [(193, 384), (194, 384)], is_far=True)
