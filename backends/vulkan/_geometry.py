"""Layouts and element widths as shaders take them. Dims are numbered from the innermost: W, H, C, N and beyond."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tensor_conformance import layouts
from tensor_conformance.backends.vulkan._tags import Block, tag_strides

W, H, C, N = range(4)
LANES = 4

Ints = tuple[int, ...]
NIBBLE_BITS = 4

# numpy gives these a byte each, but storage holds two in a byte.
_NIBBLES = frozenset(np.dtype(scalar) for scalar in (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float4_e2m1fn))


class Packing(NamedTuple):
    """A layout cuts two dims into blocks. Within a block the inner dim is fastest."""

    inner: int
    outer: int
    inner_block: int
    outer_block: int
    leading: tuple[int, int]  # the dims that blocks run along first

    def block(self, dim: int) -> int:
        return self.inner_block if dim == self.inner else self.outer_block if dim == self.outer else 1


_PACKED = {"width": (W, H), "height": (H, W), "channels": (C, W)}
_PACKINGS: dict[layouts.Layout, Packing] = {
    **{layouts.Buffer(name): Packing(*dims, 1, 1, dims) for name, dims in _PACKED.items()},
    **{layouts.Texture(name): Packing(*dims, LANES, 1, dims) for name, dims in _PACKED.items()},
    layouts.Blocked("4W"): Packing(W, H, LANES, 1, (W, H)),
    layouts.Blocked("4C"): Packing(C, W, LANES, 1, (C, W)),
    layouts.Blocked("4C1W"): Packing(C, W, LANES, 1, (W, C)),
    layouts.Blocked("4W4C"): Packing(C, W, LANES, LANES, (C, W)),
    layouts.Blocked("4H4W"): Packing(W, H, LANES, LANES, (W, H)),
}


def packing_of(layout: layouts.Layout) -> Packing:
    if layout not in _PACKINGS:
        raise ValueError(f"{layout} has no packed dim; a Buffer, Texture or Blocked layout is needed")
    return _PACKINGS[layout]


def round_up(number: int, step: int) -> int:
    return cdiv(number, step) * step


def cdiv(a: int, b: int) -> int:
    return -(-a // b)


def whcn(values: Sequence[int], length: int = 0, missing: int = 1) -> Ints:
    """Per-dim values from numpy order, filled up to `length` dims."""
    return (*reversed(values), *[missing] * (length - len(values)))


def block_counts(shape: Ints, layout: layouts.Layout) -> Ints:
    """Blocks along each dim, of four dims at least."""
    packing = packing_of(layout)
    return tuple([cdiv(size, packing.block(dim)) for dim, size in enumerate(whcn(shape, 4))])


@lru_cache(maxsize=256)
def image_extents(shape: Ints, layout: layouts.Layout) -> tuple[int, int, int]:
    width, height, depth, batches = block_counts(shape, layout)
    return width, height, depth * batches


class BlockOrder(NamedTuple):
    dim_order: Ints  # fastest first
    strides: Ints  # in blocks


def block_order(shape: Ints, layout: layouts.Layout) -> BlockOrder:
    leading = [dim for dim in packing_of(layout).leading if dim < len(shape)]
    order = (*leading, *(dim for dim in range(len(shape)) if dim not in leading))
    counts = block_counts(shape, layout)
    strides, stride = [0] * len(shape), 1
    for dim in order:
        strides[dim] = stride
        stride *= max(counts[dim], 1)
    return BlockOrder(order, tuple(strides))


class Addressing(NamedTuple):
    """Along a dim, index `i` adds `i // 4 * quad_stride + i % 4 * stride` elements to `offset`.

    Where the dim has `blocks`, `i` is what those leave of the index.
    """

    offset: int
    dim_order: Ints
    strides: Ints
    quad_strides: Ints
    blocks: tuple[tuple[Block, ...], ...]  # by dim; only a tag has any


@lru_cache(maxsize=256)
def addressing(shape: Ints, layout: layouts.Layout) -> Addressing:
    """The addressing of a `Buffer`, `Blocked`, `Strided` or `Tagged` layout."""
    no_blocks = ((),) * len(shape)
    if isinstance(layout, layouts.Strided):
        return _by_strides(layout.offset, whcn(layout.strides), no_blocks)
    if isinstance(layout, layouts.Tagged):
        tagged = tag_strides(shape, layout.tag)
        return _by_strides(0, tagged.strides, tagged.blocks)
    packing = packing_of(layout)
    order, block_strides = block_order(shape, layout)
    strides, quad_strides = [], []
    for dim, block_stride in enumerate(block_strides):
        step = block_stride * packing.inner_block * packing.outer_block
        if packing.block(dim) == LANES:
            strides.append(1 if dim == packing.inner else LANES)
            quad_strides.append(step)
        else:
            strides.append(step)
            quad_strides.append(LANES * step)
    return Addressing(0, order, tuple(strides), tuple(quad_strides), no_blocks)


def _by_strides(offset: int, strides: Ints, blocks: tuple[tuple[Block, ...], ...]) -> Addressing:
    nearest = [own[0].stride if own else abs(stride) for stride, own in zip(strides, blocks, strict=True)]
    order = tuple(sorted(range(len(strides)), key=nearest.__getitem__))
    return Addressing(offset, order, strides, tuple([LANES * stride for stride in strides]), blocks)


def is_nibble(dtype: np.dtype[Any]) -> bool:
    return dtype in _NIBBLES


def bits_of(dtype: np.dtype[Any]) -> int:
    return NIBBLE_BITS if is_nibble(dtype) else 8 * dtype.itemsize
