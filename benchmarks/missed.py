"""Models of reported faults whose triggers are rare. Most of the backends declare the sixteen default ops.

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
        if not (op.name == self.op and self.fails(op, inputs[0].dtype, inputs, outputs)):
            super().run(op, inputs, outputs)

    def fails(self, op, dtype, inputs, outputs):
        return self.is_triggered(op, dtype, inputs[0], outputs[0])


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


class SwappedTailBranches(Modelled):
    """A fault that was planted in XNNPACK's transpose of 32 by 32 tiles. It declares no tile."""

    op = "transpose"
    capabilities = (Supports(ops=["transpose"], dtypes=["uint8"], layouts=[layouts.Buffer(), layouts.Strided]),)

    def is_triggered(self, op, dtype, x, out):
        return tuple(extent % 32 for extent in x.shape) == (8, 28) and out.shape != x.shape


class OfRealSize(Modelled):
    """These need a large tensor."""

    capabilities = (Supports(layouts=[layouts.Buffer(), layouts.Strided]),)


class FourEqualFeatureMaps(OfRealSize):
    """OpenVINO 38102, which had 180 channels in each: many, and no whole number of blocks of 16."""

    op = "concat"

    def fails(self, op, dtype, inputs, outputs):
        shape = inputs[0].shape
        are_alike = dtype == "float16" and [x.shape for x in inputs] == [shape] * 4 and len(shape) == 4
        return are_alike and op.dim % 4 == 1 and shape[1] > 64 and shape[1] % 16 and min(shape[2:]) > 8


class OuterPadAtHighRank(OfRealSize):
    """pytorch 194922."""

    op = "pad"

    def is_triggered(self, op, dtype, x, out):
        padded = [dim for dim, extent in enumerate(x.shape) if out.shape[dim] > extent]
        return len(x.shape) > 4 and padded and prod(x.shape[padded[-1] + 1 :]) >= 1 << 16


class TransposedPlanesPastTheGrid(OfRealSize):
    """llama.cpp 24072."""

    op = "clone"

    def is_triggered(self, op, dtype, x, out):
        if len(x.shape) not in (3, 4) or min(x.shape[-2:]) < 2 or dtype not in ("float16", "bfloat16", "float32"):
            return False
        is_transposed = strides_of(x)[-2:] == (1, x.shape[-2]) and strides_of(out)[-2:] == (x.shape[-1], 1)
        return is_transposed and prod(x.shape[:-2]) > 65535


def strides_of(x):
    return getattr(x.layout, "strides", None) or tuple(prod(x.shape[dim + 1 :]) for dim in range(len(x.shape)))


def has_whole_heads(case):
    """The head sizes that a kernel is compiled for, in rows that start on a vector."""
    data = case.inputs[0], case.outputs[0]
    are_aligned = all(strides_of(x)[-1] == 1 and not any(stride % 8 for stride in strides_of(x)[:-1]) for x in data)
    return case.op.dim == 0 and data[0].shape[-1] in (64, 128, 256) and are_aligned


class PagedAppendIgnoresStrides(OfRealSize):
    """FlashInfer 527. It declares only its own op."""

    op = "index_copy"
    capabilities = (
        Supports(
            ops=["index_copy"],
            dtypes=["float16", "bfloat16"],
            layouts=[layouts.Buffer(), layouts.Strided],
            min_rank=3,
            max_rank=4,
            empty=False,
            raw_arguments=False,
            where=has_whole_heads,
        ),
    )

    def is_triggered(self, op, dtype, x, out):
        dense = (prod(out.shape[dim + 1 :]) for dim in range(len(out.shape)))
        return any(n > 1 and stride != step for n, stride, step in zip(out.shape, strides_of(out), dense, strict=True))
