"""Tilize and untilize: between row-major and tiled layouts.

A unit of work is a strip: up to 32 rows of one matrix, by up to `tiles` tiles.
"""

import math
from dataclasses import dataclass

import numpy as np

from tensor_conformance.backends.tile._device.chip import TILE, Ints, ceil_div
from tensor_conformance.backends.tile._device.core import Core
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import Kernel, Program
from tensor_conformance.backends.tile._kernels.addressing import ROW, Shape, unravel, with_rank
from tensor_conformance.backends.tile._kernels.compute import compute_kernel, tile_buffer, tilize_rows, untilize_rows
from tensor_conformance.backends.tile._kernels.move import Move
from tensor_conformance.backends.tile._kernels.padding import pad_tile
from tensor_conformance.backends.tile._kernels.staging import Staging

# Half of the destination register holds four tiles of 32-bit elements.
MAX_STRIP_TILES = 4


class Strips:
    """The strips of a tensor, and where each lies in the two layouts."""

    def __init__(self, shape: Shape) -> None:
        *outer, self.height, self.width = with_rank(shape, 2)
        self.tiles_down, self.tiles_across = ceil_div(self.height, TILE), ceil_div(self.width, TILE)
        self.tiles = min(self.tiles_across, MAX_STRIP_TILES)
        self.counts = (math.prod(outer), self.tiles_down, ceil_div(self.tiles_across, self.tiles))
        self.tile = np.arange(self.tiles)[:, None, None, None]

    def rows(self, tensor: Placement, base: Ints, unit: Ints) -> tuple[Ints, Ints]:
        """The address and the size of each row of a strip. Rows past the matrix have no bytes."""
        matrix, tile_row, strip = unravel(unit, self.counts)
        row, column = tile_row * TILE + ROW, strip * self.tiles * TILE
        address = tensor.noc_address(base, matrix * self.height + row, column * tensor.element_bytes)
        columns = np.minimum(self.width - column, self.tiles * TILE)
        return address, columns * tensor.element_bytes * (row < self.height)

    def pages(self, tensor: Placement, base: Ints, unit: Ints) -> tuple[Ints, Ints]:
        """The address and the size of each tile of a strip. Tiles past the matrix have no bytes."""
        matrix, tile_row, strip = unravel(unit, self.counts)
        tile_column = strip * self.tiles + self.tile
        page = (matrix * self.tiles_down + tile_row) * self.tiles_across + tile_column
        return tensor.noc_address(base, page), tensor.page_bytes * (tile_column < self.tiles_across)

    def real_extents(self, unit: Ints) -> tuple[Ints, Ints]:
        """How many rows and columns the matrix has from the corner of each tile on."""
        _, tile_row, strip = unravel(unit, self.counts)
        return self.height - tile_row * TILE, self.width - (strip * self.tiles + self.tile) * TILE


async def read_strip_rows(core: Core, *, source: Placement, strips: Strips, staging: Staging) -> None:
    row_bytes = strips.tiles * TILE * source.element_bytes
    for unit in core.units():
        address, size = strips.rows(source, core.args["source"], unit)
        staging.read(core, address, await core.reserve("in", strips.tiles) + ROW * row_bytes, size, where=size > 0)
        core.push("in", strips.tiles)


async def write_strip_tiles(core: Core, *, target: Placement, strips: Strips, pad: int | None) -> None:
    for unit in core.units():
        address, size = strips.pages(target, core.args["target"], unit)
        tiles = await core.wait("out", strips.tiles) + strips.tile * target.page_bytes
        if pad is not None:
            rows, columns = strips.real_extents(unit)
            pad_tile(core, tiles, rows, columns, pad, target.element_bytes)
        core.write(tiles, address, size)
        core.write_barrier()
        core.pop("out", strips.tiles)


async def read_strip_tiles(core: Core, *, source: Placement, strips: Strips) -> None:
    for unit in core.units():
        address, size = strips.pages(source, core.args["source"], unit)
        core.read(address, await core.reserve("in", strips.tiles) + strips.tile * source.page_bytes, size)
        core.read_barrier()
        core.push("in", strips.tiles)


async def write_strip_rows(core: Core, *, target: Placement, strips: Strips) -> None:
    row_bytes = strips.tiles * TILE * target.element_bytes
    for unit in core.units():
        address, size = strips.rows(target, core.args["target"], unit)
        core.write(await core.wait("out", strips.tiles) + ROW * row_bytes, address, size)
        core.write_barrier()
        core.pop("out", strips.tiles)


@dataclass(frozen=True)
class Tilize(Move):
    pad: int | None = None

    name = "tilize"

    @property
    def uses_compute(self) -> bool:
        return True

    def build(self, source: Placement, target: Placement) -> Program:
        strips = Strips(source.shape)
        staging = Staging("staging", TILE, 1, strips.tiles * TILE * source.element_bytes, source.read_alignment)
        return self.spread(
            source.chip,
            math.prod(strips.counts),
            [*(tile_buffer(name, source.dtype, strips.tiles) for name in ("in", "out")), staging.scratch],
            reader=Kernel(read_strip_rows, source=source, strips=strips, staging=staging),
            compute=compute_kernel(tilize_rows, source.dtype, tiles=strips.tiles),
            writer=Kernel(write_strip_tiles, target=target, strips=strips, pad=self.pad),
        )


@dataclass(frozen=True)
class Untilize(Move):
    name = "untilize"

    @property
    def uses_compute(self) -> bool:
        return True

    def build(self, source: Placement, target: Placement) -> Program:
        strips = Strips(source.shape)
        return self.spread(
            source.chip,
            math.prod(strips.counts),
            [tile_buffer(name, source.dtype, strips.tiles) for name in ("in", "out")],
            reader=Kernel(read_strip_tiles, source=source, strips=strips),
            compute=compute_kernel(untilize_rows, source.dtype, tiles=strips.tiles),
            writer=Kernel(write_strip_rows, target=target, strips=strips),
        )
