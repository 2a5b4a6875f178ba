"""The metadata that shaders written for ExecuTorch's Vulkan backend expect, built from a tensor's shape and layout.

Everything here is in that backend's WHCN order, innermost dim first, and textures have its default axis map.
"""

import struct
from collections.abc import Sequence
from math import prod
from typing import Protocol

from tensor_conformance import layouts
from tensor_conformance.backends.vulkan._geometry import block_counts, block_order, image_extents, packing_of, whcn

__all__ = [
    "buffer_metadata",
    "layout_word",
    "logical_limits",
    "packed_dim",
    "permutation",
    "sizes",
    "texture_metadata",
]

_MAX_RANK = 8
_AXIS_MAP = (0, 1, 2, 2)


class _Shaped(Protocol):
    """A `Tensor`, or one of a case's inputs and outputs."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def layout(self) -> layouts.Layout: ...


def sizes(tensor: _Shaped) -> tuple[int, ...]:
    """The shape, innermost dim first, filled up to four dims with ones."""
    return whcn(tensor.shape, 4)


def packed_dim(tensor: _Shaped) -> int:
    """0 for width, 1 for height, 2 for channels."""
    return packing_of(tensor.layout).inner


def logical_limits(tensor: _Shaped) -> tuple[int, int, int]:
    """The texels that a texture takes along x, y and z: the usual dispatch size."""
    if not isinstance(tensor.layout, layouts.Texture):
        raise ValueError(f"a texture is needed, not {tensor.layout}")
    return image_extents(tensor.shape, tensor.layout)


def layout_word(tensor: _Shaped) -> int:
    """The specialization constant that describes a layout: `0x11103210` for a contiguous buffer."""
    packing = packing_of(tensor.layout)
    order = _AXIS_MAP if isinstance(tensor.layout, layouts.Texture) else _dim_order(tensor)[:4]
    fields = (*order, packing.inner, packing.outer, packing.inner_block, packing.outer_block)
    return sum(field << 4 * place for place, field in enumerate(fields))


def buffer_metadata(tensor: _Shaped) -> bytes:
    """The 104-byte `BufferMetadata` uniform block of a `Buffer` or `Blocked` tensor."""
    if isinstance(tensor.layout, layouts.Texture):
        raise ValueError(f"a buffer is needed, not {tensor.layout}")
    packing, rank = packing_of(tensor.layout), len(tensor.shape)
    numel = prod(block_counts(tensor.shape, tensor.layout)) * packing.inner_block * packing.outer_block
    strides = (*block_order(tensor.shape, tensor.layout).strides, *[numel] * (_MAX_RANK - rank))
    return struct.pack("26I", *whcn(tensor.shape, _MAX_RANK), *_dim_order(tensor), *strides, rank, numel)


def texture_metadata(tensor: _Shaped) -> bytes:
    """The 52-byte `TextureMetadata` uniform block."""
    return struct.pack("13i", *sizes(tensor), *logical_limits(tensor), 1, *_AXIS_MAP, packed_dim(tensor))


def permutation(dims: Sequence[int]) -> tuple[int, ...]:
    """A permute's `dims` as eight entries: output dim `k` is input dim `result[k]`."""
    rank = len(dims)
    return (*[rank - 1 - dim % rank for dim in reversed(dims)], *range(rank, _MAX_RANK))


def _dim_order(tensor: _Shaped) -> tuple[int, ...]:
    return (*block_order(tensor.shape, tensor.layout).dim_order, *range(len(tensor.shape), _MAX_RANK))
