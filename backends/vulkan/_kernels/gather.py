"""Any move between any two layouts, by `gather.glsl`."""

from math import prod

from tensor_conformance import Tensor
from tensor_conformance.backends.vulkan._dispatch import Dispatch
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
from tensor_conformance.backends.vulkan._kernels.grid import as_words, dispatch_groups, is_texture, whole
from tensor_conformance.backends.vulkan._kernels.moves import Move
from tensor_conformance.shaders._catalog import GATHER

_GROUP_SIZE = 64
_MAX_RANK = 8
_UNUSED_AXIS = (1, 0, 0, 0, 0, 0)


def gather(move: Move) -> Dispatch:
    source, target, rank = move.source, move.target, len(move.extent)
    c_strides = [prod(move.view[dim + 1 :]) for dim in range(len(move.view))]
    origin = sum(start * c_strides[dim] for dim, start in enumerate(move.source_start) if dim not in move.source_dims)
    listed_axis, indices = (rank - 1 - move.listed[0], move.listed[1]) if move.listed else (_MAX_RANK, ())
    count = prod(touched_texels(move) if is_texture(target) else move.extent)

    words = [count, origin, move.fill is not None, listed_axis, *_tensor_metadata(source), *_tensor_metadata(target)]
    for dim in reversed(range(rank)):
        read = move.source_dims[dim]
        words += move.extent[dim], move.target_start[dim]
        words += move.source_start[read], move.steps[dim], move.view[read], c_strides[read]
    words += _UNUSED_AXIS * (_MAX_RANK - rank)
    metadata = (move.fill or b"").ljust(8, b"\0") + as_words(*words, *indices)

    shader = GATHER[is_texture(source), is_texture(target)][source.dtype.itemsize]
    return dispatch_groups(shader, [whole(target), whole(source), metadata], cdiv(count, _GROUP_SIZE), _GROUP_SIZE)


def touched_texels(move: Move) -> list[int]:
    """How many texels of the target the box touches along W, H, C and N."""
    packed = packing_of(move.target.layout).inner
    counts = list(whcn(move.extent, 4))
    counts[packed] = cdiv(whcn(move.target_start, 4, 0)[packed] % LANES + counts[packed], LANES)
    return counts


def _tensor_metadata(tensor: Tensor) -> Ints:
    shape, layout = tensor.shape, tensor.layout
    sizes = whcn(shape, _MAX_RANK)
    if is_texture(tensor):
        return len(shape), 0, packing_of(layout).inner, block_counts(shape, layout)[C], *sizes, *[0] * 3 * _MAX_RANK
    offset, dim_order, strides, quad_strides = addressing(shape, layout)
    unused = [0] * (_MAX_RANK - len(shape))
    per_dim = *sizes, *dim_order, *unused, *strides, *unused, *quad_strides, *unused
    return len(shape), tensor.offset + offset, 0, 0, *per_dim
