"""Lays the block scales of an MX or NVFP4 matrix out in tiles of 128 by 4, padded with zeros."""

import numpy as np

from tensor_conformance import In, Out, Size, signature
from tensor_conformance.testing import kernel_test


@signature(
    scales=In("R C", strided=True),
    out=Out("cdiv(R,128)*128 cdiv(C,4)*4"),
    R=Size(tile=128),
    C=Size(tile=4),
)
def scale_swizzle(scales, R, C):
    padded = np.pad(scales, [(0, -R % 128), (0, -C % 4)])
    rows, columns = padded.shape
    return padded.reshape(rows // 128, 4, 32, columns // 4, 4).transpose(0, 3, 2, 1, 4).reshape(rows, columns)


def swizzle(scales, out):
    """The kernel."""
    row, column = np.indices(scales.shape, sparse=True)
    tile = row // 128 * (out.shape[1] // 4) + column // 4
    out.reshape(-1)[512 * tile + 16 * (row % 32) + 4 * (row % 128 // 32) + column % 4] = scales


@kernel_test(scale_swizzle, dtypes=["uint8", "float8_e4m3fn"])
def test_scale_swizzle(scales, R, C):
    out = np.zeros(((R + 127) & -128, (C + 3) & -4), scales.dtype)
    swizzle(scales, out)
    return out
