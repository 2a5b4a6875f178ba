"""The exact arithmetic that optimisers fuse with a move. These ops come only as nodes of a graph."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, refuse, settle
from tensor_conformance.ops._base import Shapes, distinct_dims
from tensor_conformance.ops._steered import Steered


@dataclass(frozen=True, eq=False)
class _Elementwise(Steered):
    input_counts = range(2, 3)

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        try:
            return [np.broadcast_shapes(*shapes)]
        except ValueError:
            refuse("inputs", f"shapes {list(shapes[0])} and {list(shapes[1])} do not broadcast")


@dataclass(frozen=True, eq=False)
class Add(_Elementwise):
    """The sum of two inputs, which broadcast against each other as in numpy."""

    name = "add"
    formula = "x + inputs[1]"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.asarray(inputs[0] + inputs[1], inputs[0].dtype)]


@dataclass(frozen=True, eq=False)
class Multiply(_Elementwise):
    """The product of two inputs, which broadcast against each other as in numpy."""

    name = "multiply"
    formula = "x * inputs[1]"

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.asarray(inputs[0] * inputs[1], inputs[0].dtype)]


@dataclass(frozen=True, eq=False)
class ReduceMax(Steered):
    """The largest element along one or more `dims`, none of them empty. With `keepdims` they stay, with extent 1."""

    dims: tuple[int, ...]
    keepdims: bool = False

    name = "reduce_max"
    formula = "x.max({dims}, keepdims={keepdims})"
    axis_fields = ("dims",)
    least_rank = raw_from_rank = 1

    def __post_init__(self) -> None:
        settle(self, dims=distinct_dims(self.dims), keepdims=bool(self.keepdims))
        if not self.dims:
            refuse("dims", "at least one is needed")

    def reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.asarray(inputs[0].max(self.dims, keepdims=self.keepdims))]

    def infer_shapes(self, shapes: Shapes) -> list[Shape]:
        shape, reduced = shapes[0], {dim % len(shapes[0]) for dim in self.dims}
        if any(shape[dim] == 0 for dim in reduced):
            refuse("dims", f"an empty dim of {list(shape)} has no largest element")
        return [tuple(1 if dim in reduced else n for dim, n in enumerate(shape) if self.keepdims or dim not in reduced)]
