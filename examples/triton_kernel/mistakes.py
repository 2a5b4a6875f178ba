"""The kernel of transpose.py with two common mistakes. Both are right on a contiguous 64 x 64 matrix.

conformance run --backend examples/triton_kernel/mistakes.py:MissingMask
"""

import triton
import triton.language as tl
from transpose import Transpose


@triton.jit
def missing_mask(x, out, rows, count, row_stride, column_stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i % rows * row_stride + i // rows * column_stride, mask=i < count)
    tl.store(out + i, values)


@triton.jit
def stride_taken_as_1(x, out, rows, count, row_stride, column_stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i % rows * row_stride + i // rows, mask=i < count)
    tl.store(out + i, values, mask=i < count)


class MissingMask(Transpose):
    kernel = missing_mask


class StrideTakenAs1(Transpose):
    kernel = stride_taken_as_1
