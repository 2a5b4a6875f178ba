"""Chooses a tile: how much of each loop one group takes, so that its reads and its writes both fall in long runs."""

from collections.abc import Sequence
from math import gcd, prod, sqrt

from tensor_conformance.backends.vulkan._geometry import cdiv
from tensor_conformance.backends.vulkan._kernels.tuning import Tuning


def tile_shape(extents: Sequence[int], reads: Sequence[int], most: int, cell_bytes: int, tuning: Tuning) -> list[int]:
    """Extents are in the target's order, and `reads` lists the loops in the source's. Two loops at most are cut."""
    writes = range(len(extents))

    def candidate(aspect: float) -> list[int]:
        tile = [1] * len(extents)
        shared = prod(extents[: _agreement(reads)])
        for order, volume in (reads, min(int(aspect * sqrt(most * shared)), most)), (writes, most), (reads, most):
            _grow(tile, extents, order, volume, cell_bytes, tuning.align)
        return tile

    def cost(tile: list[int]) -> float:
        read, write, idle = tuning.run_cost
        unused = prod(map(cdiv, extents, tile)) * most / prod(extents)
        return (
            read / (_run(tile, extents, reads) * cell_bytes)
            + write / (_run(tile, extents, writes) * cell_bytes)
            + idle * unused
        )

    return min(map(candidate, tuning.tile_aspects), key=cost)


def _agreement(reads: Sequence[int]) -> int:
    return next((place for place, loop in enumerate(reads) if loop != place), len(reads))


def _grow(
    tile: list[int], extents: Sequence[int], order: Sequence[int], most: int, cell_bytes: int, align: int
) -> None:
    """Takes whole loops in order while the volume allows, then an even share of the next."""
    inner_bytes = cell_bytes
    for loop in order:
        extent, room = extents[loop], most // (prod(tile) // tile[loop])
        if room < extent:
            # Cuts fall on sector edges where there is room for that.
            granule = align // gcd(align, inner_bytes)
            granule = granule if granule <= room else 1
            if room > tile[loop]:
                pieces = cdiv(extent, room - room % granule)
                tile[loop] = max(tile[loop], cdiv(extent, pieces * granule) * granule)
            return
        tile[loop] = extent
        inner_bytes *= extent


def _run(tile: Sequence[int], extents: Sequence[int], order: Sequence[int]) -> float:
    """The mean length of a tile's runs on one side."""
    run = 1.0
    for loop in order:
        run *= extents[loop] / cdiv(extents[loop], tile[loop])
        if tile[loop] < extents[loop]:
            break
    return run
