"""Walks through shared memory, by `tiles.comp`."""

from collections.abc import Sequence
from math import gcd, prod

from tensor_conformance.backends.vulkan._geometry import cdiv, round_up
from tensor_conformance.backends.vulkan._kernels.grid import Launch, as_words
from tensor_conformance.backends.vulkan._kernels.tile_shape import Step, Tiling, common_loops, read_order
from tensor_conformance.backends.vulkan._kernels.tuning import Tuning
from tensor_conformance.backends.vulkan._kernels.walk import Loop, Walk, small_digits, walk_block
from tensor_conformance.shaders._catalog import TILES

_QUAD = 4
_IS_EVEN = 3  # the id of that constant


def tiles(walk: Walk, tuning: Tuning) -> Launch:
    side, row_steps, cells = 1, (0, 0), walk
    if (_QUAD, walk.width) in tuning.tiles and (in_quads := _in_quads(walk)):
        side, (row_steps, cells) = _QUAD, in_quads
    group, loops = tuning.tiles[side, walk.width], cells.loops
    tiling = Tiling(cells, side * cells.width, tuning)
    tile = tiling.best_tile(group.work)
    steps = tiling.steps(tile)

    slots = _slot_strides(tile, tiling.reads)
    inside = [loop for loop, size in enumerate(tile) if size > 1] or [0]
    cuts = [loop for loop in inside if loops[loop].extent % tile[loop]]
    reading = [(tile[loop], (loops[loop].source, slots[loop])) for loop in tiling.reads if loop in inside]
    writing = [(tile[loop], (loops[loop].target, slots[loop], *(loop == cut for cut in cuts))) for loop in inside]
    cut_strides = [stride for loop in cuts for stride in (loops[loop].source, loops[loop].target)]
    header = as_words(*[*cut_strides, 0, 0, 0, 0][:4], *row_steps, prod(tile) - 1, 0)
    blocks = [_corners(cells, tile, steps, cuts), header + small_digits(reading) + small_digits(writing)]

    # Invocations and shared memory that a tile leaves unused would keep other groups off the processor.
    group_size = round_up(cdiv(prod(tile), group.per_invocation), tuning.warp)
    slot_count = 1 + sum((size - 1) * stride for size, stride in zip(tile, slots, strict=True))
    constants = {1: group.per_invocation, 2: round_up(slot_count, tuning.slot_step)}
    constants[_IS_EVEN] = int(not cuts and prod(tile) == group_size * group.per_invocation)
    return Launch(TILES[side][walk.width], prod(step.times for step in steps), group_size, constants, blocks)


def is_at_its_best(plan: Launch, width: int) -> bool:
    """Whether a plan of `tiles` moves whole words, and either has few accesses or tests none."""
    return plan.shader in TILES[_QUAD].values() or (width >= _QUAD and bool(plan.constants[_IS_EVEN]))


def _in_quads(walk: Walk) -> tuple[tuple[int, int], Walk] | None:
    """The steps between the rows of a 4x4 cell, and the walk over such cells; None where they would not be aligned."""
    across = read_order(walk.loops)[0]
    written, read = walk.loops[0], walk.loops[across]
    if across == 0 or written.target != 1 or read.source != 1:
        return None
    others = [loop for place, loop in enumerate(walk.loops) if place not in (0, across)]
    strides = [written.source, read.target, *(stride for loop in others for stride in (loop.source, loop.target))]
    if gcd(walk.source_base, walk.target_base, written.extent, read.extent, *strides) % _QUAD:
        return None
    loops = [Loop(extent, source // _QUAD, target // _QUAD) for extent, source, target in walk.loops]
    loops[0] = written._replace(extent=written.extent // _QUAD)
    loops[across] = read._replace(extent=read.extent // _QUAD)
    cells = Walk(walk.width * _QUAD, walk.source_base // _QUAD, walk.target_base // _QUAD, tuple(loops))
    return (written.source // _QUAD, read.target // _QUAD), cells


def _slot_strides(tile: Sequence[int], reads: Sequence[int]) -> list[int]:
    """Shared memory is in the source's order. The loop that writes run along gets an odd pitch, to use every bank."""
    across = common_loops(reads)
    common = prod(tile[:across])
    strides, stride = [0] * len(tile), 1
    for loop in reads:
        # This adds a quarter at most.
        if loop == across and stride % (4 * common) == 0:
            stride += common
        strides[loop] = stride
        stride *= tile[loop]
    return strides


def _corners(walk: Walk, tile: Sequence[int], steps: Sequence[Step], cuts: Sequence[int]) -> bytes:
    digits = []
    for loop, times, cells in steps:
        strides = walk.loops[loop].source, walk.loops[loop].target, *(loop == cut for cut in cuts)
        digits.append((times, tuple([cells * stride for stride in strides])))
    overhangs = [tile[cut] - walk.loops[cut].extent for cut in cuts]
    return walk_block((walk.source_base, walk.target_base, *overhangs), digits)
