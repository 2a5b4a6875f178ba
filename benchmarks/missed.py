"""Models of reported faults whose triggers are rare. Each backend declares the sixteen default ops.

conformance run --backend benchmarks/missed.py:OneChunkRows --no-corpus --exit-first
"""

from itertools import combinations, pairwise
from math import prod

from tensor_conformance import Supports, layouts
from tensor_conformance.backends.numpy import NumpyBackend


class Modelled(NumpyBackend):
    """Leaves the output unwritten where `is_triggered`."""

    capabilities = (Supports(),)

    def run(self, op, inputs, outputs):
        if not (op.name == self.op and self.is_triggered(op, inputs[0].dtype, inputs[0], outputs[0])):
            super().run(op, inputs, outputs)


def merged(op, shape):
    """The shape and the permutation, without extents of 1, and with the dims that stay neighbours made one."""
    long = [dim for dim, extent in enumerate(shape) if extent > 1]
    order = [long.index(dim) for dim in op.normalized([shape]).dims if dim in long]
    firsts = sorted(order[:1] + [second for first, second in pairwise(order) if second != first + 1])
    extents = [prod(shape[dim] for dim in long[start:end]) for start, end in pairwise([*firsts, len(long)])]
    return extents, [firsts.index(dim) for dim in order if dim in firsts]


class OneChunkRows(Modelled):
    """Our own `shifted_rows` shader."""

    op = "slice"

    def is_triggered(self, op, dtype, x, out):
        is_one_chunk = dtype == "float16" and out.shape[-1:] == (8,) and prod(out.shape) > 8
        return is_one_chunk and x.shape[-1] % 8 and x.shape[:-1] == out.shape[:-1] and set(op.steps) == {1}


class AGridRowForEachIndex(Modelled):
    """ik_llama.cpp 2367."""

    op = "index_select"

    def is_triggered(self, op, dtype, x, out):
        return len(op.indices) > 65535


class TallHalfMatrix(Modelled):
    """onnxruntime 16039."""

    op = "permute"

    def is_triggered(self, op, dtype, x, out):
        shape, dims = merged(op, x.shape)
        return dtype == "float16" and dims == [1, 0] and shape[0] > 32 * 65535


class ShortRowsInWholeWarps(Modelled):
    """onnxruntime 7329."""

    op = "permute"

    def is_triggered(self, op, dtype, x, out):
        shape, dims = merged(op, x.shape)
        row = shape[-1] * dtype.itemsize if dims[3:] == [3] else 16
        return row < 16 and row * shape[-2] % (32 * 16) == 0


class ResizedWithStopPastTheEnd(Modelled):
    """ExecuTorch's Vulkan runtime."""

    op = "slice"
    capabilities = (Supports(dynamic_shapes=True),)

    def is_triggered(self, op, dtype, x, out):
        return any((stop or 0) > n < full for stop, n, full in zip(op.stops, x.shape, x.allocated, strict=True))


class ResizedWithNegativeDim(ResizedWithStopPastTheEnd):
    op = "concat"

    def is_triggered(self, op, dtype, x, out):
        return op.dim < 0 and x.shape[op.dim] < x.allocated[op.dim]


class TiedStrides(Modelled):
    """llama.cpp 17081."""

    op = "clone"
    capabilities = (Supports(layouts=[layouts.Buffer(), layouts.Strided]),)

    def is_triggered(self, op, dtype, x, out):
        steps = [stride for stride, n in zip(getattr(x.layout, "strides", ()), x.shape, strict=False) if n > 1]
        return any(a == b > 0 for a, b in combinations(steps, 2))
