"""Rearranges 4-bit weights, eight to a word, into tiles of 16 by 64 in the order that tensor cores read them."""

import numpy as np

from tensor_conformance import In, Index, Out, Size, signature
from tensor_conformance.testing import kernel_test


@signature(
    weights=In("K//8 N", dtype="int32", align=16),
    perm=Index("K", below="K", unique=True, dtype="int32", optional=True),
    out=Out("K//16 2*N", dtype="int32", align=16),
    K=Size(multiple_of=16),
    N=Size(multiple_of=64),
)
def int4_repack(weights, perm, K, N):
    shifts = 4 * np.arange(8, dtype=np.uint32)
    nibbles = (weights.view(np.uint32)[:, None] >> shifts[:, None] & 15).reshape(K, N)
    nibbles = nibbles if perm is None else nibbles[perm]
    # A row of a tile is 8a + 2p + q, and a column 16w + 8h + c. They go to word (c, p, w) and nibble (q, h, a).
    tiles = np.einsum("kapqnwhc->kncpwqha", nibbles.reshape(K // 16, 2, 4, 2, N // 64, 4, 2, 8))
    return (tiles.reshape(K // 16, 2 * N, 8) << shifts).sum(-1, dtype=np.uint32).view(np.int32)


def repack(weights, perm, out):
    """The kernel, with a thread for each word of the output."""
    tile_row, word = np.indices(out.shape, sparse=True)
    words = np.zeros(out.shape, np.uint32)
    for nibble in range(8):
        row = 16 * tile_row + 8 * (nibble & 1) + 2 * (word >> 2 & 3) + (nibble >> 2)
        column = 64 * (word >> 7) + 16 * (word & 3) + 8 * (nibble >> 1 & 1) + (word >> 4 & 7)
        row = row if perm is None else perm[row]
        words |= (weights[row >> 3, column] >> 4 * (row & 7) & 15).astype(np.uint32) << 4 * nibble
    out[...] = words.view(np.int32)


@kernel_test(int4_repack)
def test_int4_repack(weights, perm, out):
    repack(weights, perm, out)
