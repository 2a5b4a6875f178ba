"""Sorts tokens by the experts that they are routed to. How many rows come out depends on the routing."""

import numpy as np

from tensor_conformance import In, Mask, Out, signature
from tensor_conformance.testing import kernel_test


@signature(
    x=In("T H", strided=True),
    routing=Mask("T E"),
    probs=In("T E", dtype="float32", optional=True),
    y=Out("R H"),
    y_probs=Out("R", dtype="float32", optional=True),
    row_map=Out("T 2*E+1", dtype="int32", partial=True),
    require="has_probs == has_y_probs",
)
def moe_permute(x, routing, probs, row_map, E):
    experts, tokens = np.nonzero(routing.T)
    nth = routing.cumsum(1)[tokens, experts] - 1  # of a token's experts
    row_map[tokens, nth], row_map[tokens, E + nth] = np.arange(len(tokens)), experts
    row_map[:, -1] = routing.sum(1)
    return x[tokens], None if probs is None else probs[tokens, experts]


def permute(x, routing, probs, row_map, block):
    """The kernel. It copies `block` columns at a time."""
    experts, rows = routing.shape[1], 0
    y = np.empty((np.count_nonzero(routing), x.shape[1]), x.dtype)
    y_probs = None if probs is None else np.empty(len(y), np.float32)
    row_map[:, 2 * experts] = 0
    for expert in np.flatnonzero(routing.any(0)):
        (tokens,) = routing[:, expert].nonzero()
        own, count = slice(rows, rows := rows + len(tokens)), row_map[tokens, 2 * experts]
        row_map[tokens, count], row_map[tokens, experts + count] = range(own.start, own.stop), expert
        row_map[tokens, 2 * experts] += 1
        for start in range(0, x.shape[1], block):
            y[own, start : start + block] = x[tokens, start : start + block]
        if probs is not None:
            y_probs[own] = probs[tokens, expert]
    return y, y_probs


@kernel_test(moe_permute, dtypes=["float32", "bfloat16"], knobs={"block": [64, 1024]})
def test_moe_permute(x, routing, probs, row_map, block):
    return permute(x, routing, probs, row_map, block)
