"""Faults in ops with a signature. The first two are about views."""

import numpy as np

from benchmarks.triggers.first import is_contiguous, row
from benchmarks.triggers.modelled import declared, right
from benchmarks.triggers.reported import holding, misread, reported, source_read_densely
from tensor_conformance import Choice, In, Index, InOut, Mask, Offsets, Out, Size

HALVES = ["float16", "bfloat16"]


@declared(
    blocks=Index("N", below="B", unique=True), slab=InOut("B P D", strided="B"), P=Choice(1, 4, 16), D=Choice(8, 24, 64)
)
def zero_blocks(blocks, slab):
    slab[blocks] = 0


def blocks_share_a_slab(op, inputs, outputs):
    """vLLM 43990, in a comment: a block is zeroed for the length of its stride, which covers other layers' blocks."""
    return op.N > 0 and outputs[0].strides[0] > op.P * op.D


def zeroes_a_whole_stride(op, inputs, outputs):
    slab = outputs[0]
    for block in inputs[0].numpy().tolist():
        start = slab.offset + slab.storage_offset + block * slab.strides[0]
        slab.allocation[start : start + slab.strides[0]] = 0


@declared(
    query=In("B Q H*G D", strided="B Q"),
    grouped=Out("B H Q*G D"),
    Q=Size(min=1, max=4),
    H=Choice(1, 2, 4),
    G=Choice(1, 4, 8),
    D=Choice(16, 64),
)
def group_queries(query, grouped):
    (batch, length, all_heads, size), heads = query.shape, grouped.shape[1]
    grouped[...] = query.reshape(batch, length, heads, all_heads // heads, size).swapaxes(1, 2).reshape(grouped.shape)


def query_is_a_view(op, inputs, outputs):
    """AITER 1631: the transpose of the query computes its strides from the sizes."""
    return not is_contiguous(inputs[0])


@declared(tokens=In("T D"), routes=Mask("T E"), routed=Out("C D", partial=True), E=Choice(1, 2, 8), D=Choice(8, 32, 96))
def route_to_experts(tokens, routes, routed):
    """Tokens are sorted by expert, and those past the capacity `C` are dropped."""
    kept = np.nonzero(routes.T)[1][: len(routed)]
    routed[: len(kept)] = tokens[kept]


def more_routes_than_capacity(op, inputs, outputs):
    """Transformer Engine 3346: the permute for a mask never compares a row with the capacity."""
    return np.count_nonzero(inputs[1].numpy()) > op.C


def writes_the_dropped_rows(op, inputs, outputs):
    right(op, inputs, outputs)
    (tokens, routes), out = (tensor.numpy() for tensor in inputs), outputs[0]
    dropped = tokens[np.nonzero(routes.T)[1][op.C :]].ravel()
    past = out.allocation[out.offset + out.storage.size :][: dropped.size]
    past[:] = dropped[: past.size]


@declared(padded=In("B M"), starts=Offsets("B+1", total="N", longest="M"), packed=Out("N"), block=Choice(2, 4, 16, 64))
def pack_drafts(padded, starts, packed):
    packed[...] = padded[np.arange(padded.shape[1]) < np.diff(starts)[:, None]]


def a_run_is_over_one_block(op, inputs, outputs):
    """vLLM 15908: each block of a request is stored with the values of the first."""
    return np.diff(inputs[1].numpy()).max(initial=0) > op.block


def repeats_the_first_block(op, inputs, outputs):
    right(op, [holding(inputs[0].numpy()[:, np.arange(op.M) % op.block]), inputs[1]], outputs)


@declared(
    scales=In("E R C"),
    padded=Out("E cdiv(R,128)*128 C"),
    E=Size(min=1, max=8),
    R=Size(min=32, max=512, multiple_of=32),
    C=Size(min=4, max=32, multiple_of=4),
)
def pad_expert_scales(scales, padded):
    padded[...] = 0
    padded[:, : scales.shape[1]] = scales


def later_experts_follow_ragged_rows(op, inputs, outputs):
    """Transformer Engine 2924: each expert's scales are taken to be padded to 128 rows already."""
    return op.E > 1 and op.R % 128 != 0


def steps_by_the_padded_size(op, inputs, outputs):
    right(op, [misread(inputs[0], outputs[0].strides)], outputs)


FAULTS = [
    reported(
        "block-zeroed-for-its-stride",
        row(zero_blocks, dtypes=[*HALVES, "uint8"]),
        blocks_share_a_slab,
        zeroes_a_whole_stride,
    ),
    reported("query-strides-from-sizes", row(group_queries, dtypes=HALVES), query_is_a_view, source_read_densely),
    reported(
        "capacity-never-enforced",
        row(route_to_experts, dtypes=[*HALVES, "float32"]),
        more_routes_than_capacity,
        writes_the_dropped_rows,
    ),
    reported(
        "first-block-stored-again",
        row(pack_drafts, dtypes=["int32", "int64"]),
        a_run_is_over_one_block,
        repeats_the_first_block,
    ),
    reported(
        "expert-scales-taken-for-padded",
        row(pad_expert_scales, dtypes=["uint8", "float32"]),
        later_experts_follow_ragged_rows,
        steps_by_the_padded_size,
    ),
]
