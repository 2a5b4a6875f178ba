"""A box between two textures of one packing, by `texel_copy.comp`."""

from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._geometry import LANES, cdiv, image_extents, packing_of, whcn
from tensor_conformance.backends.vulkan._kernels.gather import touched_texels
from tensor_conformance.backends.vulkan._kernels.grid import as_words, whole
from tensor_conformance.backends.vulkan._kernels.moves import Move
from tensor_conformance.backends.vulkan._kernels.offset_copy import depth, texel_and_lane
from tensor_conformance.backends.vulkan._kernels.tuning import Tuning
from tensor_conformance.backends.vulkan._kernels.view import AnyTensor
from tensor_conformance.backends.vulkan._kernels.walk import divider
from tensor_conformance.shaders._catalog import TEXEL_COPY

_PATCH_BYTES = 32
_PATCH_ROWS = 8
_DEEPEST_GROUP = 64


def texel_copy(move: Move, tuning: Tuning) -> Dispatch:
    source, target, width = move.source, move.target, move.source.dtype.itemsize
    packed = packing_of(source.layout).inner
    x, y, box_depth, batches = touched_texels(move)
    z = box_depth * batches
    source_texel, source_lane = texel_and_lane(move.source_start, packed)
    target_texel, target_lane = texel_and_lane(move.target_start, packed)
    borrow, lane_shift = divmod(source_lane - target_lane, LANES)
    source_texel[packed] += borrow

    words = [x, y, z, box_depth, *_start(source, source_texel), *_start(target, target_texel)]
    words += *(axis == packed for axis in range(3)), lane_shift
    words += *divider(box_depth), target_lane, whcn(move.extent, 4)[packed]
    words += (extent - 1 for extent in image_extents(source.shape, source.layout))

    size, turns = tuning.texels[width]
    group = tuning.texel_group or _group_shape(x, cdiv(y, turns), size, width)
    lead_x, lead_y = target_texel[0] % group[0], target_texel[1] % group[1]
    invocations = lead_x + x, cdiv(lead_y + y, turns * group[1]) * group[1], z
    bindings = [whole(target), whole(source)]
    return Dispatch(
        TEXEL_COPY[width], bindings, invocations, local_size=group, constants={3: turns}, push=as_words(*words)
    )


def _start(tensor: AnyTensor, texel: list[int]) -> tuple[int, int, int, int]:
    """A position in the image, and the step along z from one batch to the next."""
    x, y, channel, batch = texel
    return x, y, batch * depth(tensor) + channel, depth(tensor)


def _group_shape(x: int, y: int, size: int, width: int) -> tuple[int, int, int]:
    """A patch like those that images are stored in, no larger than the box along x and y."""
    across = min(1 << (x - 1).bit_length(), _PATCH_BYTES // (LANES * width))
    down = min(1 << (y - 1).bit_length(), _PATCH_ROWS)
    return across, down, min(size // (across * down), _DEEPEST_GROUP)
