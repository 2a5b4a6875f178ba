"""Chooses how a walk is cut into tiles and in which order they run, so that reads and writes fall in long runs."""

from collections.abc import Sequence
from itertools import product
from math import gcd, inf, prod, sqrt
from typing import NamedTuple

from tensor_conformance.backends.vulkan._geometry import cdiv
from tensor_conformance.backends.vulkan._kernels.tuning import Tuning
from tensor_conformance.backends.vulkan._kernels.walk import MAX_DIGITS, Loop, Walk

_SECTOR = 32  # bytes: the least that memory moves

# What a tile costs, as a share of the time of a plain copy. Fitted to timings on an NVIDIA H100.
_RUN_BYTES = 3  # the start of a run costs as much as this many more bytes
_RAGGED_READ_BYTES = 3  # and this many more, when it is not on a sector's edge
_RAGGED_WRITE_BYTES = 32
_TILE_BYTES = 200
_OVERLAP = 0.5

# The order of tiles, from the same timings.
_WINDOW_TILES = 300
_ENOUGH_READ_BYTES = 256
_WRITES_FIRST = 4  # writes are lengthened until they are this many times as long as reads
_SPLIT_STEPS = 2  # the first steps take only part of a long loop, so that the other side gets its turn
_SPLIT_PARTS = range(8, 3, -1)
_LOCKSTEP_BYTES = 1 << 17


class Step(NamedTuple):
    """One digit of a tile's number: it moves along `loop` so many `times`, by so many `cells`."""

    loop: int
    times: int
    cells: int


def read_order(loops: Sequence[Loop]) -> list[int]:
    """The loops as the source has them, fastest first. Those that read nothing new come last."""
    return sorted(range(len(loops)), key=lambda loop: abs(loops[loop].source) or inf)


def common_loops(reads: Sequence[int]) -> int:
    """How many inner loops the two sides have in the same order."""
    return next((place for place, loop in enumerate(reads) if loop != place), len(reads))


class Tiling:
    """A tile is how much of each loop one group takes. It takes part of two loops at most, one for each side."""

    def __init__(self, walk: Walk, cell_bytes: int, tuning: Tuning) -> None:
        self.walk = walk
        self._cell_bytes = cell_bytes
        self._tuning = tuning
        self.extents = [loop.extent for loop in walk.loops]
        self.reads = read_order(walk.loops)
        self.writes = range(len(walk.loops))

    def best_tile(self, most: int) -> list[int]:
        choices = product(self._tuning.tile_aspects, self._tuning.tile_alignments)
        return min((self._candidate(most, *choice) for choice in choices), key=self._cost)

    def steps(self, tile: Sequence[int]) -> list[Step]:
        """Tiles that run at the same time should join up into longer runs.

        The target's order is best where it leaves the reads long enough. Elsewhere the shorter side goes first.
        """
        balances = self._run(self._window(tile), self.reads) < _ENOUGH_READ_BYTES
        covered, steps = list(tile), list[Step]()
        while left := [loop for loop in self.writes if covered[loop] < self.extents[loop]]:
            reading = balances and self._run(covered, self.reads) * _WRITES_FIRST < self._run(covered, self.writes)
            loop = next(loop for loop in self.reads if loop in left) if reading else left[0]
            times = cdiv(self.extents[loop], covered[loop])
            if balances and len(steps) < _SPLIT_STEPS and len(steps) + len(left) < MAX_DIGITS:
                times = next((part for part in _SPLIT_PARTS if times % part == 0), times)
            steps.append(Step(loop, times, covered[loop]))
            covered[loop] *= times
        if balances and steps and len(steps) < MAX_DIGITS and self._is_in_lockstep(tile, steps[-1]):
            loop, times, cells = steps.pop()
            steps += Step(loop, 2, cells * times // 2), Step(loop, times // 2, cells)
        return steps or [Step(0, 1, 0)]

    def _is_in_lockstep(self, tile: Sequence[int], last: Step) -> bool:
        """Whether all runs advance along one loop, at multiples of a large power of two from each other.

        Memory is faster at that when the two halves of the loop take turns.
        """
        inside = [loop for loop, size in zip(self.walk.loops, tile, strict=True) if size > 1]
        if tile[last.loop] > 1 or len(inside) != len(tile) - 1 or last.times % 2 or last.times == 2:
            return False
        spacing = gcd(max(loop.source for loop in inside), max(loop.target for loop in inside))
        return spacing * self.walk.width % _LOCKSTEP_BYTES == 0

    def _window(self, tile: Sequence[int]) -> list[int]:
        """The box that tiles running at the same time cover, if they go in the target's order."""
        window, tiles = [], _WINDOW_TILES
        for extent, size in zip(self.extents, tile, strict=True):
            times = min(cdiv(extent, size), tiles)
            window.append(size * times)
            tiles //= times
        return window

    def _candidate(self, most: int, aspect: float, alignment: int) -> list[int]:
        tile = [1] * len(self.extents)
        square = sqrt(most * prod(self.extents[: common_loops(self.reads)]))
        self.grow(tile, self.reads, min(int(aspect * square), most), alignment)
        self.grow(tile, self.writes, most, alignment)
        self.grow(tile, self.reads, most, alignment)
        return tile

    def grow(self, tile: list[int], order: Sequence[int], most: int, alignment: int) -> None:
        """Takes whole loops in order while the volume allows, then an even share of the next."""
        inner_bytes = self.walk.width
        for loop in order:
            extent, room = self.extents[loop], most // (prod(tile) // tile[loop])
            if room < extent:
                granule = alignment // gcd(alignment, inner_bytes)
                granule = granule if granule <= room else 1
                if room > tile[loop]:
                    pieces = cdiv(extent, room - room % granule)
                    tile[loop] = max(tile[loop], cdiv(extent, pieces * granule) * granule)
                return
            tile[loop] = extent
            inner_bytes *= extent

    def _run(self, tile: Sequence[int], order: Sequence[int]) -> int:
        """The bytes of a contiguous run, on the side that has the loops in this order."""
        run = self.walk.width
        for loop in order:
            run *= min(tile[loop], self.extents[loop])
            if tile[loop] < self.extents[loop]:
                break
        return run

    def _cost(self, tile: Sequence[int]) -> float:
        walk = self.walk
        sides = [
            (self.reads, walk.source_base, [loop.source for loop in walk.loops], _RAGGED_READ_BYTES),
            (self.writes, walk.target_base, [loop.target for loop in walk.loops], _RAGGED_WRITE_BYTES),
        ]
        cost = _TILE_BYTES / (prod(tile) * self._cell_bytes)
        for order, base, strides, ragged_bytes in sides:
            run = self._run(tile, order)
            starts = [offset * walk.width for offset in (base, *(s for s in strides if s * walk.width >= run))]
            cost += (_RUN_BYTES + ragged_bytes * bool(gcd(run, *starts) % _SECTOR)) / run
        return cost + _OVERLAP * prod(map(cdiv, self.extents, tile)) * prod(tile) / prod(self.extents)
