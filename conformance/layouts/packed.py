"""The layouts of Vulkan compute: buffers, textures and int8 blocks, each with one packed dim."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Self

import numpy as np

from tensor_conformance._basics.dtypes import Array
from tensor_conformance._basics.fields import Shape, one_of
from tensor_conformance.layouts._base import C, H, N, W, extent
from tensor_conformance.layouts._nested import Digits, Nested, block_shape_of, blocks, plain_digits

LANES = 4
_PACKED_DIMS = {"width": W, "height": H, "channels": C}


@dataclass(frozen=True)
class _Packed(Nested):
    packed: str

    def __post_init__(self) -> None:
        one_of("packed", self.packed, tuple(_PACKED_DIMS))

    @classmethod
    def variants(cls) -> list[Self]:
        return [cls(packed) for packed in _PACKED_DIMS]

    @cached_property
    def fastest_dim(self) -> int:
        return _PACKED_DIMS[self.packed]

    def variant_name(self) -> str:
        return self.packed


@dataclass(frozen=True)
class Buffer(_Packed):
    """Dense. `width` is C order; `height` and `channels` put that dim fastest."""

    packed: str = "width"

    kind = "buffer"

    def _digits(self, shape: Shape) -> Digits:
        packed = self.fastest_dim
        return sorted(plain_digits(shape), key=lambda digit: digit[0] == packed)

    # Most tensors are in C order, which needs no digits.

    def storage_size(self, shape: Sequence[int]) -> int:
        return prod(shape)

    def read(self, storage: Array, shape: Shape, allocated: Shape) -> Array:
        return (
            storage[: prod(shape)].reshape(shape) if self.packed == "width" else super().read(storage, shape, allocated)
        )

    def write(self, storage: Array, shape: Shape, allocated: Shape, values: Array) -> None:
        self.read(storage, shape, allocated)[...] = values


@dataclass(frozen=True)
class Texture(_Packed):
    """A 3-D image with four lanes a texel along the packed dim. Batches are stacked along z."""

    kind = "texture"
    ranks = range(5)
    block_name = "texel"

    @cached_property
    def block_shape(self) -> Shape:
        return block_shape_of({self.fastest_dim: LANES})

    def _digits(self, shape: Shape) -> Digits:
        packed = self.fastest_dim
        return [*[(dim, blocks(shape, dim, LANES if dim == packed else 1)) for dim in (N, C, H, W)], (packed, LANES)]

    def _image_shape(self, shape: Shape) -> Shape:
        batches, depth, height, width, lanes = (radix for _, radix in self._digits(shape))
        return batches * depth, height, width, lanes

    def in_use(self, storage: Array, shape: Shape, allocated: Shape) -> Array:
        return storage.reshape(self._image_shape(allocated))[tuple(map(slice, self._image_shape(shape)))]

    def locate(self, shape: Shape, slot: int) -> tuple[object, str]:
        z, y, x, lane = np.unravel_index(slot, self._image_shape(shape))
        return (x, y, z), f"texel ({x},{y},{z}) lane {lane}"


# For each name: the dims inside a block, fastest first; then the two dims that blocks run along, fastest first.
_BLOCKS = {
    "4W": ((W,), (W, H)),
    "4C": ((C,), (C, W)),
    "4C1W": ((C,), (W, C)),
    "4W4C": ((C, W), (C, W)),
    "4H4W": ((W, H), (W, H)),
}


@dataclass(frozen=True)
class Blocked(Nested):
    """int8 in a buffer, in blocks of 4 or 4x4 elements."""

    block: str

    kind = "blocked"
    ranks = range(5)
    dtypes = ("int8",)

    def __post_init__(self) -> None:
        one_of("block", self.block, tuple(_BLOCKS))

    @classmethod
    def variants(cls) -> list[Self]:
        return [cls(block) for block in _BLOCKS]

    @cached_property
    def block_shape(self) -> Shape:
        return block_shape_of(dict.fromkeys(_BLOCKS[self.block][0], LANES))

    @cached_property
    def fastest_dim(self) -> int:
        return _BLOCKS[self.block][0][0]

    def variant_name(self) -> str:
        return self.block

    def _digits(self, shape: Shape) -> Digits:
        inside, along = _BLOCKS[self.block]
        order = [*(dim for dim in (N, C, H, W) if dim not in along), *reversed(along)]
        outer = [(dim, blocks(shape, dim, LANES) if dim in inside else extent(shape, dim)) for dim in order]
        return [*outer, *[(dim, LANES) for dim in reversed(inside)]]

    def locate(self, shape: Shape, slot: int) -> tuple[object, str]:
        block, byte = divmod(slot, prod(self.block_shape))
        return block, f"block {block} byte {byte}"
