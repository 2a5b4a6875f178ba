"""Chooses the tiles of `ragged_tiles.comp`, whose *rows* are contiguous in the source and *runs* in the target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import gcd, prod

from tensor_conformance.backends.vulkan._geometry import cdiv, round_up
from tensor_conformance.backends.vulkan._kernels.tile_shape import Tiling
from tensor_conformance.backends.vulkan._kernels.tuning import Ragged
from tensor_conformance.backends.vulkan._kernels.walk import WIDEST, Walk

WORD = 4  # bytes
_RECORD = 16  # bytes of shared memory, for each run and each corner
_SKEW_ROOM = 1 / 32  # of shared memory: the words that the usual skew leaves free
_SHRINKING = 0.97  # of a tile that is too large, beyond what its excess suggests

# What a tile costs, as a share of the time of a plain copy. Fitted to timings on an NVIDIA H100.
_RUN_BYTES = 3  # the start of a run costs as much as this many more bytes
_PARTIAL_WORD_BYTES = 15  # and this many more where it is inside a word
_ROW_BYTES = 2.8
_TILE_BYTES = 170
_LOADING = 0.12  # for each byte that is loaded, in margins and the ends of chunks too
_GATHERING = 0.11  # for each element that an invocation has time to fetch, whether or not it has one


@dataclass(frozen=True)
class Shape:
    walk: Walk
    tuning: Ragged
    tile: tuple[int, ...]  # how much of each loop it takes
    run: tuple[int, ...]  # and of the first loops, each of its runs
    alignment: int  # in elements, at which a run hands over to the next along the last of those loops
    in_row: tuple[int, ...]  # loops

    @property
    def last(self) -> int:
        return len(self.run) - 1

    @cached_property
    def loaded(self) -> list[int]:
        """The tile with its margin."""
        loaded, last = list(self.tile), self.walk.loops[self.last]
        loaded[self.last] = min(loaded[self.last] + cdiv(self.alignment - 1, last.target), last.extent)
        return loaded

    @property
    def line(self) -> int:
        """The length of what runs are parts of, in elements."""
        return prod(loop.extent for loop in self.walk.loops[: self.last + 1])

    @property
    def reach(self) -> int:
        return min(prod(self.run) + self.alignment - 1, self.line)

    @property
    def run_count(self) -> int:
        return cdiv(self.tile[self.last], self.run[-1]) * prod(self.tile[self.last + 1 :])

    @cached_property
    def across_rows(self) -> list[int]:
        return [loop for loop, size in enumerate(self.tile) if size > 1 and loop not in self.in_row]

    @property
    def row_bytes(self) -> int:
        return self.walk.width * prod(self.loaded[loop] for loop in self.in_row)

    @cached_property
    def row_chunks(self) -> int:
        """Enough for the row that starts furthest into one."""
        walk = self.walk
        cells = [self.tile[number] if number in self.in_row else 1 for number in range(len(walk.loops))]
        jumps = [size * loop.source for size, loop in zip(cells, walk.loops, strict=True) if size < loop.extent]
        period = gcd(WIDEST, *(jump * walk.width for jump in jumps))
        return cdiv(WIDEST - period + walk.source_base * walk.width % period + self.row_bytes, WIDEST)

    @property
    def chunk_count(self) -> int:
        return self.row_chunks * prod(self.loaded[loop] for loop in self.across_rows)

    def slots(self, padding: int) -> tuple[list[int], int]:
        """Each loop's stride in shared memory, with so much padding after a row, and the bytes that the tile takes."""
        strides = [loop.source * self.walk.width for loop in self.walk.loops]
        taken = self.row_chunks * WIDEST + padding
        for loop in self.across_rows:
            strides[loop] = taken + (strides[loop] - taken) % WIDEST
            taken = strides[loop] * self.loaded[loop]
        return strides, taken + WIDEST

    def are_runs_off(self, boundary: int) -> bool:
        """Whether any begins or ends inside a unit of so many bytes, margins aside."""
        last = self.walk.loops[self.last]
        cuts = [size * last.target for size in (self.run[-1], self.tile[self.last]) if size < last.extent]
        return self.are_lines_off(boundary) or gcd(*cuts) * self.walk.width % boundary > 0

    def are_lines_off(self, boundary: int) -> bool:
        walk = self.walk
        edges = gcd(walk.target_base, self.line, *(loop.target for loop in walk.loops[self.last + 1 :]))
        return edges * walk.width % boundary > 0

    def _share_off(self, boundary: int) -> float:
        """Roughly, of the runs that write part of such a unit."""
        if self.alignment * self.walk.width < boundary:
            return self.are_runs_off(boundary)
        return self.are_lines_off(boundary) / cdiv(self.walk.loops[self.last].extent, self.run[-1])

    @property
    def room(self) -> int:
        """The bytes of shared memory that the records leave for the tile."""
        tuning = self.tuning
        records = round_up(self.run_count, tuning.run_step) + tuning.tiles[self.walk.width]
        return tuning.shared_bytes - _RECORD * records

    @property
    def load(self) -> float:
        """Above 1 where it is too much for a group."""
        _, taken = self.slots(padding=0)
        excess = taken * (1 + _SKEW_ROOM) + WORD - self.room
        return max(1 + excess / self.tuning.shared_bytes, self.chunk_count / self.tuning.group.work)

    @property
    def cost(self) -> float:
        walk, invocations, lanes = self.walk, self.tuning.group.size, WORD // self.walk.width
        mean_tile = prod(loop.extent / cdiv(loop.extent, n) for loop, n in zip(walk.loops, self.tile, strict=True))
        of_a_run = _RUN_BYTES + _PARTIAL_WORD_BYTES * self._share_off(WORD)
        of_a_run += self.tuning.partial_sector * self._share_off(self.tuning.sector)
        turns = cdiv(self.run_count, invocations // (self.reach // lanes))
        of_a_tile = _TILE_BYTES + self.run_count * of_a_run + _LOADING * self.chunk_count * WIDEST
        of_a_tile += _GATHERING * turns * invocations * lanes
        return of_a_tile / (mean_tile * walk.width) + _ROW_BYTES / self.row_bytes


def shapes(tiling: Tiling, tuning: Ragged) -> Iterator[Shape]:
    """The largest that fits, for each length of run and each way to end it.

    There is none where either side is contiguous for too short a way.
    """
    walk = tiling.walk
    reads = _contiguous(tiling.reads, [loop.source for loop in walk.loops], tiling.extents)
    writes = _contiguous(tiling.writes, [loop.target for loop in walk.loops], tiling.extents)
    if any(walk.width * prod(tiling.extents[loop] for loop in side) < tuning.shortest for side in (reads, writes)):
        return
    for run_bytes, handover in product(tuning.run_bytes, dict.fromkeys((walk.width, WORD, tuning.sector))):
        most = tuning.shared_bytes
        while most >= run_bytes:
            shape = _grown(tiling, tuning, (reads, writes), run_bytes, handover, most // walk.width)
            if shape.load <= 1:
                if shape.reach * walk.width >= WORD:
                    yield shape
                break
            most = int(min(most, prod(shape.tile) * walk.width) / shape.load * _SHRINKING)


def _grown(
    tiling: Tiling, tuning: Ragged, contiguous: tuple[list[int], list[int]], run_bytes: int, handover: int, most: int
) -> Shape:
    """A run comes first, and rows then fill the tile. Where they end before that, it grows in the target's order."""
    (reads, writes), width, tile = contiguous, tiling.walk.width, [1] * len(tiling.extents)
    margin = handover if handover > width else 0
    alignment = WORD if margin else tuning.sector
    tiling.grow(tile, writes, (run_bytes - margin) // width, alignment)
    run = [size for size in tile if size > 1] or [1]
    tiling.grow(tile, reads, most, alignment)
    if all(tile[loop] == tiling.extents[loop] for loop in reads):
        tiling.grow(tile, tiling.writes, most, alignment)
    # Where rows have lengthened the run's last loop, it is shared evenly among several runs.
    last = len(run) - 1
    even_share = cdiv(tile[last], cdiv(tile[last], run[last]))
    run[last] = min(round_up(even_share, alignment // gcd(alignment, width * prod(run[:-1]))), run[last])
    whole = next((place for place, loop in enumerate(reads) if tile[loop] < tiling.extents[loop]), len(reads))
    return Shape(tiling.walk, tuning, tuple(tile), tuple(run), handover // width, tuple(reads[: whole + 1]))


def _contiguous(order: Sequence[int], strides: Sequence[int], extents: Sequence[int]) -> list[int]:
    """As many of these loops as make one block."""
    loops, size = [], 1
    for loop in order:
        if strides[loop] != size:
            break
        loops.append(loop)
        size *= extents[loop]
    return loops
