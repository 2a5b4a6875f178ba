"""Scales a matrix and casts it to fp8, and gives that together with its transpose."""

import torch
import triton
import triton.language as tl
from on_device import DEVICE

from tensor_conformance import Choice, In, Out, signature
from tensor_conformance.testing import kernel_test

BLOCK = 32


@triton.jit
def cast_tile(x, scale, q, qt, rows, columns, BLOCK: tl.constexpr):
    tile, across = tl.program_id(0).to(tl.int64), tl.cdiv(columns, BLOCK)
    row = tile // across * BLOCK + tl.arange(0, BLOCK)[:, None]
    column = tile % across * BLOCK + tl.arange(0, BLOCK)[None, :]
    mask = (row < rows) & (column < columns)
    loaded = tl.load(x + row * columns + column, mask=mask).to(tl.float32)
    if scale is not None:
        loaded *= tl.load(scale)
    cast = loaded.to(q.dtype.element_ty)  # which saturates
    tl.store(q + row * columns + column, cast, mask=mask)
    # To store `cast` again is as right, but ptxas 12.8, which comes with Triton 3.6, compiles that wrongly.
    tl.debug_barrier()
    tl.store(qt + column * rows + row, tl.load(q + row * columns + column, mask=mask), mask=mask)


def cast_and_transpose(x, scale, dtype):
    rows, columns = x.shape
    q, qt = x.new_empty(rows, columns, dtype=dtype), x.new_empty(columns, rows, dtype=dtype)
    with torch.cuda.device_of(x):
        cast_tile[(triton.cdiv(rows, BLOCK) * triton.cdiv(columns, BLOCK),)](x, scale, q, qt, rows, columns, BLOCK)
    return q, qt


@signature(
    x=In("M N"),
    scale=In("", dtype="float32", values="powers_of_two", optional=True),
    q=Out("M N", dtype="fp8"),
    qt=Out("N M", dtype="fp8"),
    fp8=Choice(torch.float8_e4m3fn, torch.float8_e5m2),
    arrays="torch",
)
def cast_transpose(x, scale, fp8):
    largest = torch.finfo(fp8).max
    q = (x.float() * (1 if scale is None else scale)).clamp(-largest, largest).to(fp8)
    return q, q.T


@kernel_test(
    cast_transpose, dtypes=["bfloat16", "float32"], arrays="torch", device=DEVICE, cuda_graphs=DEVICE == "cuda"
)
def test_cast_transpose(x, scale, fp8):
    return cast_and_transpose(x, scale, fp8)
