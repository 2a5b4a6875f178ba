"""Lays the block scales of an MX or NVFP4 matrix out in tiles of 128 by 4, padded with zeros. It is a custom op."""

import torch
import triton
import triton.language as tl
from on_device import DEVICE

from tensor_conformance import In, Out, Size, signature
from tensor_conformance.testing import kernel_test


@triton.jit
def swizzle_tile(scales, out, rows, columns, row_stride, column_stride):
    tile, across = tl.program_id(0).to(tl.int64), tl.cdiv(columns, 4)
    r, c = tl.arange(0, 128)[:, None], tl.arange(0, 4)[None, :]
    row, column = tile // across * 128 + r, tile % across * 4 + c
    mask = (row < rows) & (column < columns)
    loaded = tl.load(scales + row * row_stride + column * column_stride, mask=mask, other=0)
    tl.store(out + 512 * tile + 16 * (r % 32) + 4 * (r // 32) + c, loaded)


@torch.library.custom_op("conformance_examples::swizzle", mutates_args=())
def swizzle(scales: torch.Tensor) -> torch.Tensor:
    down, across = triton.cdiv(scales.shape[0], 128), triton.cdiv(scales.shape[1], 4)
    out = scales.new_empty(128 * down, 4 * across)
    with torch.cuda.device_of(scales):
        swizzle_tile[(down * across,)](scales.view(torch.uint8), out.view(torch.uint8), *scales.shape, *scales.stride())
    return out


@signature(
    scales=In("R C", strided=True),
    out=Out("cdiv(R,128)*128 cdiv(C,4)*4"),
    R=Size(tile=128),
    C=Size(tile=4),
    arrays="torch",
)
def scale_swizzle(scales, R, C):
    padded = torch.nn.functional.pad(scales.view(torch.uint8), (0, -C % 4, 0, -R % 128))
    rows, columns = padded.shape
    tiles = padded.reshape(rows // 128, 4, 32, columns // 4, 4).permute(0, 3, 2, 1, 4)
    return tiles.reshape(rows, columns).view(scales.dtype)


@kernel_test(
    scale_swizzle,
    dtypes=["float8_e8m0fnu", "float8_e4m3fn", "uint8"],
    arrays="torch",
    device=DEVICE,
    cuda_graphs=DEVICE == "cuda",
)
def test_scale_swizzle(scales):
    return torch.ops.conformance_examples.swizzle(scales)
