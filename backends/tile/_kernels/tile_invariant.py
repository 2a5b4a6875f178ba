"""Permute C: tiled, and the last two dims stay last, in either order. Whole tiles move.

A unit of work is one output tile.
"""

from dataclasses import dataclass

from tensor_conformance.backends.tile._device.chip import TILE
from tensor_conformance.backends.tile._device.core import Core
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import Kernel, Program
from tensor_conformance.backends.tile._kernels.addressing import Shape, in_tiles, permuted, ravel, unravel, with_rank
from tensor_conformance.backends.tile._kernels.compute import compute_kernel, tile_buffer, transpose_tiles
from tensor_conformance.backends.tile._kernels.move import Move
from tensor_conformance.backends.tile._kernels.padding import pad_tile


async def read_permuted_tiles(core: Core, *, source: Placement, dims: Shape) -> None:
    source_tiles = in_tiles(with_rank(source.shape, len(dims)))
    target_tiles = permuted(source_tiles, dims)
    inverse = [dims.index(axis) for axis in range(len(dims))]
    for target_page in core.units():
        page = ravel(permuted(unravel(target_page, target_tiles), inverse), source_tiles)
        tile = await core.reserve("in")
        core.read(source.noc_address(core.args["source"], page), tile, source.page_bytes)
        core.read_barrier()
        core.push("in")


async def write_tiles(core: Core, *, target: Placement, buffer: str, pad: int | None) -> None:
    height, width = with_rank(target.shape, 2)[-2:]
    for page in core.units():
        tile = await core.wait(buffer)
        if pad is not None:
            tile_row, tile_column = unravel(page, in_tiles((height, width)))
            pad_tile(core, tile, height - tile_row * TILE, width - tile_column * TILE, pad, target.element_bytes)
        core.write(tile, target.noc_address(core.args["target"], page), target.page_bytes)
        core.write_barrier()
        core.pop(buffer)


@dataclass(frozen=True)
class TileInvariant(Move):
    dims: Shape
    pad: int | None = None

    name = "C: tile-invariant"

    @property
    def uses_compute(self) -> bool:
        return self.dims[-1] == len(self.dims) - 2

    def build(self, source: Placement, target: Placement) -> Program:
        buffers = ["in", "out"] if self.uses_compute else ["in"]
        return self.spread(
            source.chip,
            target.pages,
            [tile_buffer(name, source.dtype) for name in buffers],
            reader=Kernel(read_permuted_tiles, source=source, dims=self.dims),
            compute=compute_kernel(transpose_tiles, source.dtype) if self.uses_compute else None,
            writer=Kernel(write_tiles, target=target, buffer=buffers[-1], pad=self.pad),
        )
