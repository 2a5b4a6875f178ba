"""The compute engine: what tilize, untilize and transpose do to a tile, and to the values in it."""

from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

from tensor_conformance.backends.tile._device.chip import FACE, Bytes
from tensor_conformance.backends.tile._device.core import TileOp

_TF32_MASK = 0xFFFFE000
_BFLOAT16_SIGN = 0x8000
_BFLOAT16_EXPONENT = 0x7F80
_BFLOAT16 = np.dtype(ml_dtypes.bfloat16)


def run_tile_op(op: TileOp, data: Bytes, dtype: np.dtype[Any], tiles: int, *, dest32: bool) -> Bytes:
    """Apply an op to one row of bytes a core."""
    cores = len(data)
    values = through_registers(data.view(f"u{dtype.itemsize}"), dtype, dest32=dest32)
    # Rows have the axes (face row, line, tile, face column, element).
    # Tiles have the axes (tile, face row, face column, line, element).
    if op == "tilize":
        moved = values.reshape(cores, 2, FACE, tiles, 2, FACE).transpose(0, 3, 1, 4, 2, 5)
    elif op == "untilize":
        moved = values.reshape(cores, tiles, 2, 2, FACE, FACE).transpose(0, 2, 4, 1, 3, 5)
    else:
        moved = values.reshape(cores, tiles, 2, 2, FACE, FACE).transpose(0, 1, 3, 2, 5, 4)
    return moved.reshape(cores, -1).view(np.uint8)


def through_registers(bits: npt.NDArray[Any], dtype: np.dtype[Any], *, dest32: bool) -> npt.NDArray[Any]:
    """The bits that come out of the packer."""
    if dtype.itemsize == 4 and not dest32:
        bits = bits & _TF32_MASK
    elif dtype == _BFLOAT16:
        # The packer rounds even from bfloat16 to bfloat16: NaN becomes infinity, and -0 and subnormals become +0.
        exponent = bits & _BFLOAT16_EXPONENT
        infinity = bits & (_BFLOAT16_SIGN | _BFLOAT16_EXPONENT)
        bits = np.where(exponent == _BFLOAT16_EXPONENT, infinity, bits) * (exponent != 0)
    return bits
