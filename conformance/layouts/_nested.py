"""Layouts that only cut dims into blocks, reorder and pad. numpy can view those, which is faster than `positions`."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape
from tensor_conformance.layouts._base import Layout, extent

# A storage index is a mixed-radix number. Each digit is (dim, radix), slowest first; a dim that is cut into blocks
# has several digits, and is padded up to the product of their radixes.
Digits = list[tuple[int, int]]


@dataclass(frozen=True)
class Nested(Layout):
    def _digits(self, shape: Shape) -> Digits:
        raise NotImplementedError

    def storage_size(self, shape: Sequence[int]) -> int:
        return _geometry(self, tuple(shape)).size

    def positions(self, shape: Sequence[int]) -> Array:
        return self.read(np.arange(self.storage_size(shape)), tuple(shape), tuple(shape)).copy()

    def read(self, storage: Array, shape: Shape, allocated: Shape) -> Array:
        geometry = _geometry(self, shape)
        values: Array = self._view(storage, shape, allocated).reshape(geometry.padded)[geometry.crop]
        return values

    def write(self, storage: Array, shape: Shape, allocated: Shape, values: Array) -> None:
        geometry = _geometry(self, shape)
        view = self._view(storage, shape, allocated)
        if values.size != view.size:
            padded = view.reshape(geometry.padded)
            padded[geometry.crop] = values
            values = padded
        view[...] = values.reshape(view.shape)

    def _view(self, storage: Array, shape: Shape, allocated: Shape) -> Array:
        geometry = _geometry(self, shape)
        used = storage if shape == allocated else self.in_use(storage, shape, allocated)
        return used.reshape(geometry.radixes).transpose(geometry.order)


class _Geometry(NamedTuple):
    size: int
    radixes: Shape
    order: Shape  # sorts the digits by dim
    padded: Shape
    crop: Any  # takes the logical elements out of the padded shape


@lru_cache(maxsize=256)
def _geometry(layout: Nested, shape: Shape) -> _Geometry:
    digits = layout._digits(shape)
    rank = -min([dim for dim, _ in digits], default=0)
    padded = [1] * rank
    for dim, radix in digits:
        padded[dim] *= radix
    order = sorted(range(len(digits)), key=lambda position: digits[position][0])
    crop = (*[0] * (rank - len(shape)), *map(slice, shape), ...)
    return _Geometry(prod(padded), tuple([radix for _, radix in digits]), tuple(order), tuple(padded), crop)


def blocks(shape: Shape, dim: int, size: int) -> int:
    return -(-extent(shape, dim) // size)


def plain_digits(shape: Shape) -> Digits:
    return list(enumerate(shape, start=-len(shape)))


def block_shape_of(sizes: dict[int, int]) -> Shape:
    """From the size along each dim that has blocks."""
    return tuple(sizes.get(dim, 1) for dim in range(min(sizes, default=0), 0))
