"""The exact arithmetic that optimisers fuse with a move. These ops come only as nodes of a graph."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import ClassVar

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import MAX_RANK, Shape, refuse, settle, with_extent
from tensor_conformance.ops._base import Call, Shapes, distinct_dims
from tensor_conformance.ops._frame import Frame, dims_as_written, dims_to_change, feature_dims
from tensor_conformance.ops._steered import Steered


@dataclass(frozen=True, eq=False)
class Arithmetic(Steered):
    """On whole numbers that are small enough, its results are the same in any order of evaluation."""

    computes = True
    combines: ClassVar[np.ufunc]  # two elements
    takes_negative_numbers: ClassVar[bool] = True

    def bound(self, bounds: Sequence[float]) -> float:
        """On the magnitude of a result, given one for each input."""
        raise NotImplementedError

    def operands_of(self, shapes: Shapes, index: Shape) -> Iterator[tuple[int, Shape]]:
        """The elements that it combines into the one at that index: the position of each one's input, and its index."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class _Elementwise(Arithmetic):
    input_counts = range(2, 3)

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.asarray(self.combines(*inputs), inputs[0].dtype)]

    def operands_of(self, shapes: Shapes, index: Shape) -> Iterator[tuple[int, Shape]]:
        for position, shape in enumerate(shapes):
            yield position, tuple(index[dim] % shape[dim] for dim in range(-len(shape), 0))

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        rank = max(map(len, shapes))
        first, second = ((1,) * (rank - len(shape)) + shape for shape in shapes)
        if any(a != b and 1 not in (a, b) for a, b in zip(first, second, strict=True)):
            refuse("inputs", f"shapes {list(shapes[0])} and {list(shapes[1])} do not broadcast")
        return [tuple(b if a == 1 else a for a, b in zip(first, second, strict=True))]

    @classmethod
    def ranks_from(cls, rank: int, raw: bool, empty: bool) -> range:
        return range(rank, min(rank + 1, MAX_RANK) + 1)

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        shape = frame.input_shape(choices)
        other = _broadcasting_with(choices, shape)
        if frame.rank + 1 in frame.output_ranks and (frame.rank not in frame.output_ranks or choices.one_in(12)):
            other = choices.pick((1, 2, 3)), *(1,) * (len(shape) - len(other)), *other
        other = (1,) * ((frame.row.min_rank if frame.row else 0) - len(other)) + other
        return cls(), [other, shape] if choices.one_in(3) else [shape, other]


def _broadcasting_with(choices: Choices, shape: Shape) -> Shape:
    ones = (1,) * len(shape)
    match choices.pick(("same", "same", "same", "last dims", "one dim", "some dims", "one element", "larger")):
        case "last dims" if shape:  # as a bias
            return shape[choices.between(1, max(len(shape) - 1, 1)) * (len(shape) > 1) :]
        case "one dim" if shape:  # as a scale for each channel
            dim = choices.pick([*feature_dims(len(shape)), choices.below(len(shape))])
            return with_extent(ones, dim, shape[dim])[choices.pick((0, dim)) :]
        case "some dims":
            return tuple(choices.pick((extent, 1)) for extent in shape)
        case "one element":
            return ones[choices.pick((0, len(shape), len(shape) - 1)) :]
        case "larger":
            return tuple(choices.pick((2, 3)) if extent == 1 else choices.pick((extent, 1)) for extent in shape)
    return shape


@dataclass(frozen=True, eq=False)
class Add(_Elementwise):
    """The sum of two inputs, which broadcast against each other as in numpy."""

    name = "add"
    formula = "x + inputs[1]"
    combines = np.add

    def bound(self, bounds: Sequence[float]) -> float:
        return sum(bounds)


@dataclass(frozen=True, eq=False)
class Multiply(_Elementwise):
    """The product of two inputs, which broadcast against each other as in numpy."""

    name = "multiply"
    formula = "x * inputs[1]"
    takes_negative_numbers = False  # (a + b) * c and a * c + b * c could be zeros of different signs
    combines = np.multiply

    def bound(self, bounds: Sequence[float]) -> float:
        return prod(bounds)


@dataclass(frozen=True, eq=False)
class ReduceMax(Arithmetic):
    """The largest element along one or more `dims`, none of them empty. With `keepdims` they stay, with extent 1."""

    dims: tuple[int, ...]
    keepdims: bool = False

    name = "reduce_max"
    formula = "x.max({dims}, keepdims={keepdims})"
    combines = np.maximum
    axis_fields = ("dims",)
    least_rank = raw_from_rank = 1

    def __post_init__(self) -> None:
        settle(self, dims=distinct_dims(self.dims), keepdims=bool(self.keepdims))
        if not self.dims:
            refuse("dims", "at least one is needed")

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.asarray(inputs[0].max(self.dims, keepdims=self.keepdims), inputs[0].dtype)]

    def bound(self, bounds: Sequence[float]) -> float:
        return bounds[0]

    def operands_of(self, shapes: Shapes, index: Shape) -> Iterator[tuple[int, Shape]]:
        reduced = {dim % len(shapes[0]) for dim in self.dims}
        kept = iter(at for dim, at in enumerate(index) if not (self.keepdims and dim in reduced))
        ranges = [range(extent) if dim in reduced else [next(kept)] for dim, extent in enumerate(shapes[0])]
        return ((0, place) for place in product(*ranges))

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        shape, reduced = shapes[0], {dim % len(shapes[0]) for dim in self.dims}
        if any(shape[dim] == 0 for dim in reduced):
            refuse("dims", f"an empty dim of {list(shape)} has no largest element")
        return [tuple(1 if dim in reduced else n for dim, n in enumerate(shape) if self.keepdims or dim not in reduced)]

    @classmethod
    def ranks_from(cls, rank: int, raw: bool, empty: bool) -> range:
        return range(empty, rank + 1) if rank > empty else range(0)

    @classmethod
    def draw(cls, choices: Choices, frame: Frame) -> Call:
        dims = list(dims_to_change(choices, frame.rank)) if choices.one_in(2) else [choices.below(frame.rank)]
        dims = choices.some(dims, min(len(dims), frame.rank - frame.empty))
        keeps = [keep for keep in (False, True) if frame.rank - len(dims) * (not keep) in frame.output_ranks]
        if not keeps:
            dims = choices.some(range(frame.rank), frame.rank - choices.pick(frame.output_ranks))
        op = cls(dims_as_written(choices, frame, *dims), choices.pick(keeps or [False]))
        return op, [frame.input_shape(choices, keep=dims)]


ARITHMETIC = {op.name: op for op in (Add, Multiply, ReduceMax)}
