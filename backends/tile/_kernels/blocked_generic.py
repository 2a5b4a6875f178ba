"""Permute B: row-major, and the last dim moves.

Let x be the input axis that becomes the output's last, and w the input's last. A unit of work is a block of up to 32
values of x by 32 of w. It is read by rows of x, transposed, and written by rows of w.
"""

import math
from dataclasses import dataclass

import numpy as np

from tensor_conformance.backends.tile._device.chip import TILE, Ints
from tensor_conformance.backends.tile._device.core import Core
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import CircularBuffer, Kernel, Program
from tensor_conformance.backends.tile._kernels.addressing import (
    ROW,
    Shape,
    element_address,
    in_tiles,
    permuted,
    unravel,
    with_rank,
)
from tensor_conformance.backends.tile._kernels.compute import compute_kernel, tile_buffer, transpose_blocks
from tensor_conformance.backends.tile._kernels.move import Move
from tensor_conformance.backends.tile._kernels.staging import Staging


@dataclass(frozen=True)
class Blocks:
    """The blocks of a tensor. The w block changes fastest, then the x block, then the other axes in input order."""

    shape: Shape
    x_axis: int

    @property
    def counts(self) -> Shape:
        *outer, w_blocks = in_tiles(self.shape, (self.x_axis, -1))
        x_blocks = outer.pop(self.x_axis)
        return (*outer, x_blocks, w_blocks)

    def origin(self, block: Ints) -> list[Ints]:
        """The input index of a block's first element."""
        *index, x_block, w_block = unravel(block, self.counts)
        index.insert(self.x_axis, x_block * TILE)
        return [*index, w_block * TILE]


async def read_row_blocks(core: Core, *, source: Placement, blocks: Blocks, staging: Staging) -> None:
    x_extent, w_extent = blocks.shape[blocks.x_axis], blocks.shape[-1]
    element_bytes = source.element_bytes
    for block in core.units():
        index = blocks.origin(block)
        x = index[blocks.x_axis] = index[blocks.x_axis] + ROW
        size = np.minimum(w_extent - index[-1], TILE) * element_bytes
        rows = await core.reserve("in", TILE) + ROW * TILE * element_bytes
        staging.read(core, element_address(source, core.args["source"], index), rows, size, where=x < x_extent)
        core.push("in", TILE)


async def write_row_blocks(core: Core, *, target: Placement, blocks: Blocks, dims: Shape) -> None:
    x_extent, w_extent = blocks.shape[blocks.x_axis], blocks.shape[-1]
    element_bytes = target.element_bytes
    for block in core.units():
        index = blocks.origin(block)
        w = index[-1] = index[-1] + ROW
        size = np.minimum(x_extent - index[blocks.x_axis], TILE) * element_bytes
        rows = await core.wait("out", TILE) + ROW * TILE * element_bytes
        core.write(rows, element_address(target, core.args["target"], permuted(index, dims)), size, where=w < w_extent)
        core.write_barrier()
        core.pop("out", TILE)


@dataclass(frozen=True)
class BlockedGeneric(Move):
    dims: Shape

    name = "B: blocked generic"

    @property
    def uses_compute(self) -> bool:
        return True

    def build(self, source: Placement, target: Placement) -> Program:
        blocks = Blocks(with_rank(source.shape, len(self.dims)), x_axis=self.dims[-1])
        row_bytes = TILE * source.element_bytes
        staging = Staging("staging", TILE, 1, row_bytes, source.read_alignment)
        return self.spread(
            source.chip,
            math.prod(blocks.counts),
            [
                CircularBuffer("in", 2 * TILE, row_bytes),
                tile_buffer("tiles", source.dtype),
                CircularBuffer("out", 2 * TILE, row_bytes),
                staging.scratch,
            ],
            reader=Kernel(read_row_blocks, source=source, blocks=blocks, staging=staging),
            compute=compute_kernel(transpose_blocks, source.dtype, pages=TILE),
            writer=Kernel(write_row_blocks, target=target, blocks=blocks, dims=self.dims),
        )
