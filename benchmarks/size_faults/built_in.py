"""The faults in kernels of built-in ops."""

import ctypes
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from benchmarks.size_faults.catalog import Entry, case, fault, view
from tensor_conformance import Backend, Supports, Tensor, layouts

FLOATS = ["float16", "bfloat16", "float32"]
VIEWS = [layouts.Buffer(), layouts.Strided]


@dataclass
class Call:
    """A call whose `results` are right so far, and not yet stored."""

    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    results: list[np.ndarray]

    def leave_unwritten(self, where: Any) -> None:
        self.results[0][where] = self.outputs[0].numpy()[where]


class Faulty(Backend):
    def run(self, op: Any, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        arrays = [tensor.numpy() for tensor in inputs]
        results = [np.array(result, order="C") for result in op.reference(arrays)]
        if any(result.size for result in results):
            plain = op.normalized([array.shape for array in arrays])
            self.damage(plain, arrays[0], results[0], Call(inputs, outputs, results))
        for output, result in zip(outputs, results, strict=True):
            output.assign(result)

    def damage(self, op: Any, x: np.ndarray, y: np.ndarray, call: Call) -> None:
        """Turns `y`, the first result of the first input `x`, into what the kernel gives."""
        raise NotImplementedError


def swaps_last_two(op: Any, x: np.ndarray) -> bool:
    return {op.dim0, op.dim1} == {x.ndim - 2, x.ndim - 1}


@fault(
    "tail",
    "A 16x16 byte transpose stores leftover rows by 8, 4, 2 and 1, and its branch for three leftover columns shifts "
    "the third register after a store of 4 only if a store of 2 follows.",
    witness=case("transpose", "uint8", [21, 19], dim0=0, dim1=1),
    control=case("transpose", "uint8", [23, 19], dim0=0, dim1=1),
)
class ByteTransposeCorner(Faulty):
    capabilities = (Supports(ops=["transpose"], dtypes=["int8", "uint8"], min_rank=2, max_rank=4),)

    def damage(self, op, x, y, call):
        rows, columns = x.shape[-2:]
        if swaps_last_two(op, x) and min(rows, columns) >= 16 and rows % 8 == 5 and columns % 16 == 3:
            y[..., -1, -1] = y[..., -1, -5]


@fault(
    "tail",
    "Beside whole 16x16 tiles, leftover columns are loaded 16 bytes at a time and masked only afterwards, so the last "
    "row is read past its end.",
    witness=case("transpose", "float32", [32, 18], dim0=0, dim1=1),
    control=case("transpose", "float32", [32, 20], dim0=0, dim1=1),
    source="libxsmm/libxsmm/pull/1098",
)
class MaskAfterLoad(Faulty):
    capabilities = (Supports(ops=["transpose"], dtypes=["float32", "int32"], min_rank=2, max_rank=2),)

    def damage(self, op, x, y, call):
        rows, columns = x.shape
        if swaps_last_two(op, x) and rows % 16 == 0 and columns > 16 and columns % 4:
            ctypes.string_at(call.inputs[0].address + x.nbytes - columns % 4 * 4, 16)


@fault(
    "tail",
    "Where a long row's tail and the padding after it fit one 64-byte vector they share a store, whose mask of "
    "(1 << bytes) - 1 is empty when they fill it.",
    witness=case("pad", "float32", [3, 29], before=[0, 0], after=[0, 3]),
    control=case("pad", "float32", [3, 29], before=[0, 0], after=[0, 2]),
)
class PadFillsVector(Faulty):
    capabilities = (Supports(ops=["pad"], dtypes=["int8", "uint8", "float16", "float32"], min_rank=1, max_rank=6),)

    def damage(self, op, x, y, call):
        lanes = 64 // x.itemsize
        whole, tail = divmod(x.shape[-1], lanes)
        if whole and tail and tail + op.after[-1] == lanes:
            rows = [slice(start, start + count) for start, count in zip(op.before[:-1], x.shape[:-1], strict=True)]
            call.leave_unwritten((*rows, slice(-lanes, None)))


@fault(
    "threshold",
    "From 3,600 elements a column-major matrix takes a blocked copy, which assumes that its columns have no gaps.",
    witness=case("clone", "float32", view([60, 60], [1, 64])),
    control=case("clone", "float32", view([59, 60], [1, 64])),
    source="pytorch/pytorch/pull/64425",
)
class BlockedCopyPitch(Faulty):
    capabilities = (Supports(ops=["clone"], layouts=VIEWS),)

    def damage(self, op, x, y, call):
        source, target = call.inputs[0], call.outputs[0]
        if x.ndim != 2 or x.size < 3600 or min(x.shape) == 1 or tuple(target.strides) != (x.shape[1], 1):
            return
        if source.strides[0] == 1 and source.strides[1] > len(x):
            y[...] = source.storage[source.storage_offset :][: x.size].reshape(x.shape, order="F")


def _box(rows: int) -> Entry:
    place = {"src_offset": [0, 0], "dst_offset": [0, 3], "dst_shape": [rows, 1040]}
    return case("copy_offset", "float64", [rows, 1024], extent=[rows, 1024], **place)


@fault(
    "threshold",
    "A box of 4 MiB with rows of 256 bytes or more is written with streaming stores, which start at each row's first "
    "whole cache line and never go back for the bytes before it.",
    witness=_box(512),
    control=_box(511),
    source="level1wendell/memcpy_sse/issues/2",
)
class StreamingHead(Backend):
    capabilities = (Supports(ops=["copy_offset"], min_rank=1, max_rank=4),)

    def run(self, op, inputs, outputs):
        x, y = inputs[0].numpy(), outputs[0].numpy()
        op = op.normalized([x.shape])
        source = tuple(slice(start, start + count) for start, count in zip(op.src_offset, op.extent, strict=True))
        target = tuple(slice(start, start + count) for start, count in zip(op.dst_offset, op.extent, strict=True))
        written = True
        if x[source].nbytes >= 4 << 20 and op.extent[-1] * x.itemsize >= 256:
            *outer, columns = np.ogrid[target]
            row_starts = np.ravel_multi_index((*outer, op.dst_offset[-1]), y.shape)
            written = columns - op.dst_offset[-1] >= -row_starts % (64 // x.itemsize)
        np.copyto(y[target], x[source], where=written)
        outputs[0].assign(y)


@fault(
    "threshold",
    "Each 32,768 elements get a thread, up to eight, and where the last dim and an outer one are both flipped, a "
    "thread that starts within a row reads the rest of it as if from the row's start.",
    witness=case("flip", "float32", [3, 149, 151], dims=[0, 2]),
    control=case("flip", "float32", [3, 143, 151], dims=[0, 2]),
    source="pytorch/pytorch/pull/28770",
)
class ThreadStartsMidRow(Faulty):
    capabilities = (Supports(ops=["flip"], layouts=VIEWS),)

    def damage(self, op, x, y, call):
        threads = min(x.size // 32768, 8)
        if threads > 1 and x.ndim - 1 in op.dims and any(x.shape[dim] > 1 for dim in op.dims if dim < x.ndim - 1):
            rows, share = y.reshape(-1, x.shape[-1]), -(-x.size // threads)
            for start in range(share, x.size, share):
                row, column = divmod(start, x.shape[-1])
                count = min(x.shape[-1] - column, share)
                rows[row, column : column + count] = rows[row, :count].copy()


@fault(
    "threshold",
    "With over 20 blocks for each of eight threads, a middle dim is broadcast in parallel by doubling what is "
    "written, and that loop stops when the next doubling does not fit.",
    witness=case("expand", "float32", [168, 1, 8], shape=[168, 6, 8]),
    control=case("expand", "float32", [167, 1, 8], shape=[167, 6, 8]),
    source="microsoft/onnxruntime/pull/5739",
)
class ParallelDoubling(Faulty):
    capabilities = (Supports(ops=["expand"]),)

    def damage(self, op, x, y, call):
        shape = (1,) * (y.ndim - x.ndim) + x.shape
        for dim, copies in enumerate(y.shape):
            if shape[dim] < copies and prod(shape[:dim]) // 8 > 20 and prod(shape[dim:]) > 1:
                doubled = 1 << (copies.bit_length() - 1)
                call.leave_unwritten((slice(None),) * dim + (slice(doubled, None),))


@fault(
    "threshold",
    "A gather along the last dim stages a row in 48 KiB of shared memory if it would fit at four bytes an element, "
    "so of a row of wider elements the end reads as zero.",
    witness=case("gather", "int64", [2, 7000], [2, 64], dim=1),
    control=case("gather", "int32", [2, 7000], [2, 64], dim=1),
)
class SharedRowWidth(Faulty):
    capabilities = (Supports(ops=["gather"], dtypes=[*FLOATS, "float64", "int32", "int64"], min_rank=1, max_rank=4),)

    def damage(self, op, x, y, call):
        if op.dim == x.ndim - 1 and x.shape[-1] * 4 <= 48 << 10 < x.shape[-1] * x.itemsize:
            y[call.inputs[1].numpy().astype(np.int64) % x.shape[-1] >= (48 << 10) // x.itemsize] = 0


@fault(
    "threshold",
    "Above rank 3, a permute that moves the last dim past its neighbour deals blocks of 32x32 to 64 cores, and a core "
    "with over four of them wraps its buffer and writes a partial block from the one before it.",
    witness=case("permute", "int32", [10, 13, 10, 50], dims=[3, 1, 2, 0]),
    control=case("permute", "int32", [10, 12, 10, 50], dims=[3, 1, 2, 0]),
    source="tenstorrent/tt-metal/issues/24287",
)
class CoreBufferWraps(Faulty):
    capabilities = (Supports(ops=["permute"], dtypes=["bfloat16", "float32", "int32"], max_rank=6),)

    def damage(self, op, x, y, call):
        if x.ndim < 4 or op.dims[-1] >= x.ndim - 2:
            return
        rows, columns = y.shape[-1], x.shape[-1]
        blocks = x.size // (rows * columns) * -(-rows // 32) * -(-columns // 32)
        if blocks > 4 * 64 and columns > 32 and columns % 32:
            last_row = y.transpose(np.argsort(op.dims))[(-1,) * (x.ndim - 1)]
            last_row[-(columns % 32) :] = last_row[-(columns % 32) - 32 : -32]


@fault(
    "model",
    "The path that splits a fused QKV projection, three pieces of the last dim in multiples of 128, finds V at twice "
    "the width of K, which is wrong for grouped-query attention.",
    witness=case("split", "float16", [2, 6144], dim=1, sizes=[4096, 1024, 1024]),
    control=case("split", "float16", [2, 6144], dim=1, sizes=[2048, 2048, 2048]),
    source="microsoft/onnxruntime/pull/19886",
)
class GroupedQuerySplit(Faulty):
    capabilities = (Supports(ops=["split"], dtypes=FLOATS, min_rank=1, max_rank=4),)

    def damage(self, op, x, y, call):
        if op.dim == x.ndim - 1 and len(op.sizes) == 3 and all(size and size % 128 == 0 for size in op.sizes):
            query, key, value = op.sizes
            if query >= key:
                call.results[2][...] = x[..., 2 * key : 2 * key + value]


@fault(
    "model",
    "The path that swaps tokens and heads, for at least 32 and 8 of them with 64 to 256 values a head, gives each of "
    "32 lanes a whole share of the head, and so drops the end of a head of 72 or 80.",
    witness=case("permute", "float16", [1, 64, 16, 72], dims=[0, 2, 1, 3]),
    control=case("permute", "float16", [1, 64, 16, 64], dims=[0, 2, 1, 3]),
)
class HeadSizeShare(Faulty):
    capabilities = (Supports(ops=["permute"], dtypes=FLOATS, max_rank=5),)

    def damage(self, op, x, y, call):
        if tuple(op.dims) == (0, 2, 1, 3):
            _, tokens, heads, size = x.shape
            if tokens >= 32 and heads >= 8 and 64 <= size <= 256 and size % 8 == 0:
                call.leave_unwritten(np.s_[..., size // 32 * 32 :])


@fault(
    "model",
    "The path for a detector's stem, blocks of 2 in an RGB image of at least 128 by 128, steps from plane to plane by "
    "the square of the shorter side.",
    witness=case("space_to_depth", "float16", [1, 3, 192, 320], block=2, mode="DCR"),
    control=case("space_to_depth", "float16", [1, 3, 192, 192], block=2, mode="DCR"),
)
class SquareImageStem(Faulty):
    capabilities = (Supports(ops=["space_to_depth"], dtypes=["uint8", "float16", "float32"]),)

    def damage(self, op, x, y, call):
        batch, channels, height, width = x.shape
        if op.block == 2 and channels == 3 and min(height, width) >= 128:
            images, step = x.reshape(batch, -1), min(height, width) ** 2
            planes = [images[:, plane * step :][:, : height * width] for plane in range(3)]
            y[...] = op.reference([np.stack(planes, 1).reshape(x.shape)])[0]


@fault(
    "launch",
    "Tiles of 32 rows go on the grid's second dim, and nobody checks the launch, which fails past 65,535 of them.",
    witness=case("transpose", "uint8", [65535 * 32 + 1, 2], dim0=0, dim1=1),
    control=case("transpose", "uint8", [65535 * 32, 2], dim0=0, dim1=1),
    source="us4useu/arrus/pull/359",
)
class TallGrid(Faulty):
    capabilities = (Supports(ops=["transpose"], dtypes=["uint8", *FLOATS], min_rank=2, max_rank=3),)

    def damage(self, op, x, y, call):
        if swaps_last_two(op, x) and x.shape[-1] > 1 and x.shape[-2] > 65535 * 32:  # one column is a plain copy
            call.leave_unwritten(...)


@fault(
    "count",
    "Unequal pieces are launched 128 at a time, and each launch sums their offsets from zero.",
    witness=case("split", "float32", [130, 2], dim=0, sizes=[2] + [1] * 128),
    control=case("split", "float32", [129, 2], dim=0, sizes=[2] + [1] * 127),
)
class SecondLaunchOffset(Faulty):
    capabilities = (Supports(ops=["split"], min_rank=1),)

    def damage(self, op, x, y, call):
        if len(set(op.sizes)) > 1:
            for piece in range(128, len(op.sizes)):
                start = sum(op.sizes[piece // 128 * 128 : piece])
                call.results[piece] = x.take(np.arange(start, start + op.sizes[piece]), op.dim)


@fault(
    "count",
    "A DMA descriptor has 17 bits for a stride in words, and the check that it fits leaves out the slice's step.",
    witness=case("slice", "float32", [300, 512], starts=[0, 0], stops=[300, 512], steps=[256, 1]),
    control=case("slice", "float32", [300, 512], starts=[0, 0], stops=[300, 512], steps=[255, 1]),
    source="amd/IRON/pull/199",
)
class StrideField(Faulty):
    capabilities = (Supports(ops=["slice"], dtypes=["float32", "int32"], min_rank=1, max_rank=4, negative_steps=False),)

    def damage(self, op, x, y, call):
        starts, _, steps = zip(*op.ranges(x.shape), strict=True)
        strides = [prod(x.shape[dim + 1 :]) for dim in range(x.ndim)]
        fields = [
            stride * step % 2**17 if stride < 2**17 else stride * step
            for stride, step in zip(strides, steps, strict=True)
        ]
        first = x.reshape(-1)[np.ravel_multi_index(starts, x.shape) :]
        in_bytes = [4 * field if count > 1 else 0 for field, count in zip(fields, y.shape, strict=True)]
        y[...] = np.lib.stride_tricks.as_strided(first, y.shape, in_bytes)


@fault(
    "data",
    "A copy skips each page of 4,096 zero bytes, as if the destination were fresh memory.",
    witness=case("clone", "float32", [2, 1024]),  # with a row of zeros, which a case cannot state
    control=case("clone", "float32", [1, 1023]),
    source="kubevirt/containerized-data-importer/pull/779",
)
class ZeroPageSkipped(Backend):
    capabilities = (Supports(ops=["clone", "reshape"]),)

    def run(self, op, inputs, outputs):
        self.copy(inputs[0].storage.view(np.uint8), outputs[0].storage.view(np.uint8))

    @staticmethod
    def copy(source: np.ndarray, target: np.ndarray) -> None:
        end = len(source) // 4096 * 4096
        pages = source[:end].reshape(-1, 4096)
        np.copyto(target[:end].reshape(-1, 4096), pages, where=pages.any(1, keepdims=True))
        target[end:] = source[end:]
