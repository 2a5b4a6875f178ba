"""The faults in kernels that have signatures."""

import numpy as np

from benchmarks.size_faults.catalog import Entry, fault, signature_case, view
from tensor_conformance import Choice, In, Index, InOut, Out, Size, signature
from tensor_conformance.testing import kernel_test


@signature(weights=In("N K"), panels=Out("cdiv(N,12) K 12"))
def pack_panels(weights, N, K):
    count = -(-N // 12)
    padded = np.zeros((count * 12, K), weights.dtype)
    padded[:N] = weights
    return padded.reshape(count, 12, K).transpose(0, 2, 1)


def _panels(N: int, K: int) -> Entry:
    return signature_case("pack_panels", "float32", {"N": N, "K": K}, weights=[N, K], panels=[-(-N // 12), K, 12])


@fault(
    "tail",
    "A last panel of 11 rows has its own loop, unrolled by 8, after which the step for 4 columns does not advance the "
    "pointer of the eleventh row for the step for 2.",
    witness=_panels(23, 14),
    control=_panels(23, 13),
)
@kernel_test(pack_panels, dtypes=["float16", "float32"])
def PanelPointer(weights, panels, N, K):
    for row in range(12):
        rows = weights[row::12]
        panels[: len(rows), :, row] = rows
        panels[len(rows) :, :, row] = 0
    if N % 12 == 11 and K % 8 >= 6:
        start = K // 8 * 8
        panels[-1, start + 4 :, 10] = weights[-1, start : K - 4]


@signature(
    tokens=In("T H D"),
    slots=Index("T", below="S", unique=True),
    cache=InOut("S H D"),
    H=Size(min=1),
    D=Choice(64, 128, 256),
)
def store_tokens(tokens, slots, cache):
    cache[slots] = tokens


def _tokens(H: int) -> Entry:
    sizes, slots = {"T": 2, "S": 3, "H": H, "D": 128}, {"shape": [2], "dtype": "int64", "values": [2, 0]}
    return signature_case("store_tokens", "bfloat16", sizes, tokens=[2, H, 128], slots=slots, cache=[3, H, 128])


@fault(
    "launch",
    "A block has up to 32 threads for each head, and cannot be launched with over 1,024 in all.",
    witness=_tokens(65),
    control=_tokens(64),
    source="LMCache/LMCache/issues/4154",
)
@kernel_test(store_tokens, dtypes=["float16", "bfloat16"], index_dtypes=["int64"])
def ThreadsPerBlock(tokens, slots, cache, T, H, D):
    if T and min(D * tokens.itemsize // 16, 32) * H > 1024:
        raise RuntimeError("CUDA error: invalid argument")
    cache[slots] = tokens


@signature(x=In("R C", strided="R"), y=Out("R C"))
def compact_rows(x):
    return x.copy()


def _rows(R: int) -> Entry:
    return signature_case("compact_rows", "float16", {"R": R, "C": 8}, x=view([R, 8], [2**30, 1]), y=[R, 8])


@fault(
    "overflow",
    "The kernel with 32-bit offsets is chosen by the count of elements, so the far rows of a narrow view read as zero.",
    witness=_rows(3),
    control=_rows(2),
    source="ml-explore/mlx/issues/3836",
)
@kernel_test(compact_rows, dtypes=["float16", "float32"], past_32_bits=True)
def OffsetsByCount(x, y, R, C):
    y[...] = x
    pitch = x.strides[0] // x.itemsize
    if 0 < x.size < 2**31 <= (R - 1) * pitch + C - 1:
        y[np.arange(R)[:, None] * pitch + np.arange(C) >= 2**31] = 0


@signature(left=In("R A"), right=In("R B"), joined=Out("R A+B"))
def join_columns(left, right):
    return np.concatenate([left, right], 1)


def _halves(R: int) -> Entry:
    sizes = {"R": R, "A": 2**15, "B": 2**15}
    return signature_case("join_columns", "int8", sizes, left=[R, 2**15], right=[R, 2**15], joined=[R, 2**16])


@fault(
    "overflow",
    "Only the inputs' sizes are checked against 32 bits, so the rows of the output that start past 2^31 are lost.",
    witness=_halves(2**15 + 1),  # 4 GiB, so neither it nor the control was replayed
    control=_halves(2**15),
    source="pytorch/pytorch/issues/189960",
)
@kernel_test(join_columns, dtypes=["int8", "float16", "float32"], past_32_bits=True)
def JoinedRowOffset(left, right, joined, R, A, B):
    rows = -(-(2**31) // (A + B)) if joined.size and max(left.size, right.size) < 2**31 else R
    joined[:rows, :A], joined[:rows, A:] = left[:rows], right[:rows]
