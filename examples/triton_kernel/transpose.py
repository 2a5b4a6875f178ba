"""A Triton kernel under test: it transposes a matrix with any strides into a contiguous one.

conformance run --backend examples/triton_kernel/transpose.py:Transpose
"""

import triton
import triton.language as tl

from tensor_conformance import Supports, layouts
from tensor_conformance.backends.torch import TorchBackend

BLOCK = 64  # elements a program


@triton.jit
def transpose(x, out, rows, count, row_stride, column_stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i % rows * row_stride + i // rows * column_stride, mask=i < count)
    tl.store(out + i, values, mask=i < count)


def transposes_into_a_buffer(case):
    return case.op.dims == (1, 0) and case.outputs[0].layout == layouts.Buffer()


class Transpose(TorchBackend):
    kernel = transpose
    capabilities = (
        Supports(
            ops=["permute"],
            dtypes=["float32", "float16", "int8"],
            layouts=[layouts.Buffer(), layouts.Strided],
            min_rank=2,
            max_rank=2,
            raw_arguments=False,
            where=transposes_into_a_buffer,
        ),
    )

    def launch(self, op, inputs, outputs):
        (x,), (out,) = inputs, outputs
        self.kernel[(triton.cdiv(x.numel(), BLOCK),)](x, out, x.shape[0], x.numel(), *x.stride(), BLOCK)
