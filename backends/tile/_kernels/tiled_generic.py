"""Permute E: tiled, and an outer axis x becomes the last dim. Both tile dims may move, in one pass.

A unit of work is a block of up to 32 values of x by 32 of w, at one h. The reader gathers it from one row each of 32
input tiles, compute transposes it, and the writer scatters its rows over the output's tiles.
"""

import math
from dataclasses import dataclass

import numpy as np

from tensor_conformance.backends.tile._device.chip import FACE, TILE
from tensor_conformance.backends.tile._device.compute import through_registers
from tensor_conformance.backends.tile._device.core import Core
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import Kernel, Program
from tensor_conformance.backends.tile._kernels import padding
from tensor_conformance.backends.tile._kernels.addressing import HALF, ROW, Shape, element_address, permuted, with_rank
from tensor_conformance.backends.tile._kernels.blocked_generic import Blocks
from tensor_conformance.backends.tile._kernels.compute import compute_kernel, tile_buffer, transpose_blocks
from tensor_conformance.backends.tile._kernels.move import Move
from tensor_conformance.backends.tile._kernels.staging import Staging


async def gather_lines(
    core: Core, *, source: Placement, target: Placement, blocks: Blocks, staging: Staging, pad: int | None
) -> None:
    x_extent, w_extent = blocks.shape[blocks.x_axis], blocks.shape[-1]
    element_bytes = source.element_bytes
    for unit in core.units():
        index = blocks.origin(unit)
        first_w = index[-1]
        x = index[blocks.x_axis] = index[blocks.x_axis] + ROW
        w = index[-1] = first_w + HALF
        address = element_address(source, core.args["source"], index)
        rows = await core.reserve("in") + ROW * TILE * element_bytes
        real = (x < x_extent) & (w < w_extent)
        staging.read(core, address, rows + HALF * element_bytes, FACE * element_bytes, where=real)
        if pad is not None and x_extent % TILE:
            # The missing rows become the padding columns of the output.
            core.fill(rows, pad, np.minimum(w_extent - first_w, TILE) * element_bytes, where=x >= x_extent)
        core.push("in")
    await padding.make_padding_line(core, target, pad)


async def scatter_lines(
    core: Core, *, target: Placement, blocks: Blocks, dims: Shape, pad: int | None, pad_again: bool
) -> None:
    x_extent, w_extent = blocks.shape[blocks.x_axis], blocks.shape[-1]
    element_bytes = target.element_bytes
    for unit in core.units():
        index = blocks.origin(unit)
        first_x = index[blocks.x_axis]
        w = index[-1] = index[-1] + ROW
        x = index[blocks.x_axis] = first_x + HALF
        address = element_address(target, core.args["target"], permuted(index, dims))
        rows = await core.wait("out") + ROW * TILE * element_bytes
        if pad is not None and pad_again:
            columns = np.minimum(x_extent - first_x, TILE)
            core.fill(rows + columns * element_bytes, pad, (TILE - columns) * element_bytes)
        wanted = (w < w_extent) & ((x < x_extent) | (pad is not None))
        core.write(rows + HALF * element_bytes, address, FACE * element_bytes, where=wanted)
        core.write_barrier()
        core.pop("out")
    await padding.write_padding_rows(core, target)


@dataclass(frozen=True)
class TiledGeneric(Move):
    dims: Shape
    pad: int | None = None

    name = "E: tiled generic"

    @property
    def uses_compute(self) -> bool:
        return True

    def build(self, source: Placement, target: Placement) -> Program:
        blocks = Blocks(with_rank(source.shape, len(self.dims)), x_axis=self.dims[-1])
        # A face line is shorter than the DRAM alignment for 1-byte elements, and on Blackhole for 2-byte ones too.
        staging = Staging("staging", TILE, 2, FACE * source.element_bytes, source.read_alignment)
        buffers = [tile_buffer(name, source.dtype) for name in ("in", "tiles", "out")]
        pad, pad_again = self.pad, self._compute_changes_pad(source)
        return self.spread(
            source.chip,
            math.prod(blocks.counts),
            [*buffers, staging.scratch, padding.padding_buffer(target)],
            reader=Kernel(gather_lines, source=source, target=target, blocks=blocks, staging=staging, pad=pad),
            compute=compute_kernel(transpose_blocks, source.dtype, pages=1),
            writer=Kernel(scatter_lines, target=target, blocks=blocks, dims=self.dims, pad=pad, pad_again=pad_again),
            padding_units=padding.padding_units(target, pad),
        )

    def _compute_changes_pad(self, source: Placement) -> bool:
        """A bfloat16 NaN, -0 or subnormal would not survive the way through compute."""
        bits = np.array([self.pad or 0], "<u4").view(f"<u{source.element_bytes}")
        return bool((through_registers(bits, source.dtype, dest32=True) != bits).any())
