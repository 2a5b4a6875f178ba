"""Which kernel serves a move."""

from functools import lru_cache

from tensor_conformance.backends.vulkan._dispatch import Allocation, Dispatch
from tensor_conformance.backends.vulkan._kernels.copy import copy
from tensor_conformance.backends.vulkan._kernels.gather import gather
from tensor_conformance.backends.vulkan._kernels.moves import Move
from tensor_conformance.backends.vulkan._kernels.offset_copy import is_offset_copy, offset_copy
from tensor_conformance.backends.vulkan._kernels.plan import Plan
from tensor_conformance.backends.vulkan._kernels.rows import WORD, rows, shifted_rows
from tensor_conformance.backends.vulkan._kernels.texel_copy import texel_copy
from tensor_conformance.backends.vulkan._kernels.tiles import read_order, tiles
from tensor_conformance.backends.vulkan._kernels.tuning import Tuning
from tensor_conformance.backends.vulkan._kernels.walk import WIDEST, Walk, walk_of

# In a shorter row, most words would be ends.
_SHORTEST_SHIFTED_ROW = 4 * WORD


def simple_dispatch(move: Move) -> Dispatch:
    return offset_copy(move) if is_offset_copy(move) else gather(move)


def tuned_dispatch(move: Move, tuning: Tuning) -> Dispatch:
    if is_offset_copy(move):
        return texel_copy(move, tuning)
    if walk := walk_of(move):
        return plan_walk(walk, tuning).dispatch(Allocation(move.target), Allocation(move.source))
    return gather(move)


@lru_cache(maxsize=64)
def plan_walk(walk: Walk, tuning: Tuning) -> Plan:
    inner = walk.loops[0]
    if inner.is_contiguous and len(walk.loops) == 1 and walk.width == WIDEST:
        return copy(walk.source_base, walk.target_base, inner.extent, tuning.copy)
    if _scatters_reads(walk, tuning.long_run):
        return tiles(walk, tuning)
    if inner.is_contiguous and walk.width < WORD and inner.extent * walk.width >= _SHORTEST_SHIFTED_ROW:
        return shifted_rows(walk, tuning.shifted_rows)
    return rows(walk, tuning.rows[walk.width])


def _scatters_reads(walk: Walk, long_run: int) -> bool:
    """Whether a walk in the target's order would leave the source's order before a long run is read."""
    reading = [loop for loop in walk.loops if loop.source]
    run = walk.width
    for place, loop in enumerate(read_order(reading)):
        if loop != place:
            return run < long_run
        run *= reading[loop].extent
    return False
