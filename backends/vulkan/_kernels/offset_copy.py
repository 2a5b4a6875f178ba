"""A box between two textures of one packing, by `offset_copy.comp`."""

from math import prod

from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._geometry import LANES, C, Ints, block_counts, cdiv, packing_of, whcn
from tensor_conformance.backends.vulkan._kernels.gather import touched_texels
from tensor_conformance.backends.vulkan._kernels.grid import as_words, dispatch_groups, is_texture, whole
from tensor_conformance.backends.vulkan._kernels.moves import Move
from tensor_conformance.backends.vulkan._kernels.view import AnyTensor
from tensor_conformance.shaders._catalog import OFFSET_COPY

_GROUP_SIZE = 64


def is_offset_copy(move: Move) -> bool:
    return is_texture(move.source) and move.source.layout == move.target.layout and move.is_box_copy


def offset_copy(move: Move) -> Dispatch:
    source, target = move.source, move.target
    packed = packing_of(source.layout).inner
    texels = touched_texels(move)
    source_texel, source_lane = texel_and_lane(move.source_start, packed)
    target_texel, target_lane = texel_and_lane(move.target_start, packed)
    run = whcn(move.extent, 4)[packed]
    push = as_words(
        *texels, *source_texel, *target_texel, depth(source), depth(target), packed, source_lane, target_lane, run
    )
    groups = cdiv(prod(texels), _GROUP_SIZE)
    bindings = [whole(target), whole(source)]
    return dispatch_groups(OFFSET_COPY[source.dtype.itemsize], bindings, groups, _GROUP_SIZE, push=push)


def texel_and_lane(index: Ints, packed: int) -> tuple[list[int], int]:
    texel = list(whcn(index, 4, 0))
    texel[packed], lane = divmod(texel[packed], LANES)
    return texel, lane


def depth(tensor: AnyTensor) -> int:
    return block_counts(tensor.shape, tensor.layout)[C]
