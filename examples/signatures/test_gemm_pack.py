"""Packs quantised weights and their biases into the blocks of `nr` rows that a GEMM microkernel streams through."""

import numpy as np

from tensor_conformance import Choice, In, Out, Size, signature
from tensor_conformance.testing import kernel_test


@signature(
    weights=In("N K", dtype="int8", overread=16),
    bias=In("N", dtype="int32", optional=True),
    packed=Out("cdiv(N,nr) nr*(4+cdiv(K,kr)*kr)", dtype="int8", partial=True),
    nr=Choice(4, 16),
    kr=Choice(1, 4),
    zero_point=Size(max=127),
)
def gemm_pack(weights, bias, packed, N, K, nr, kr, zero_point):
    biases = (0 if bias is None else bias) - zero_point * weights.sum(1, dtype=np.int32)
    groups = -(-K // kr)
    block, row = np.divmod(np.arange(N), nr)  # the rows that pad the last block are left as they are
    packed[:, : 4 * nr].view(np.int32)[block, row] = biases
    by_group = packed[:, 4 * nr :].reshape(len(packed), groups, nr, kr)
    by_group[block, :, row] = np.pad(weights, [(0, 0), (0, -K % kr)]).reshape(N, groups, kr)


def pack(weights, bias, packed, nr, kr, zero_point):
    """The kernel."""
    (n, k), out = weights.shape, packed.reshape(-1)
    row, column = np.ix_(range(n), range((k + kr - 1) // kr * kr))
    start = row // nr * packed.shape[1]
    loaded = np.zeros((n, column.size), np.int8)
    loaded[:, :k] = weights
    out[start + 4 * nr + column // kr * nr * kr + row % nr * kr + column % kr] = loaded
    sums = loaded.astype(np.int32) @ np.full((column.size, 1), -zero_point, np.int32)
    out[start + 4 * (row % nr) + np.arange(4)] = (sums if bias is None else sums + bias[:, None]).view(np.int8)


@kernel_test(gemm_pack)
def test_gemm_pack(weights, bias, packed, nr, kr, zero_point):
    pack(weights, bias, packed, nr, kr, zero_point)
