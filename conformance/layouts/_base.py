"""What every layout has in common, and packing for those that only reorder and pad."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import prod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from tensor_conformance._dtypes import NAMES, Array, DType
from tensor_conformance._fields import MAX_RANK, Shape, refuse

# Dims are named from the innermost, so that a dim the tensor lacks can be treated as one of extent 1.
W, H, C, N = -1, -2, -3, -4

# A storage index is a mixed-radix number. Each digit is (dim, radix), slowest first; a dim that is cut into blocks
# has several digits, and is padded up to the product of their radixes.
Digits = list[tuple[int, int]]


@dataclass(frozen=True)
class Layout:
    """A storage layout. Impossible fields raise `ValueError` with the field and the reason."""

    kind: ClassVar[str]

    _ranks: ClassVar[range] = range(MAX_RANK + 1)
    _dtypes: ClassVar[tuple[str, ...]] = ()  # none: any
    _has_gaps: ClassVar[bool] = False  # slots between elements are guards rather than padding
    _unit: ClassVar[str] = ""  # what a block of elements is called, such as "texel"

    def storage_size(self, shape: Sequence[int]) -> int:
        """The number of physical elements that a tensor of this shape takes, padding and gaps included."""
        return _geometry(self, tuple(shape)).size

    def pack(self, array: Array, padding: Any = 0) -> Array:
        """A fresh 1-D array of the physical elements, with `padding` wherever there is no element."""
        self._check(array.shape, array.dtype)
        storage = np.full(self.storage_size(array.shape), padding, array.dtype)
        self._write(storage, array.shape, array.shape, array)
        return storage

    def unpack(self, storage: Array, shape: Sequence[int]) -> Array:
        """The inverse of `pack`: a fresh C-contiguous array of the logical values."""
        shape = tuple(shape)
        self._check(shape, storage.dtype)
        if storage.shape != (self.storage_size(shape),):
            refuse("storage", f"has shape {storage.shape}, but {shape} takes {self.storage_size(shape)} elements")
        return self._read(np.ascontiguousarray(storage), shape, shape).copy()

    @classmethod
    def _variants(cls) -> list[Self]:
        """The unsharded instances, simplest first; none where they depend on the tensor's shape."""
        return []

    def _digits(self, shape: Shape) -> Digits:
        raise NotImplementedError

    def _block(self) -> dict[int, int]:
        """The extent of one `_unit` along each dim that it spans, lanes' dim first."""
        return {}

    def _lane_dim(self) -> int:
        """The dim whose neighbours are neighbours in storage."""
        return next(iter(self._block()), W)

    def _variant(self) -> str:
        """What tells this layout from the others of its kind, in a word."""
        raise NotImplementedError

    def _locate(self, shape: Shape, slot: int) -> tuple[object, str]:
        """For a storage index: the unit that holds it, and its place in words."""
        return slot, f"storage[{slot}]"

    def _refitted(self, old: Shape, new: Shape, dims: Sequence[int]) -> Self:
        """A like layout for the shape `new`, whose dims were `dims` of the shape `old`."""
        return self

    def _simpler(self, shape: Shape) -> list["Layout"]:
        """Layouts that a failure may shrink to, besides the plain variants."""
        return []

    def _check(self, shape: Shape, dtype: DType) -> None:
        if len(shape) not in self._ranks:
            refuse("layout", f"{self.kind} holds ranks {self._ranks[0]} to {self._ranks[-1]}, not {len(shape)}")
        if self._dtypes and NAMES.get(dtype) not in self._dtypes:
            refuse("layout", f"{self.kind} holds {', '.join(self._dtypes)} only, not {dtype}")

    def _check_writable(self, shape: Shape) -> None:
        """Refuses a layout that cannot serve for an output."""

    def _in_use(self, storage: Array, shape: Shape, allocated: Shape) -> Array:
        """The part of storage that a tensor takes when it is smaller than it was allocated."""
        return storage[: self.storage_size(shape)]

    def _view(self, storage: Array, shape: Shape, allocated: Shape) -> Array:
        geometry = _geometry(self, shape)
        used = storage if shape == allocated else self._in_use(storage, shape, allocated)
        return used.reshape(geometry.radixes).transpose(geometry.order)

    def _read(self, storage: Array, shape: Shape, allocated: Shape) -> Array:
        """The logical values: a view of storage where numpy can express one, else a copy."""
        geometry = _geometry(self, shape)
        values: Array = self._view(storage, shape, allocated).reshape(geometry.padded)[geometry.crop]
        return values

    def _write(self, storage: Array, shape: Shape, allocated: Shape, values: Array) -> None:
        geometry = _geometry(self, shape)
        view = self._view(storage, shape, allocated)
        if values.size != view.size:
            padded = view.reshape(geometry.padded)
            padded[geometry.crop] = values
            values = padded
        view[...] = values.reshape(view.shape)

    def __str__(self) -> str:
        return f"{self.kind}({self._variant()})"


class _Geometry(NamedTuple):
    size: int
    radixes: Shape
    order: Shape  # sorts the digits by dim
    padded: Shape
    crop: Any  # takes the logical elements out of the padded shape


@lru_cache(maxsize=256)
def _geometry(layout: Layout, shape: Shape) -> _Geometry:
    digits = layout._digits(shape)
    rank = -min([dim for dim, _ in digits], default=0)
    padded = [1] * rank
    for dim, radix in digits:
        padded[dim] *= radix
    order = sorted(range(len(digits)), key=lambda position: digits[position][0])
    crop = (*[0] * (rank - len(shape)), *map(slice, shape), ...)
    return _Geometry(prod(padded), tuple([radix for _, radix in digits]), tuple(order), tuple(padded), crop)


def extent(shape: Shape, dim: int) -> int:
    return shape[dim] if -dim <= len(shape) else 1


def blocks(shape: Shape, dim: int, size: int) -> int:
    return -(-extent(shape, dim) // size)


def plain_digits(shape: Shape) -> Digits:
    return list(enumerate(shape, start=-len(shape)))
