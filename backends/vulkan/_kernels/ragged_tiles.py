"""Walks through shared memory by wide accesses at any alignment, by `ragged_tiles.comp`."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from math import inf, prod

from tensor_conformance.backends.vulkan._geometry import cdiv, round_up
from tensor_conformance.backends.vulkan._kernels.grid import Launch, as_words
from tensor_conformance.backends.vulkan._kernels.ragged_shape import WORD, Shape, shapes
from tensor_conformance.backends.vulkan._kernels.tile_shape import Tiling
from tensor_conformance.backends.vulkan._kernels.tuning import Tuning
from tensor_conformance.backends.vulkan._kernels.walk import WIDEST, Digit, Walk, small_digits, walk_block
from tensor_conformance.shaders._catalog import RAGGED_TILES

_BANKS = 32  # of shared memory, each a word wide
_PADDINGS = (0, WIDEST, 2 * WIDEST)  # to try after a row
_SKEW_TURNS = 1.5  # a skew takes instructions for each element, which cost as much as so many turns of shared memory


def best_shape(walk: Walk, tuning: Tuning) -> Shape | None:
    """The cheapest shape of tile, or None for a walk that the shader does not suit."""
    nbytes = walk.width * prod(loop.extent for loop in walk.loops)
    if walk.width not in tuning.ragged.widths or nbytes < tuning.ragged.least_bytes:
        return None
    return min(shapes(Tiling(walk, walk.width, tuning), tuning.ragged), key=lambda shape: shape.cost, default=None)


def ragged_tiles(shape: Shape, tuning: Tuning) -> Launch:
    walk, tile, run, last, own = shape.walk, shape.tile, shape.run, shape.last, shape.tuning
    steps = Tiling(walk, walk.width, tuning).steps(tile)
    loops, width = walk.loops, walk.width
    cut = next((loop for loop, size in enumerate(tile) if loop != last and loops[loop].extent % size), None)
    slots, skew = _arrangement(shape)

    def onwards(loop: int, cells: int) -> tuple[int, int, int]:
        """How far so many cells lead: in the target, along a line, and along the other loop that is cut."""
        in_target = cells * loops[loop].target
        return in_target, in_target * (loop == last), cells * (loop == cut)

    corners = [(times, (cells * loops[loop].source * width, *onwards(loop, cells))) for loop, times, cells in steps]
    chunks: list[Digit] = [(shape.row_chunks, (WIDEST, WIDEST))]
    chunks += [(shape.loaded[loop], (loops[loop].source * width, slots[loop])) for loop in shape.across_rows]
    runs: list[Digit] = [(cdiv(tile[last], run[last]), (run[last] * slots[last], *onwards(last, run[last])))]
    runs += [(tile[loop], (slots[loop], *onwards(loop, 1))) for loop in range(last + 1, len(loops))]
    elements: list[Digit] = [(extent, (slots[loop],)) for loop, extent in enumerate(run)]

    header = as_words(
        *(shape.line, 1 if cut is None else loops[cut].extent, tile[last] * loops[last].target, prod(run)),
        *(shape.reach, shape.alignment, shape.chunk_count, shape.run_count),
        *(own.spacing, 0, 0, 0),
    )
    blocks = [
        walk_block((walk.source_base * width, walk.target_base, 0, 0), corners),
        header + b"".join(map(small_digits, (chunks, runs, elements))),
    ]
    constants = {
        1: own.group.per_invocation,
        2: shape.room // WORD,
        3: round_up(shape.run_count, own.run_step),
        4: skew,
        5: int(shape.are_runs_off(WORD)),
        6: own.tiles[width],
    }
    whole_rounds, rest = divmod(prod(step.times for step in steps), own.tiles[width] * own.spacing)
    groups = whole_rounds * own.spacing + min(rest, own.spacing)
    return Launch(RAGGED_TILES[width], groups, own.group.size, constants, blocks)


def _arrangement(shape: Shape) -> tuple[list[int], int]:
    """The strides and the skew under which the elements of a run are spread best over the banks."""

    def turns(padding: int, skew: int) -> float:
        slots, taken = shape.slots(padding)
        if _word_at(taken, skew) >= shape.room // WORD:
            return inf
        return _conflicts(shape, slots, skew) + _SKEW_TURNS * bool(skew)

    padding, skew = min(product(_PADDINGS, shape.tuning.skews), key=lambda choice: turns(*choice))
    return shape.slots(padding)[0], skew


def _conflicts(shape: Shape, slots: Sequence[int], skew: int) -> int:
    """The turns that shared memory takes to give a warp one element for each of a run's first words."""
    lanes, words = WORD // shape.walk.width, set()
    for number in range(0, min(prod(shape.run), _BANKS * lanes), lanes):
        slot, left = 0, number
        for extent, stride in zip(shape.run, slots, strict=False):
            left, digit = divmod(left, extent)
            slot += digit * stride
        words.add(_word_at(slot, skew))
    return max(Counter(word % _BANKS for word in words).values())


def _word_at(slot: int, skew: int) -> int:
    return slot // WORD + (slot >> skew if skew else 0)
