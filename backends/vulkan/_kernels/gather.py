"""Any move between any two layouts, by `gather.glsl`."""

from functools import lru_cache
from itertools import accumulate
from math import prod

from tensor_conformance import Tensor, layouts
from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._elements import is_nibble
from tensor_conformance.backends.vulkan._geometry import (
    LANES,
    C,
    Ints,
    addressing,
    block_counts,
    cdiv,
    packing_of,
    whcn,
)
from tensor_conformance.backends.vulkan._kernels.grid import (
    as_words,
    dispatch_groups,
    has_tag_blocks,
    is_texture,
    whole,
)
from tensor_conformance.backends.vulkan._kernels.moves import Move
from tensor_conformance.shaders._catalog import GATHER, GATHER_BLOCKS, GATHER_NIBBLES

_GROUP_SIZE = 64
_MAX_RANK = 8
_FILL_BYTES = 16  # the widest element
_BLOCK_ENTRIES = 12 + _MAX_RANK  # for one tensor: the most blocks in a tag, and an end for each dim's list
_END_OF_BLOCKS = as_words(0, 0, 0, 0)
_UNUSED_AXIS = as_words(1, 0, 0, 0, 0, 0, 0, 0)


def gather(move: Move) -> Dispatch:
    source, target, rank = move.source, move.target, len(move.extent)
    c_strides = [prod(move.view[dim + 1 :]) for dim in range(len(move.view))]
    origin = sum(start * c_strides[dim] for dim, start in enumerate(move.source_start) if dim not in move.source_dims)
    listed_axis, indices = (rank - 1 - move.listed[0], move.listed[1]) if move.listed else (_MAX_RANK, ())
    count = prod(touched_texels(move) if is_texture(target) else move.extent)

    axes: list[int] = []
    for dim in reversed(range(rank)):
        read = move.source_dims[dim]
        axes += move.extent[dim], move.target_start[dim]
        axes += move.source_start[read], move.steps[dim], move.view[read], c_strides[read], 0, 0
    header = (move.fill or b"").ljust(_FILL_BYTES, b"\0") + as_words(count, origin, move.fill is not None, listed_axis)
    tensors = [
        _tensor_block(source.shape, source.layout, _guard_slots(source)),
        _tensor_block(target.shape, target.layout, _guard_slots(target), first_block=_BLOCK_ENTRIES),
    ]
    metadata = b"".join([header, *tensors, as_words(*axes), _UNUSED_AXIS * (_MAX_RANK - rank)])

    shader = GATHER[is_texture(source), is_texture(target)][source.dtype.itemsize]
    bindings = [whole(target), whole(source), metadata, as_words(*indices)]
    if is_nibble(source.dtype) or has_tag_blocks(source) or has_tag_blocks(target):
        shader = GATHER_NIBBLES if is_nibble(source.dtype) else GATHER_BLOCKS[source.dtype.itemsize]
        bindings.append(_block_lists(source.shape, source.layout) + _block_lists(target.shape, target.layout))
    return dispatch_groups(shader, bindings, cdiv(count, _GROUP_SIZE), _GROUP_SIZE)


def touched_texels(move: Move) -> list[int]:
    """How many texels of the target the box touches along W, H, C and N."""
    packed = packing_of(move.target.layout).inner
    counts = list(whcn(move.extent, 4))
    counts[packed] = cdiv(whcn(move.target_start, 4, 0)[packed] % LANES + counts[packed], LANES)
    return counts


def _guard_slots(tensor: Tensor) -> int:
    """`offset` counts bytes where two elements share one."""
    return 2 * tensor.offset if is_nibble(tensor.dtype) else tensor.offset


@lru_cache(maxsize=64)
def _block_lists(shape: Ints, layout: layouts.Layout) -> bytes:
    """One tensor's half of the array `blocks`."""
    entries = []
    for blocks in addressing(shape, layout).blocks:
        entries += [*(as_words(size, stride, 0, 0) for size, stride in blocks), _END_OF_BLOCKS]
    return b"".join(entries) + _END_OF_BLOCKS * (_BLOCK_ENTRIES - len(entries))


@lru_cache(maxsize=64)
def _tensor_block(shape: Ints, layout: layouts.Layout, guard: int, first_block: int = 0) -> bytes:
    """The struct `Tensor`."""
    dim_order = strides = quad_strides = first_blocks = (0,) * len(shape)
    if isinstance(layout, layouts.Texture):
        header = 0, packing_of(layout).inner, block_counts(shape, layout)[C], 0
    else:
        offset, dim_order, strides, quad_strides, blocks = addressing(shape, layout)
        first_blocks = tuple(accumulate([len(own) + 1 for own in blocks], initial=first_block))[:-1]
        header = guard + offset, 0, 0, 0
    dims = [word for dim in zip(whcn(shape), strides, quad_strides, first_blocks, strict=True) for word in dim]
    unused = _MAX_RANK - len(shape)
    return as_words(*header, *dim_order, *[0] * unused, *dims) + bytes(16 * (unused + 1))
