"""Ops that keep every element and may change their order."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tensor_conformance._dtypes import Array
from tensor_conformance._fields import Shape, integer, per_dim, refuse, settle
from tensor_conformance.ops import _pad_value
from tensor_conformance.ops._base import Op, Shapes, Traits, require_rank


@dataclass(frozen=True, eq=False)
class Permute(Op):
    """`x.transpose(dims)`. With a `pad_value`, the output's padding must hold it."""

    dims: tuple[int, ...]
    pad_value: _pad_value.PadValue = None

    name = "permute"
    _formula = "x.transpose({dims})"
    _axis_fields = ("dims",)
    _value_fields = ("pad_value",)

    def __post_init__(self) -> None:
        dims = per_dim("dims", self.dims, minimum=None)
        rank = len(dims)
        if sorted(dim + rank if dim < 0 else dim for dim in dims) != list(range(rank)):
            refuse("dims", f"{list(dims)} is not a permutation of {rank} dims")
        settle(self, dims=dims)
        if self.pad_value is not None:
            settle(self, pad_value=_pad_value.check("pad_value", self.pad_value))

    def _checked_output_shapes(self, shapes: Shapes) -> list[Shape]:
        if shapes:
            require_rank("dims", self.dims, len(shapes[0]))
        return super()._checked_output_shapes(shapes)

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        return [tuple([shapes[0][dim] for dim in self.dims])]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0].transpose(self.dims)]

    def _output_padding(self) -> _pad_value.PadValue:
        return self.pad_value

    def _traits(self, shapes: Shapes) -> Traits:
        return _permutation_traits(self.dims, shapes[0]) | {"has_pad_value": self.pad_value is not None}


@dataclass(frozen=True, eq=False)
class Transpose(Op):
    """`x.swapaxes(dim0, dim1)`."""

    dim0: int
    dim1: int

    name = "transpose"
    _formula = "x.swapaxes({dim0}, {dim1})"
    _axis_fields = ("dim0", "dim1")

    def __post_init__(self) -> None:
        settle(self, dim0=integer("dim0", self.dim0), dim1=integer("dim1", self.dim1))

    def _swapped(self, values: Sequence[int]) -> Shape:
        swapped = list(values)
        swapped[self.dim0], swapped[self.dim1] = values[self.dim1], values[self.dim0]
        return tuple(swapped)

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        return [self._swapped(shapes[0])]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0].swapaxes(self.dim0, self.dim1)]

    def _traits(self, shapes: Shapes) -> Traits:
        dims = self._swapped(range(len(shapes[0])))
        return _permutation_traits(dims, shapes[0]) | {"dims_descend": self.dim0 > self.dim1}


@dataclass(frozen=True, eq=False)
class Flip(Op):
    """`np.flip(x, dims)`."""

    dims: tuple[int, ...]

    name = "flip"
    _formula = "np.flip(x, {dims})"
    _axis_fields = ("dims",)

    def __post_init__(self) -> None:
        settle(self, dims=distinct_dims(self.dims))

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        return [shapes[0]]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.flip(inputs[0], self.dims) if self.dims else inputs[0]]

    def _traits(self, shapes: Shapes) -> Traits:
        flipped = sum(shapes[0][dim] > 1 for dim in self.dims)
        return {"reorders": flipped > 0, "dims_changed": flipped, "moves_last_dim": len(shapes[0]) - 1 in self.dims}


@dataclass(frozen=True, eq=False)
class Clone(Op):
    """The same values; with two layouts, a conversion."""

    name = "clone"
    _formula = "x.copy()"

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        return [shapes[0]]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0]]


def distinct_dims(values: object) -> tuple[int, ...]:
    dims = per_dim("dims", values, minimum=None)
    if len(set(dims)) < len(dims):
        refuse("dims", f"{list(dims)} names a dim twice")
    return dims


def _permutation_traits(dims: Shape, shape: Shape) -> Traits:
    last = len(dims) - 1
    long_dims = [dim for dim in dims if shape[dim] > 1]
    return {
        "reorders": long_dims != sorted(long_dims),
        "moves_last_dim": last > 0 and dims[-1] != last,
        "moves_tile_dims": last > 1 and min(dims[-2:]) < last - 1,
        "last_dim_from_outer": last > 1 and dims[-1] < last - 1,
        "self_inverse": all(dims[dim] == position for position, dim in enumerate(dims)),
        "dims_changed": sum(dim != position for position, dim in enumerate(dims)),
    }
