"""Permute D: tiled, and one of the two tile dims ends up last. Tiles are read whole and written by rows.

A unit of work is one input tile. Where H becomes the last dim, compute transposes each tile, and from there on the
kernels see a tensor with H and W swapped, whose last dim stays.
"""

from dataclasses import dataclass

from tensor_conformance.backends.tile._device.chip import FACE, TILE
from tensor_conformance.backends.tile._device.core import Core
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import Kernel, Program
from tensor_conformance.backends.tile._kernels import padding
from tensor_conformance.backends.tile._kernels.addressing import (
    HALF,
    ROW,
    Shape,
    element_address,
    in_tiles,
    offset_in_tile,
    permuted,
    ravel,
    unravel,
    with_rank,
)
from tensor_conformance.backends.tile._kernels.compute import compute_kernel, tile_buffer, transpose_tiles
from tensor_conformance.backends.tile._kernels.move import Move


async def read_tiles(core: Core, *, source: Placement, target: Placement, order: Shape, pad: int | None) -> None:
    source_tiles = in_tiles(with_rank(source.shape, len(order)))
    for unit in core.units():
        page = ravel(permuted(unravel(unit, permuted(source_tiles, order)), order), source_tiles)
        tile = await core.reserve("in")
        core.read(source.noc_address(core.args["source"], page), tile, source.page_bytes)
        core.read_barrier()
        core.push("in")
    await padding.make_padding_line(core, target, pad)


async def write_tile_rows(
    core: Core, *, target: Placement, shape: Shape, dims: Shape, buffer: str, pad: int | None
) -> None:
    height, width = shape[-2:]
    element_bytes = target.element_bytes
    lines = offset_in_tile(ROW, HALF) * element_bytes
    for unit in core.units():
        *outer, tile_row, tile_column = unravel(unit, in_tiles(shape))
        row, first_column = tile_row * TILE + ROW, tile_column * TILE
        index = permuted([*outer, row, first_column + HALF], dims)
        tile = await core.wait(buffer)
        if pad is not None:
            padding.pad_tile(core, tile, TILE, width - first_column, pad, element_bytes)
        address = element_address(target, core.args["target"], index)
        core.write(tile + lines, address, FACE * element_bytes, where=row < height)
        core.write_barrier()
        core.pop(buffer)
    await padding.write_padding_rows(core, target)


@dataclass(frozen=True)
class TileRowInvariant(Move):
    dims: Shape
    pad: int | None = None

    name = "D: tile row-invariant"

    @property
    def uses_compute(self) -> bool:
        return self.dims[-1] == len(self.dims) - 2

    def build(self, source: Placement, target: Placement) -> Program:
        *outer, h_axis, w_axis = range(len(self.dims))
        order = (*outer, w_axis, h_axis) if self.uses_compute else (*outer, h_axis, w_axis)
        shape = permuted(with_rank(source.shape, len(order)), order)
        dims = permuted(order, self.dims)
        buffers = ["in", "out"] if self.uses_compute else ["in"]
        return self.spread(
            source.chip,
            source.pages,
            [*(tile_buffer(name, source.dtype) for name in buffers), padding.padding_buffer(target)],
            reader=Kernel(read_tiles, source=source, target=target, order=order, pad=self.pad),
            compute=compute_kernel(transpose_tiles, source.dtype) if self.uses_compute else None,
            writer=Kernel(write_tile_rows, target=target, shape=shape, dims=dims, buffer=buffers[-1], pad=self.pad),
            padding_units=padding.padding_units(target, self.pad),
        )
