"""Which kernel serves a move."""

from dataclasses import replace
from functools import lru_cache
from math import inf, prod

from tensor_conformance.backends.vulkan._dispatch import Dispatch
from tensor_conformance.backends.vulkan._geometry import is_nibble, packing_of
from tensor_conformance.backends.vulkan._kernels.copy import copy
from tensor_conformance.backends.vulkan._kernels.gather import gather
from tensor_conformance.backends.vulkan._kernels.grid import Launch, is_texture, whole
from tensor_conformance.backends.vulkan._kernels.moves import Move
from tensor_conformance.backends.vulkan._kernels.offset_copy import is_offset_copy, offset_copy, texel_and_lane
from tensor_conformance.backends.vulkan._kernels.ragged_tiles import best_shape, ragged_tiles
from tensor_conformance.backends.vulkan._kernels.rows import rows, shifted_rows
from tensor_conformance.backends.vulkan._kernels.texel_copy import texel_copy
from tensor_conformance.backends.vulkan._kernels.tile_shape import common_loops, read_order
from tensor_conformance.backends.vulkan._kernels.tiles import is_at_its_best, tiles
from tensor_conformance.backends.vulkan._kernels.tuning import Tuning
from tensor_conformance.backends.vulkan._kernels.walk import WIDEST, Walk, walk_of


def simple_dispatch(move: Move, tuning: Tuning) -> Dispatch:
    return offset_copy(move) if is_offset_copy(move) else gather(move, tuning)


def tuned_dispatch(move: Move, tuning: Tuning) -> Dispatch:
    if is_offset_copy(move):
        dispatch = texel_copy(move, tuning)
    elif walk := walk_of(move):
        plan = plan_walk(walk, tuning, may_overread=move.source is not move.target)
        dispatch = plan.dispatch(whole(move.target), whole(move.source))
    else:
        dispatch = gather(move, tuning)
    return dispatch if _may_meet_earlier_moves(move) else replace(dispatch, independent=True)


def _may_meet_earlier_moves(move: Move) -> bool:
    """The moves of one op write different elements, but those may share a word of nibbles or a texel."""
    if is_nibble(move.target.dtype):
        return True
    return is_texture(move.target) and texel_and_lane(move.target_start, packing_of(move.target.layout).inner)[1] > 0


@lru_cache(maxsize=64)
def plan_walk(walk: Walk, tuning: Tuning, *, may_overread: bool) -> Launch:
    """Within one tensor a kernel may not read past its rows, where others are writing."""
    inner = walk.loops[0]
    if inner.is_contiguous and len(walk.loops) == 1 and walk.width == WIDEST:
        return copy(walk.source_base, walk.target_base, inner.extent, tuning.copy)
    if _scatters_reads(walk, tuning.long_run):
        return _through_shared_memory(walk, tuning) if may_overread else tiles(walk, tuning)
    if may_overread and inner.is_contiguous and inner.extent >= tuning.shortest_shifted_row.get(walk.width, inf):
        return shifted_rows(walk, tuning.copy.size)
    return rows(walk, tuning.rows[walk.width])


def _through_shared_memory(walk: Walk, tuning: Tuning) -> Launch:
    """Plain tiles take fewer instructions, which makes them the faster where nothing is ragged."""
    plain, shape = tiles(walk, tuning), best_shape(walk, tuning)
    if shape is None or (is_at_its_best(plain, walk.width) and not shape.are_lines_off(shape.tuning.sector)):
        return plain
    return ragged_tiles(shape, tuning)


def _scatters_reads(walk: Walk, long_run: int) -> bool:
    """Whether a walk in the target's order would leave the source's order before a long run is read."""
    reading = [loop for loop in walk.loops if loop.source]
    common = common_loops(read_order(reading))
    return common < len(reading) and walk.width * prod(loop.extent for loop in reading[:common]) < long_run
