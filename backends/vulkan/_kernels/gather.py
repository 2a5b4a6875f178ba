"""Any move between any two layouts, by `gather.glsl`."""

from functools import lru_cache
from math import prod

from tensor_conformance import layouts
from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._geometry import (
    LANES,
    C,
    Ints,
    addressing,
    block_counts,
    cdiv,
    is_nibble,
    packing_of,
    whcn,
)
from tensor_conformance.backends.vulkan._kernels.grid import (
    as_words,
    dispatch_groups,
    guard_slots,
    has_tag_blocks,
    is_texture,
    whole,
)
from tensor_conformance.backends.vulkan._kernels.moves import Move
from tensor_conformance.backends.vulkan._kernels.tuning import Tuning
from tensor_conformance.backends.vulkan._kernels.walk import divider
from tensor_conformance.shaders._catalog import GATHER, GATHER_BLOCKS, GATHER_NIBBLES

_GROUP_SIZE = 64
_MAX_RANK = 8
_FILL_BYTES = 16  # the widest element
_MAX_BLOCKS = 12  # in one tag
_BLOCK_BYTES = 16
_OUTSIDE = {None: 0, "wrap": 0, "constant": 1, "edge": 2, "reflect": 3, "symmetric": 3}  # as the shader numbers them


@lru_cache(maxsize=1024)
def _radix(size: int) -> bytes:
    """The struct `Radix`. Nothing is read along a dim of size 0, so any divisor will do for it."""
    size = max(size, 1)
    return as_words(size, *divider(size), 0)


_UNUSED_DIM = _radix(1) + as_words(0, 0, 0, 0)
_UNUSED_AXIS = _radix(1) + as_words(0, 0, 0, 0) + _radix(1) + as_words(1, 0, 0, 0)


def gather(move: Move, tuning: Tuning) -> Dispatch:
    source, target, rank = move.source, move.target, len(move.extent)
    c_strides = [prod(move.view[dim + 1 :]) for dim in range(len(move.view))]
    origin = sum(start * c_strides[dim] for dim, start in enumerate(move.source_start) if dim not in move.source_dims)
    source_order, target_order = tuple(range(len(source.shape))), _dim_order(target.shape, target.layout)
    box_dims = [rank - 1 - dim for dim in target_order]
    listed_axis, indices = (box_dims.index(move.listed[0]), move.listed[1]) if move.listed else (_MAX_RANK, ())
    count = prod(touched_texels(move) if is_texture(target) else move.extent)

    axes: list[bytes] = []
    for dim in box_dims:
        read = move.source_dims[dim]
        size = move.view[read]
        period = size - 1 if move.outside == "reflect" else size  # a reflection does not repeat the end
        words = as_words(move.target_start[dim], move.source_start[read], move.steps[dim], c_strides[read])
        axes += _radix(move.extent[dim]), words, _radix(period), as_words(size, 0, 0, 0)
    header = (move.fill or b"").ljust(_FILL_BYTES, b"\0") + as_words(count, origin, _OUTSIDE[move.outside], listed_axis)
    tensors = [
        _tensor_block(source.shape, source.layout, guard_slots(source), source_order),
        _tensor_block(target.shape, target.layout, guard_slots(target), target_order),
    ]
    metadata = b"".join([header, *tensors, *axes, _UNUSED_AXIS * (_MAX_RANK - rank)])

    shader = GATHER[is_texture(source), is_texture(target)][source.dtype.itemsize]
    bindings = [whole(target), whole(source), metadata, as_words(*indices)]
    if is_nibble(source.dtype) or has_tag_blocks(source) or has_tag_blocks(target):
        shader = GATHER_NIBBLES if is_nibble(source.dtype) else GATHER_BLOCKS[source.dtype.itemsize]
        source_blocks = _block_list(source.shape, source.layout, source_order)
        bindings.append(source_blocks + _block_list(target.shape, target.layout, target_order))
    return dispatch_groups(shader, bindings, cdiv(count, _GROUP_SIZE), _GROUP_SIZE, constants={1: tuning.skips_dims})


def touched_texels(move: Move) -> list[int]:
    """How many texels of the target the box touches along W, H, C and N."""
    packed = packing_of(move.target.layout).inner
    counts = list(whcn(move.extent, 4))
    counts[packed] = cdiv(whcn(move.target_start, 4, 0)[packed] % LANES + counts[packed], LANES)
    return counts


def _dim_order(shape: Ints, layout: layouts.Layout) -> Ints:
    """The order in which invocations go through a target, so that neighbours write near each other."""
    if isinstance(layout, layouts.Texture):
        return tuple(range(len(shape)))
    return addressing(shape, layout).dim_order


@lru_cache(maxsize=64)
def _block_list(shape: Ints, layout: layouts.Layout, order: Ints) -> bytes:
    """One tensor's half of the array `blocks`. The strides are folded as in `walk.glsl`."""
    address, words = addressing(shape, layout), list[int]()
    for place, dim in enumerate(order):
        blocks, span = address.blocks[dim], 1
        outer_strides = [*(block.stride for block in blocks[1:]), address.strides[dim]]
        for (size, stride), outer in zip(blocks, outer_strides, strict=False):
            span *= size
            words += place, outer - size * stride, *divider(span)
    return as_words(*words).ljust(_BLOCK_BYTES * (_MAX_BLOCKS + 1), b"\0")


@lru_cache(maxsize=64)
def _tensor_block(shape: Ints, layout: layouts.Layout, guard: int, order: Ints) -> bytes:
    """The struct `Tensor`, with its dims in this order."""
    strides = [(0, 0)] * len(shape)
    if isinstance(layout, layouts.Texture):
        header = 0, packing_of(layout).inner, block_counts(shape, layout)[C], len(shape)
    else:
        address = addressing(shape, layout)
        header = guard + address.offset, 0, 0, len(shape)
        for dim, blocks in enumerate(address.blocks):
            plain = address.strides[dim], address.quad_strides[dim]
            strides[dim] = (blocks[0].stride, LANES * blocks[0].stride) if blocks else plain
    sizes = whcn(shape)
    dims = [_radix(sizes[dim]) + as_words(*strides[dim], 0, 0) for dim in order]
    return b"".join([as_words(*header), *dims, _UNUSED_DIM * (_MAX_RANK - len(shape))])
