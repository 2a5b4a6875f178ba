"""Ops that give a tensor another shape."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd, prod
from typing import Self

import numpy as np

from tensor_conformance._dtypes import Array
from tensor_conformance._fields import Shape, integer, per_dim, refuse, settle
from tensor_conformance.ops._base import Op, Shapes, Traits
from tensor_conformance.ops._reorder import distinct_dims


@dataclass(frozen=True, eq=False)
class Expand(Op):
    """`np.broadcast_to(x, shape)`. It may add leading dims."""

    shape: tuple[int, ...]

    name = "expand"
    _formula = "np.broadcast_to(x, {shape})"
    _per_dim_fields = ("shape",)

    def __post_init__(self) -> None:
        settle(self, shape=per_dim("shape", self.shape))

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        source = _extended("shape", shapes[0], len(self.shape))
        if any(old not in (1, new) for old, new in zip(source, self.shape, strict=True)):
            refuse("shape", f"{list(shapes[0])} does not broadcast to {list(self.shape)}")
        return [self.shape]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.broadcast_to(inputs[0], self.shape)]

    def _fitted(self, shapes: Shapes) -> Self:
        source = _extended("shape", shapes[0], len(self.shape))
        return self._with(shape=tuple(new if old == 1 else old for old, new in zip(source, self.shape, strict=True)))

    def _traits(self, shapes: Shapes) -> Traits:
        return _growth_traits(shapes[0], self.shape)


@dataclass(frozen=True, eq=False)
class Repeat(Op):
    """`np.tile(x, repeats)`. It may add leading dims."""

    repeats: tuple[int, ...]

    name = "repeat"
    _formula = "np.tile(x, {repeats})"
    _per_dim_fields = ("repeats",)

    def __post_init__(self) -> None:
        settle(self, repeats=per_dim("repeats", self.repeats))

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        source = _extended("repeats", shapes[0], len(self.repeats))
        return [tuple([extent * times for extent, times in zip(source, self.repeats, strict=True)])]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.tile(inputs[0], self.repeats)]

    def _traits(self, shapes: Shapes) -> Traits:
        return _growth_traits(shapes[0], self._output_shapes(shapes)[0])


@dataclass(frozen=True, eq=False)
class Reshape(Op):
    """The same elements in C order under another shape."""

    shape: tuple[int, ...]

    name = "reshape"
    _formula = "x.reshape({shape})"

    def __post_init__(self) -> None:
        settle(self, shape=per_dim("shape", self.shape))

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        if prod(self.shape) != prod(shapes[0]):
            refuse("shape", f"{list(self.shape)} has {prod(self.shape)} elements, but the input has {prod(shapes[0])}")
        return [self.shape]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0].reshape(self.shape)]

    def _fitted(self, shapes: Shapes) -> Self:
        remaining = prod(shapes[0])
        if remaining == prod(self.shape) or not self.shape:
            return self
        inner = []
        for extent in reversed(self.shape[1:]):
            inner.append(gcd(extent, remaining) or 1)
            remaining //= inner[-1]
        return self._with(shape=(remaining, *reversed(inner)))

    def _traits(self, shapes: Shapes) -> Traits:
        return {"moves_last_dim": shapes[0][-1:] != self.shape[-1:]}


@dataclass(frozen=True, eq=False)
class Squeeze(Op):
    """`np.squeeze(x, dims)`."""

    dims: tuple[int, ...]

    name = "squeeze"
    _formula = "np.squeeze(x, {dims})"
    _axis_fields = ("dims",)

    def __post_init__(self) -> None:
        settle(self, dims=distinct_dims(self.dims))

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        shape = shapes[0]
        for dim in self.dims:
            if shape[dim] != 1:
                refuse("dims", f"dim {dim} has extent {shape[dim]}, not 1")
        dropped = {dim % len(shape) for dim in self.dims}
        return [tuple([extent for dim, extent in enumerate(shape) if dim not in dropped])]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.squeeze(inputs[0], self.dims)]

    def _traits(self, shapes: Shapes) -> Traits:
        return {"dims_changed": len(self.dims), "moves_last_dim": len(shapes[0]) - 1 in self.dims}


@dataclass(frozen=True, eq=False)
class Unsqueeze(Op):
    """`np.expand_dims(x, dim)`."""

    dim: int

    name = "unsqueeze"
    _formula = "np.expand_dims(x, {dim})"
    _axis_fields = ("dim",)

    def __post_init__(self) -> None:
        settle(self, dim=integer("dim", self.dim))

    def _axis_count(self, rank: int) -> int:
        return rank + 1

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        dim = self.dim % (len(shapes[0]) + 1)
        return [(*shapes[0][:dim], 1, *shapes[0][dim:])]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.expand_dims(inputs[0], self.dim)]


def _extended(field: str, shape: Shape, rank: int) -> Shape:
    if rank < len(shape):
        refuse(field, f"has {rank} entries, fewer than the input's rank {len(shape)}")
    return (1,) * (rank - len(shape)) + shape


def _growth_traits(shape: Shape, grown: Shape) -> Traits:
    changed = [old != new for old, new in zip(_extended("shape", shape, len(grown)), grown, strict=True)]
    added = len(grown) - len(shape)
    return {
        "adds_dims": added > 0,
        "added_dims": added,
        "dims_changed": sum(changed),
        "moves_last_dim": any(changed[-1:]),
    }
