"""Any dim order, with gaps and a base offset."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Self

import numpy as np

from tensor_conformance._dtypes import Array, DType
from tensor_conformance._fields import Shape, integer, per_dim, refuse, settle
from tensor_conformance.layouts._base import Layout

# Strides that interleave can only be cleared of overlap by listing every element.
_MOST_TO_LIST = 1 << 22


@dataclass(frozen=True)
class Strided(Layout):
    """Element `i` is at `offset + sum(i * strides)`, in elements. Gaps count as guards."""

    strides: tuple[int, ...]
    offset: int = 0

    kind = "strided"
    _has_gaps = True

    def __post_init__(self) -> None:
        settle(self, strides=per_dim("strides", self.strides), offset=integer("offset", self.offset, minimum=0))

    def storage_size(self, shape: Sequence[int]) -> int:
        if 0 in shape:
            return self.offset
        return self.offset + 1 + sum((n - 1) * stride for n, stride in zip(shape, self.strides, strict=True))

    @classmethod
    def _nested(cls, shape: Shape, order: Sequence[int], gaps: Sequence[int], offset: int) -> Self:
        """Dims nested in `order`, fastest first, with `gaps[dim]` unused slots before each step along a dim."""
        strides, span = [0] * len(shape), 1
        for dim in order:
            strides[dim] = span + gaps[dim]
            span = strides[dim] * max(shape[dim], 1)
        return cls(tuple(strides), offset)

    def _nesting(self, shape: Shape) -> tuple[list[int], list[int]]:
        """The dim order and gaps that `_nested` takes. A negative gap is an overlap."""
        order = sorted(range(len(shape)), key=lambda dim: (self.strides[dim], shape[dim] > 1, -dim))
        gaps, span = [0] * len(shape), 1
        for dim in order:
            gaps[dim] = self.strides[dim] - span
            span = max(span, self.strides[dim] * shape[dim])
        return order, gaps

    def _refitted(self, old: Shape, new: Shape, dims: Sequence[int]) -> Self:
        if old == new and list(dims) == list(range(len(old))):
            return self
        if not old:
            return self._nested(new, range(len(new))[::-1], [0] * len(new), self.offset)
        order, gaps = self._nesting(old)
        new_order = sorted(range(len(new)), key=lambda dim: (order.index(dims[dim]), -dim))
        nested = self._nested(new, new_order, [max(gaps[dim], 0) for dim in dims], self.offset)
        strides = [stride if self.strides[dim] else 0 for stride, dim in zip(nested.strides, dims, strict=True)]
        return type(self)(tuple(strides), self.offset)

    def _simpler(self, shape: Shape) -> list[Layout]:
        order, gaps = self._nesting(shape)
        gaps = [max(gap, 0) for gap in gaps]
        fewer_gaps = [[*gaps[:dim], min(gaps[dim] - 1, 1), *gaps[dim + 1 :]] for dim in order if gaps[dim]]
        return [
            *(Strided(self.strides, offset) for offset in (0, 1) if offset < self.offset),
            self._nested(shape, range(len(shape))[::-1], gaps, self.offset),
            *(self._nested(shape, order, fewer, self.offset) for fewer in [[0] * len(shape), *fewer_gaps]),
        ]

    def _variant(self) -> str:
        return "strided"

    def _check(self, shape: Shape, dtype: DType) -> None:
        if len(self.strides) != len(shape):
            refuse("strides", f"has {len(self.strides)} entries for a tensor of rank {len(shape)}")

    def _check_writable(self, shape: Shape) -> None:
        span = 1
        for stride, extent in sorted(pair for pair in zip(self.strides, shape, strict=True) if pair[1] > 1):
            if stride < span and not self._listed_without_overlap(shape):
                refuse("strides", f"{list(self.strides)} make an output of shape {list(shape)} overlap itself")
            span += stride * (extent - 1)

    def _listed_without_overlap(self, shape: Shape) -> bool:
        if max(prod(shape), *self.strides) > _MOST_TO_LIST:
            refuse("strides", f"an output's strides may interleave only up to {_MOST_TO_LIST} elements")
        slots = np.tensordot(self.strides, np.indices(shape), axes=1)
        return len(np.unique(slots)) == prod(shape)

    def _read(self, storage: Array, shape: Shape, allocated: Shape) -> Array:
        if 0 in shape:
            return np.empty(shape, storage.dtype)
        strides = [stride * storage.itemsize * (n > 1) for stride, n in zip(self.strides, shape, strict=True)]
        return np.ndarray(shape, storage.dtype, storage.view(np.uint8), self.offset * storage.itemsize, strides)

    def _write(self, storage: Array, shape: Shape, allocated: Shape, values: Array) -> None:
        self._read(storage, shape, allocated)[...] = values

    def __str__(self) -> str:
        return f"strided({list(self.strides)} + {self.offset})"
