"""Kernels whose arithmetic wraps at 32 bits. A default run must find each that is in `FAULTY`, and pass the others.

    conformance run -b benchmarks/missed_32_bits.py:sglang_14224

The first two are modelled on public reports. An access outside a tensor is dropped, where a GPU might have faulted.
"""

import numpy as np

from tensor_conformance import In, Index, InOut, Offsets, Out, Size, signature
from tensor_conformance.testing import kernel_test


def cut(number, integer):
    """As that type holds it."""
    return int(np.array(number, np.int64).astype(integer))


def copy(target, to, source, start, count):
    """Between flat arrays."""
    if count > 0 and 0 <= to <= len(target) - count and 0 <= start <= len(source) - count:
        target[to : to + count] = source[start : start + count]


# An index times a stride.


@signature(new=In("T D"), slots=Index("T", below="S", unique=True, dtype="int32"), cache=InOut("S D"))
def set_kv(new, slots, cache):
    cache[slots] = new


def storing(integer, unit=lambda array: 1):
    def kernel(new, slots, cache, D):
        for token, slot in enumerate(slots.tolist()):
            at = cut(slot * D * unit(cache), integer) // unit(cache)
            copy(cache.reshape(-1), at, new.reshape(-1), token * D, D)

    return kernel


sglang_14224 = kernel_test(set_kv, dtypes=["bfloat16"])(storing(np.int32))
unsigned_slot = kernel_test(set_kv, dtypes=["float32"])(storing(np.uint32))
slot_in_bytes = kernel_test(set_kv, dtypes=["float32"])(storing(np.uint32, lambda array: array.itemsize))
right_set_kv = kernel_test(set_kv, dtypes=["bfloat16"])(storing(np.int64))


@signature(table=In("V D"), ids=Index("T", below="V", dtype="int64"), out=Out("T D"))
def embed(table, ids):
    return table[ids]


@kernel_test(embed, dtypes=["float16"])
def narrowed_id(table, ids, out, D):
    for token, row in enumerate(ids.tolist()):
        copy(out.reshape(-1), token * D, table.reshape(-1), cut(row, np.int32) * D, D)


@signature(packed=In("N D"), starts=Offsets("B+1", total="N"), firsts=InOut("B D"))
def first_rows(packed, starts, firsts):
    is_filled = np.diff(starts) > 0
    firsts[is_filled] = packed[starts[:-1][is_filled]]


@kernel_test(first_rows, dtypes=["float16"])
def start_times_row(packed, starts, firsts, D):
    for run in np.flatnonzero(np.diff(starts)).tolist():
        copy(firsts.reshape(-1), run * D, packed.reshape(-1), cut(int(starts[run]) * D, np.int32), D)


# A product of extents.


@signature(x=In("R C"), out=Out("cdiv(R,4)*4 C"))
def pad_rows(x, out, R):
    out[:R], out[R:] = x, 0


def padding(integer):
    def kernel(x, out, R, C):
        out[R:] = 0
        copy(out.reshape(-1), 0, x.reshape(-1), 0, cut(R * C, integer))

    return kernel


transformer_engine_2908 = kernel_test(pad_rows, dtypes=["float16"])(padding(np.int32))
unsigned_count = kernel_test(pad_rows, dtypes=["uint8", "float32"])(padding(np.uint32))
right_pad_rows = kernel_test(pad_rows, dtypes=["float32"])(padding(np.int64))


@signature(x=In("N H W"), out=Out("N H W"), N=Size(max=4))
def reverse_batch(x):
    return x[::-1]


@kernel_test(reverse_batch, dtypes=["int8"])
def plane_count(x, out, N, H, W):
    for image in range(N):
        copy(out.reshape(-1), image * H * W, x.reshape(-1), (N - 1 - image) * H * W, cut(H * W, np.int32))


# A stride, and an offset.


@signature(slots=Index("T", below="S"), cache=In("S D", strided="S"), out=Out("T D"), D=Size(max=64))
def read_rows(slots, cache):
    return cache[slots]


@kernel_test(read_rows, dtypes=["float32"])
def narrowed_stride(slots, cache, out):
    pitch = cut(cache.strides[0] // cache.itemsize, np.int32) * cache.itemsize
    out[...] = np.lib.stride_tricks.as_strided(cache, strides=(pitch, cache.itemsize))[slots]


@signature(x=In("N"), out=Out("K"), start=Size(), require="start + K <= N")
def window(x, start, K):
    return x[start : start + K]


@kernel_test(window, dtypes=["float32"])
def narrowed_start(x, out, start, K):
    copy(out, 0, x, cut(start, np.int32), K)


FAULTY = [
    *("sglang_14224", "unsigned_slot", "slot_in_bytes", "narrowed_id", "start_times_row"),
    *("transformer_engine_2908", "unsigned_count", "plane_count", "narrowed_stride", "narrowed_start"),
]
