"""Ops that place their inputs inside a larger output."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Self

import numpy as np

from tensor_conformance._dtypes import Array
from tensor_conformance._fields import Shape, integer, per_dim, refuse, settle
from tensor_conformance.ops import _pad_value
from tensor_conformance.ops._base import Box, Op, Shapes, Traits, require_rank, with_extent


@dataclass(frozen=True, eq=False)
class CopyOffset(Op):
    """The box `extent` goes from `src_offset` to `dst_offset`. The rest of the destination keeps its values."""

    extent: tuple[int, ...]
    src_offset: tuple[int, ...]
    dst_offset: tuple[int, ...]
    dst_shape: tuple[int, ...]

    name = "copy_offset"
    _formula = "x[tuple(slice(start, start + n) for start, n in zip({src_offset}, {extent}))]"
    _per_dim_fields = ("extent", "src_offset", "dst_offset", "dst_shape")

    def __post_init__(self) -> None:
        for field in self._per_dim_fields:
            settle(self, **{field: per_dim(field, getattr(self, field))})
            require_rank(field, getattr(self, field), len(self.extent))
        self._require_inside("dst_offset", self.dst_offset, self.dst_shape)

    def _require_inside(self, field: str, offset: Shape, shape: Shape) -> None:
        for dim, (start, length, extent) in enumerate(zip(offset, self.extent, shape, strict=True)):
            if start + length > extent:
                refuse(field, f"along dim {dim} the box ends at {start + length}, past the tensor's extent {extent}")

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        require_rank("extent", self.extent, len(shapes[0]))
        self._require_inside("src_offset", self.src_offset, shapes[0])
        return [self.dst_shape]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [inputs[0][_box(self.src_offset, self.extent)]]

    def _written(self) -> Any:
        return _box(self.dst_offset, self.extent)

    def _fitted(self, shapes: Shapes) -> Self:
        starts = tuple(min(start, max(n - 1, 0)) for start, n in zip(self.src_offset, shapes[0], strict=True))
        extent = tuple(min(length, n - start) for length, n, start in zip(self.extent, shapes[0], starts, strict=True))
        cut = [old - new for old, new in zip(self.extent, extent, strict=True)]
        dst_shape = tuple(n - lost for n, lost in zip(self.dst_shape, cut, strict=True))
        return self._with(extent=extent, src_offset=starts, dst_shape=dst_shape)

    def _boxes(self, shapes: Shapes) -> list[Box]:
        return [Box(self.src_offset, self.dst_offset, self.extent)]

    def _traits(self, shapes: Shapes) -> Traits:
        return {"fills_destination": self.extent == self.dst_shape, "copies_nothing": 0 in self.extent}


@dataclass(frozen=True, eq=False)
class Concat(Op):
    """One to eight inputs, joined along `dim`."""

    dim: int

    name = "concat"
    _formula = "np.concatenate(inputs, {dim})"
    _max_inputs = 8
    _axis_fields = ("dim",)

    def __post_init__(self) -> None:
        settle(self, dim=integer("dim", self.dim))

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        first = shapes[0]
        for shape in shapes:
            if len(shape) != len(first) or with_extent(shape, self.dim, first[self.dim]) != first:
                refuse("inputs", f"shapes {list(first)} and {list(shape)} differ in more than dim {self.dim}")
        return [with_extent(first, self.dim, sum(shape[self.dim] for shape in shapes))]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        return [np.concatenate(inputs, self.dim)]

    def _boxes(self, shapes: Shapes) -> list[Box]:
        origin = (0,) * len(shapes[0])
        pieces = zip(accumulate((shape[self.dim] for shape in shapes), initial=0), shapes, strict=False)
        return [Box(origin, with_extent(origin, self.dim, start), shape) for start, shape in pieces]

    def _traits(self, shapes: Shapes) -> Traits:
        return {"equal_pieces": len(set(shapes)) == 1}


@dataclass(frozen=True, eq=False)
class Pad(Op):
    """Constant padding, one amount per dim on each side."""

    before: tuple[int, ...]
    after: tuple[int, ...]
    value: _pad_value.PadValue

    name = "pad"
    _formula = "np.pad(x, list(zip({before}, {after})), constant_values={value}) if x.ndim else x"
    _per_dim_fields = ("before", "after")
    _value_fields = ("value",)

    def __post_init__(self) -> None:
        settle(self, before=per_dim("before", self.before), after=per_dim("after", self.after))
        require_rank("after", self.after, len(self.before))
        settle(self, value=_pad_value.check("value", self.value))

    def _output_shapes(self, shapes: Shapes) -> list[Shape]:
        require_rank("before", self.before, len(shapes[0]))
        return [tuple(map(sum, zip(self.before, shapes[0], self.after, strict=True)))]

    def _reference(self, inputs: Sequence[Array]) -> list[Array]:
        x = inputs[0]
        padded = np.full(self._output_shapes([x.shape])[0], np.array(self.value, x.dtype))
        padded[_box(self.before, x.shape)] = x
        return [padded]

    def _boxes(self, shapes: Shapes) -> list[Box]:
        return [Box((0,) * len(self.before), self.before, shapes[0])]

    def _traits(self, shapes: Shapes) -> Traits:
        return {
            "pads_before": any(self.before),
            "pads_after": any(self.after),
            "pad_value": _pad_value.sort_of(self.value),
        }


def _box(offset: Shape, extent: Shape) -> Any:
    # The ellipsis keeps a rank-0 result an array.
    return (*[slice(start, start + length) for start, length in zip(offset, extent, strict=True)], ...)
