"""The compute kernels. All of them keep 32-bit elements whole."""

from typing import Any

import numpy as np

from tensor_conformance.backends.tile._device.chip import TILE
from tensor_conformance.backends.tile._device.core import Core
from tensor_conformance.backends.tile._device.program import CircularBuffer, Kernel


def compute_kernel(function: Any, dtype: np.dtype[Any], **arguments: int) -> Kernel:
    # The source registers hold 19 bits, so 4-byte elements must go straight to a 32-bit destination register.
    return Kernel(function, dtype=dtype, dest32=dtype.itemsize == 4, **arguments)


def tile_buffer(name: str, dtype: np.dtype[Any], tiles: int = 1) -> CircularBuffer:
    """Room for two units of work, so that one is filled while the other is used."""
    return CircularBuffer(name, 2 * tiles, TILE * TILE * dtype.itemsize)


async def transpose_tiles(core: Core, *, dtype: np.dtype[Any], dest32: bool) -> None:
    for _ in range(core.args["count"]):
        core.transpose(await core.wait("in"), await core.reserve("out"), dtype, dest32=dest32)
        core.pop("in")
        core.push("out")


async def transpose_blocks(core: Core, *, dtype: np.dtype[Any], dest32: bool, pages: int) -> None:
    """Transpose plain 32x32 blocks of `pages` pages each. The hardware transposes tiles only."""
    for _ in range(core.args["count"]):
        core.tilize(await core.wait("in", pages), await core.reserve("tiles"), dtype, dest32=dest32)
        core.pop("in", pages)
        core.push("tiles")

        tile = await core.wait("tiles")
        block = await core.reserve("out", pages)
        core.transpose(tile, block, dtype, dest32=dest32)
        core.untilize(block, block, dtype, dest32=dest32)
        core.pop("tiles")
        core.push("out", pages)


async def tilize_rows(core: Core, *, dtype: np.dtype[Any], dest32: bool, tiles: int) -> None:
    for _ in range(core.args["count"]):
        core.tilize(await core.wait("in", tiles), await core.reserve("out", tiles), dtype, tiles=tiles, dest32=dest32)
        core.pop("in", tiles)
        core.push("out", tiles)


async def untilize_rows(core: Core, *, dtype: np.dtype[Any], dest32: bool, tiles: int) -> None:
    for _ in range(core.args["count"]):
        core.untilize(await core.wait("in", tiles), await core.reserve("out", tiles), dtype, tiles=tiles, dest32=dest32)
        core.pop("in", tiles)
        core.push("out", tiles)
