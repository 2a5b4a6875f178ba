"""Permute A: row-major, and the last dim stays. Whole rows move."""

from dataclasses import dataclass

import numpy as np

from tensor_conformance.backends.tile._device.chip import ceil_div, round_up
from tensor_conformance.backends.tile._device.core import Core
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import CircularBuffer, Kernel, Program
from tensor_conformance.backends.tile._kernels.addressing import Shape, permuted, ravel, unravel, with_rank
from tensor_conformance.backends.tile._kernels.move import Move

# A row may be longer than L1, so a unit of work is one piece of one row.
PIECE_BYTES = 32 * 1024


async def read_rows(core: Core, *, source: Placement, pieces: int) -> None:
    for unit in core.units():
        row, piece = divmod(unit, pieces)
        offset = piece * PIECE_BYTES
        size = np.minimum(source.page_bytes - offset, PIECE_BYTES)
        page = await core.reserve("rows")
        core.read(source.noc_address(core.args["source"], row, offset), page, size)
        core.read_barrier()
        core.push("rows")


async def write_rows(core: Core, *, target: Placement, pieces: int, outer: Shape, dims: Shape) -> None:
    for unit in core.units():
        row, piece = divmod(unit, pieces)
        offset = piece * PIECE_BYTES
        size = np.minimum(target.page_bytes - offset, PIECE_BYTES)
        target_row = ravel(permuted(unravel(row, outer), dims), permuted(outer, dims))
        page = await core.wait("rows")
        core.write(page, target.noc_address(core.args["target"], target_row, offset), size)
        core.write_barrier()
        core.pop("rows")


@dataclass(frozen=True)
class RowInvariant(Move):
    dims: Shape

    name = "A: row-invariant"

    def build(self, source: Placement, target: Placement) -> Program:
        outer = with_rank(source.shape, len(self.dims))[:-1]
        pieces = ceil_div(source.page_bytes, PIECE_BYTES)
        page_bytes = round_up(min(source.page_bytes, PIECE_BYTES), source.read_alignment)
        return self.spread(
            source.chip,
            source.pages * pieces,
            [CircularBuffer("rows", 2, page_bytes)],
            reader=Kernel(read_rows, source=source, pieces=pieces),
            writer=Kernel(write_rows, target=target, pieces=pieces, outer=outer, dims=self.dims[:-1]),
        )
