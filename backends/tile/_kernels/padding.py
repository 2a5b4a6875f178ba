"""Filling an output's tile padding with a pad value."""

import math
from typing import Any

import numpy as np

from tensor_conformance.backends.tile._device.chip import FACE, TILE, Ints
from tensor_conformance.backends.tile._device.core import Core
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import CircularBuffer
from tensor_conformance.backends.tile._kernels.addressing import HALF, ROW, in_tiles, offset_in_tile, with_rank


def pack_pad_value(value: Any, dtype: np.dtype[Any]) -> int | None:
    """The 32-bit word that holds the value as many times as it fits."""
    if value is None:
        return None
    element = np.array(value, dtype).tobytes()
    return int.from_bytes(element * (4 // len(element)), "little")


def pad_tile(core: Core, tile: Ints, rows: Ints, columns: Ints, pad: int, element_bytes: int) -> None:
    """Fill all of a tile in L1 but its first `rows` rows of `columns` columns."""
    if np.all((rows >= TILE) & (columns >= TILE)):
        return
    real = np.minimum(np.maximum(columns - HALF, 0), FACE) * (rows > ROW)
    line = tile + offset_in_tile(ROW, HALF) * element_bytes
    core.fill(line + real * element_bytes, pad, (FACE - real) * element_bytes)


# The padding pass, for programs that write an output by rows and so never visit its padding rows.
# Its units are the tiles in the last tile row of each matrix.


def padding_units(target: Placement, pad: int | None) -> int:
    shape = with_rank(target.shape, 2)
    if pad is None or shape[-2] % TILE == 0:
        return 0
    return math.prod(shape[:-2]) * in_tiles(shape)[-1]


def padding_buffer(target: Placement) -> CircularBuffer:
    return CircularBuffer("padding", 1, FACE * target.element_bytes)


async def make_padding_line(core: Core, target: Placement, pad: int | None) -> None:
    if pad is not None and core.args["padding_count"]:
        line = await core.reserve("padding")
        core.fill(line, pad, FACE * target.element_bytes)
        core.push("padding")


async def write_padding_rows(core: Core, target: Placement) -> None:
    if not core.args["padding_count"]:
        return
    shape = with_rank(target.shape, 2)
    tiles_down, tiles_across = in_tiles(shape)[-2:]
    offsets = offset_in_tile(ROW[shape[-2] % TILE :], HALF) * target.element_bytes
    line = await core.wait("padding")
    for unit in core.units("padding_start", "padding_count"):
        matrix, tile_column = divmod(unit, tiles_across)
        page = (matrix * tiles_down + tiles_down - 1) * tiles_across + tile_column
        core.write(line, target.noc_address(core.args["target"], page, offsets), FACE * target.element_bytes)
    core.write_barrier()
    core.pop("padding")
