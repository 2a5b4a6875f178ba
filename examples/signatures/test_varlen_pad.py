"""Spreads sequences of different lengths, packed end to end, over the rows of a batch."""

import numpy as np

from tensor_conformance import In, InOut, Offsets, Out, signature
from tensor_conformance.testing import kernel_test


@signature(
    packed=In("N H D"),
    starts=Offsets("B+1", total="N", longest="M"),
    lengths=In("B", dtype="int32", values=lambda starts: np.diff(starts)),
    padded=InOut("B M H D"),
    valid=Out("B M", dtype="bool", optional=True),
)
def varlen_pad(packed, lengths, padded, M):
    valid = np.arange(M) < lengths[:, None]
    padded[valid] = packed
    return valid


def pad(packed, starts, lengths, padded, valid):
    """The kernel."""
    row = padded.shape[2] * padded.shape[3]
    source, target = packed.reshape(-1), padded.reshape(-1)
    for batch in np.flatnonzero(lengths).tolist():
        first, count = batch * padded.shape[1] * row, int(lengths[batch]) * row
        target[first : first + count] = source[int(starts[batch]) * row :][:count]
    if valid is not None:
        valid[...] = np.subtract.outer(lengths, range(valid.shape[1])) > 0


@kernel_test(varlen_pad, dtypes=["float16", "float32"])
def test_varlen_pad(packed, starts, lengths, padded, valid):
    pad(packed, starts, lengths, padded, valid)
