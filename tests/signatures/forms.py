"""A signature of each form, with a right kernel and with kernels whose faults only that form can show."""

import enum
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from tensor_conformance import Choice, In, Index, InOut, Mask, Offsets, Out, Size, layouts, signature
from tensor_conformance.testing import kernel_test

KERNELS = {}  # by the name of the op


class Kernel(NamedTuple):
    op: type
    function: Callable
    faults: dict
    keywords: dict

    def backend(self, fault=None):
        """Made only now, or pytest would expect to collect it."""
        bound = functools.update_wrapper(functools.partial(self.function, fault), self.function)
        del bound.__wrapped__
        return kernel_test(self.op, **self.keywords)(bound)()


def kernel(op, faults, **keywords):
    """The function gets `fault` too: None, or one of `faults`, which gives the kind of failure for each."""
    return lambda function: KERNELS.update({op.name: Kernel(op, function, faults, keywords)})


def beyond(array, before=0, after=0):
    """A flat view of a contiguous array, with some of the memory on each side."""
    one = array.reshape(-1)[:1]
    start = np.lib.stride_tricks.as_strided(one, [before + 1], [-array.itemsize])[before:]
    return np.lib.stride_tricks.as_strided(start, [before + array.size + after], [array.itemsize])


@signature(out=Out("N N", dtype="int32"))
def eye(N):
    return np.eye(N, dtype=np.int32)


@kernel(eye, {"only_the_diagonal": "unwritten"})
def _(fault, out, N):
    if not fault:
        out[...] = 0
    out[range(N), range(N)] = 1


@signature(x=In(""), old=Out(""), cell=InOut(""))
def exchange(x, cell):
    old, cell[()] = cell.copy(), x
    return old


@kernel(exchange, {"returns_the_new": "wrong_value"}, dtypes=["bfloat16", "int64", "bool"])
def _(fault, x, cell):
    old = cell[()]
    cell[()] = x
    return x[()] if fault else old


@signature(x=In("*batch 2*N", strided=True), even=Out("*batch N"), odd=Out("*batch N"))
def unzip(x):
    return x[..., ::2], x[..., 1::2]


@kernel(
    unzip,
    {"swapped": "wrong_value", "mixes_batch_dims": "wrong_value", "flattens": "wrong_shape"},
    dtypes=["float16", "complex64"],
)
def _(fault, x, batch, N):
    if fault == "mixes_batch_dims" and len(batch) > 2:
        x = x.swapaxes(0, 1).reshape(x.shape)
    pairs = x.reshape(*([np.prod(batch, dtype=int)] if fault == "flattens" else batch), N, 2)
    return (pairs[..., 1], pairs[..., 0]) if fault == "swapped" else (pairs[..., 0], pairs[..., 1])


@signature(x=In("N"), keep=Mask("N"), out=Out("N", partial=True), count=Out("", dtype="int32"))
def compact(x, keep, out):
    out[: keep.sum()] = x[keep]
    return np.int32(keep.sum())


@kernel(compact, {"full_mask": "wrong_value", "empty_mask": "unwritten"}, dtypes=["float32", "uint8"])
def _(fault, x, keep, out, count, N):
    out[...] = x[np.argsort(~keep, kind="stable")]
    if N > 2 and keep.all() and fault == "full_mask":
        out[...] = x[::-1]
    if keep.any() or N < 3 or fault != "empty_mask":
        count[()] = np.count_nonzero(keep)


@signature(x=In("N"), keep=Mask("N"), out=Out("K"))
def select(x, keep):
    return x[keep]


@kernel(select, {"never_empty": "wrong_shape"}, dtypes=["float32"])
def _(fault, x, keep):
    return x[:1] if fault and not keep.any() else np.compress(keep, x)


@signature(x=In("R C"), fill=In("", optional=True), keep=Mask("R"), out=Out("R C"), copy=Out("R C", optional=True))
def mask_rows(x, fill, keep):
    return np.where(keep[:, None], x, np.zeros((), x.dtype) if fill is None else fill), x


@kernel(
    mask_rows,
    {"ignores_fill": "wrong_value", "no_default": "unwritten", "no_copy": "unwritten", "multiplies": "wrong_value"},
    dtypes=["float32"],
)
def _(fault, x, fill, keep, out, copy):
    if fill is not None or fault != "no_default":
        out[...] = 0 if fill is None or fault == "ignores_fill" else fill
    out[keep] = x[keep]
    if fault == "multiplies" and fill is None:
        with np.errstate(all="ignore"):
            out[~keep] = np.abs(x[~keep] * 0)
    if copy is not None and not (fault == "no_copy" and fill is None):
        copy[...] = x


@signature(x=In("R C", values="small"), sums=Out("R"), total=Out(""))
def row_sums(x):
    wide = x.astype(np.complex128 if x.dtype.kind == "c" else np.float64)
    return wide.sum(1).astype(x.dtype), wide.sum().astype(x.dtype)


@kernel(
    row_sums, {"drops_the_tail": "wrong_value", "real_only": "wrong_value"}, dtypes=["float16", "bfloat16", "complex64"]
)
def _(fault, x, sums, total, C):
    x = x[:, : C // 64 * 64] if fault == "drops_the_tail" and C > 64 else x.real if fault == "real_only" else x
    # One by one, in the dtype itself.
    sums[...] = np.add.accumulate(x[:, ::-1], 1)[:, -1] if C else 0
    total[()] = np.add.accumulate(x.T.ravel())[-1] if x.size else 0


@signature(
    x=In("N"), scale=In("", dtype="float32", values="powers_of_two"), out=Out("N", dtype=["float16", "float8_e5m2"])
)
def scaled_cast(x, scale, out):
    out[...] = (x.astype(np.float32) * scale).astype(out.dtype)


@kernel(
    scaled_cast, {"divides": "wrong_value", "truncates": "wrong_value", "loses_nans": "wrong_value"}, dtypes=["float32"]
)
def _(fault, x, scale, out):
    with np.errstate(all="ignore"):
        wide = x / scale if fault == "divides" else x * scale
        if fault == "truncates":
            wide = np.where(np.isnan(wide), wide, (wide.view(np.uint32) & 0xFFFFE000).view(np.float32))
        out[...] = np.where(np.isnan(wide), 0 if fault == "loses_nans" else np.nan, wide).astype(out.dtype)


@signature(a=In("N"), b=In("N"), sums=Out("N"), moved=Out("N"))
def add_and_copy(a, b):
    return a + b, a


@kernel(add_and_copy, {"changes_a_moved_nan": "wrong_value"}, dtypes=["float32", "bfloat16"])
def _(fault, a, b):
    with np.errstate(all="ignore"):
        nan, sums = np.array(np.nan, a.dtype), b + a
        return np.where(np.isnan(sums), nan, sums), np.where(np.isnan(a), nan, a) if fault else a


@signature(x=In("R C"), shifts=In("R", dtype="int32", values=lambda C: st.integers(-C, C)), out=Out("R C"))
def roll_rows(x, shifts, R, C):
    return x[np.arange(R)[:, None], (np.arange(C) - shifts[:, None]) % max(C, 1)]


@kernel(roll_rows, {"one_shift": "wrong_value", "one_way": "wrong_value"}, dtypes=["float32"])
def _(fault, x, shifts, out):
    for row, shift in enumerate(shifts):
        out[row] = np.roll(x[row], shifts[0] if fault == "one_shift" else abs(shift) if fault else shift)


@signature(
    src=In(
        "n",
        dtype=["int32", "int64"],
        strided=True,
        values=lambda n, N: st.lists(st.integers(0, N - n - 1), min_size=n, max_size=n),
    ),
    dst=In(
        "n",
        dtype="int64",
        values=lambda src, n, N: st.permutations(sorted(set(range(N)) - set(src.tolist()))).map(lambda free: free[:n]),
    ),
    pool=InOut("N bytes", dtype="uint8"),
    require="n < N",
    N=Size(max=9),
)
def copy_pages(src, dst, pool):
    pool[dst] = pool[src]


@kernel(copy_pages, {"once_a_source": "unwritten"})
def _(fault, src, dst, pool):
    pairs = zip(src, dst, strict=True)
    for source, target in dict(pairs).items() if fault else pairs:
        pool[target] = pool[source]


@signature(table=In("V D"), ids=Index("*batch", below="V", negative=True, dtype=["int8", "int16"]), out=Out("*batch D"))
def embed(table, ids):
    return table[ids.astype(int)]


@kernel(embed, {"unsigned": "wrong_value", "wraps_in_8_bits": "wrong_value"}, dtypes=["float32"])
def _(fault, table, ids, V):
    rows = ids.astype(int)
    rows = np.abs(rows) % max(V, 1) if fault == "unsigned" else np.where(rows < 0, rows + V, rows)
    return table[rows % 128 if fault == "wraps_in_8_bits" else rows]


@signature(
    x=In("T D"), rows=Index("T", below="R", unique=True, skip="R", dtype="uint8"), out=InOut("R D"), R=Size(max=255)
)
def put_rows(x, rows, out, R):
    out[rows[rows < R]] = x[rows < R]


@kernel(put_rows, {"stops_at_a_skip": "unwritten", "clears_the_rest": "wrong_value"}, dtypes=["float16"])
def _(fault, x, rows, out, R):
    if fault == "clears_the_rest":
        out[...] = 0
    for token, row in enumerate(rows):
        if row != R:
            out[row] = x[token]
        elif fault == "stops_at_a_skip":
            break


@signature(ids=Index("N", below=2**31, unique=True), low=Out("N", dtype="int32"))
def low_bits(ids):
    return (ids % 1000).astype(np.int32)


@kernel(low_bits, {"through_a_float": "wrong_value"})
def _(fault, ids, low):
    low[...] = (ids.astype(np.float32) if fault else ids) % 1000


@signature(starts=Offsets("B+1", total="N"), owner=Out("N", dtype="int32"))
def owners(starts, B):
    return np.repeat(np.arange(B, dtype=np.int32), np.diff(starts))


@kernel(owners, {"no_empty_runs": "wrong_value"})
def _(fault, starts, owner, N):
    owner[...] = np.searchsorted(np.unique(starts) if fault else starts, range(N), "right") - 1


class Side(enum.Enum):
    LEFT, RIGHT = range(2)


class Config:
    def __init__(self, width):
        self.width = width


@signature(
    x=In("N", dtype="kind"),
    out=Out("N+2", dtype="kind"),
    kind=Choice(np.float32, np.dtype("float16")),
    fill=Choice(None, 0.5, -0.0, 0.0, float("-inf"), float("nan")),
    side=Choice(*Side),
    config=Choice(Config(0), Config(1)),
)
def pad_two(x, kind, fill, side, config):
    pad = np.full(2, 7 if fill is None else fill, kind)
    pad[: config.width] = 1
    return np.concatenate([pad, x] if side is Side.LEFT else [x, pad])


@kernel(pad_two, {"loses_the_sign_of_zero": "wrong_value", "one_config": "wrong_value"})
def _(fault, x, out, fill, side, config):
    pad, rest = (out[:2], out[2:]) if side is Side.LEFT else (out[-2:], out[:-2])
    pad[...], rest[...] = 7 if fill is None else fill + 0 if fault == "loses_the_sign_of_zero" else fill, x
    pad[: 0 if fault == "one_config" else config.width] = 1


@signature(x=In("H W", strided="H"), out=Out("W H", strided="W"), H=Size(tile=8), W=Size(tile=8))
def transpose(x):
    return x.T


@kernel(
    transpose,
    {"fills_the_gaps": "out_of_bounds", "dense_input": "wrong_value"},
    dtypes=["uint16"],
)
def _(fault, x, out, H, W):
    assert (W < 2 or not x.size or x.strides[1] == 2) and (H < 2 or not x.size or out.strides[1] == 2)
    if fault == "dense_input" and x.size:
        x = np.lib.stride_tricks.as_strided(x, strides=(min(2 * W, x.strides[0]), 2))
    if fault == "fills_the_gaps" and W > 1 and H and out.strides[0] > 2 * H:
        beyond(out[0], after=1)[-1] = 0
    out[...] = x.T


@signature(a=In("N", overread=16, align=64), b=In("N"), out=Out("2 N", align=32), N=Size(min=1))
def stack(a, b):
    return np.stack([a, b])


@kernel(
    stack,
    {"reads_past_b": "out_of_bounds", "reads_far_past_a": "out_of_bounds", "writes_b": "input_modified"},
    dtypes=["float32"],
)
def _(fault, a, b, out, N):
    assert a.ctypes.data % 64 == out.ctypes.data % 32 == 0
    out[0] = beyond(a, after=24 if fault == "reads_far_past_a" else 4).copy()[:N]
    out[1] = beyond(b, after=int(fault == "reads_past_b")).copy()[:N]
    if fault == "writes_b":
        b[0] = 0


@signature(x=In("N", dtype="int4"), out=Out("N", dtype="int8"))
def widen(x):
    return x.astype(np.int8)


@kernel(widen, {"high_nibble_first": "bad_padding", "unsigned": "wrong_value"})
def _(fault, x, N):
    nibbles = np.stack([x & 15, x >> 4][:: -1 if fault == "high_nibble_first" else 1], -1).ravel()[:N].astype(np.int8)
    return nibbles if fault == "unsigned" else (nibbles ^ 8) - 8


@signature(x=In("R C"), out=Out("R C", layouts=[layouts.Tiled()]), R=Size(min=1), C=Size(min=1))
def tilize(x):
    return x


@kernel(tilize, {"row_major": "wrong_value"}, dtypes=["float32"])
def _(fault, x, out, R, C):
    padded = np.pad(x, [(0, -R % 32), (0, -C % 32)])
    faces = padded.reshape(len(padded) // 32, 2, 16, -1, 2, 16).transpose(0, 3, 1, 4, 2, 5)
    out[...] = (padded if fault else faces).ravel()


@signature(x=In("K N"), out=Out("N N"), K=Size(multiple_of=64), N=Size(static=True), require=["K >= N", "K % 3 == 0"])
def top_square(x, N):
    return x[:N]


@kernel(top_square, {"bottom": "wrong_value"}, dtypes=["float32"], knobs={"from_the_end": [False, True]})
def _(fault, x, K, N, from_the_end):
    assert K >= N and K % 192 == 0
    return x[K - N :] if fault and from_the_end else x[:N]
