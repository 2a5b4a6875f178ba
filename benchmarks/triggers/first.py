"""The faults that the learner was developed on. The first seven are the diagnoses that once misled."""

from math import prod

import numpy as np

from benchmarks.triggers.modelled import Fault, right
from tensor_conformance import Supports, layouts

VIEWS = [layouts.Buffer(), layouts.Strided]


def row(*ops, **keywords):
    return Supports(ops=ops, **keywords)


def strides(tensor):
    dense = [prod(tensor.shape[dim + 1 :]) for dim in range(len(tensor.shape))]
    return getattr(tensor.layout, "strides", dense)


def is_contiguous(tensor):
    pairs = enumerate(zip(tensor.shape, strides(tensor), strict=True))
    return all(n == 1 or stride == prod(tensor.shape[dim + 1 :]) for dim, (n, stride) in pairs)


def normal(op, inputs):
    return op.normalized([tensor.shape for tensor in inputs])


def width(tensor):
    return tensor.shape[-1] if tensor.shape else 1


def altered(change):
    """A kernel that is right but for a change of its first output's values."""

    def kernel(op, inputs, outputs):
        before = outputs[0].numpy()
        right(op, inputs, outputs)
        outputs[0].assign(np.reshape(change(outputs[0].numpy(), before), before.shape))

    return kernel


rolled = altered(lambda result, _: np.roll(result, 1))
reversed_rows = altered(lambda result, _: result[..., ::-1] if result.ndim else result)
last_unwritten = altered(lambda result, before: np.append(result.ravel()[:-1], before.ravel()[-1:]))
through_float = altered(lambda result, _: result.astype("f4").astype(result.dtype))
plus_zero = altered(lambda result, _: np.where(result == 0, np.zeros_like(result), result))


def idle(op, inputs, outputs):
    pass


def overruns(op, inputs, outputs):
    right(op, inputs, outputs)
    out = outputs[0]
    out.allocation[out.offset + out.storage.size :][:1] = inputs[0].allocation[:1]


def raises(op, inputs, outputs):
    raise IndexError("out of range")


def writes_densely(op, inputs, outputs):
    before = [out.storage.copy() for out in outputs]
    right(op, inputs, outputs)
    for out, old in zip(outputs, before, strict=True):
        values, start = out.numpy().ravel(), getattr(out.layout, "offset", 0)
        out.storage[:] = old
        out.storage[start : start + values.size] = values[: out.storage.size - start]


def outer_dim_padded(op, inputs, outputs):
    return len(op.before) == 3 and any(op.before[:2] + op.after[:2])


def start_before_first(op, inputs, outputs):
    return any(start is not None and start < -n for start, n in zip(op.starts, inputs[0].shape, strict=True))


def tiny_rows_transposed(op, inputs, outputs):
    long = [dim for dim in normal(op, inputs).dims if inputs[0].shape[dim] > 1]
    return long[-1:] != sorted(long)[-1:] and inputs[0].dtype.itemsize == 2


FAULTS = [
    Fault(
        "reshape-of-a-stepped-view",
        row("reshape", layouts=VIEWS),
        lambda op, x, y: len(x[0].shape) == len(y[0].shape) and width(x[0]) > 1 and strides(x[0])[-1] != 1,
        rolled,
    ),
    Fault("outer-pad-at-rank-3", row("pad"), outer_dim_padded, rolled),
    Fault("split-into-one", row("split"), lambda op, x, y: len(y) == 1, idle),
    Fault(
        "split-into-views",
        row("split", layouts=VIEWS),
        lambda op, x, y: not all(map(is_contiguous, y)),
        writes_densely,
    ),
    Fault("start-before-first", row("slice"), start_before_first, raises),
    Fault("narrow-elements", row("flip"), lambda op, x, y: x[0].dtype.itemsize < 4, reversed_rows),
    Fault("negative-zero-lost", row("permute"), lambda op, x, y: x[0].dtype == "float16", plus_zero),
    Fault(
        "int32-through-float",
        row("permute"),
        lambda op, x, y: x[0].dtype == "int32" and len(x[0].shape) >= 5,
        through_float,
    ),
    Fault("past-9216-elements", row("clone"), lambda op, x, y: prod(x[0].shape) > 9216, last_unwritten),
    Fault("row-tail", row("transpose"), lambda op, x, y: width(y[0]) * y[0].dtype.itemsize % 16 > 0, overruns),
    Fault("merged-transpose-of-halves", row("permute"), tiny_rows_transposed, rolled),
    Fault(
        "vector-rows-from-odd-offsets",
        row("copy_offset"),
        lambda op, x, y: bool(op.extent) and op.extent[-1] % 4 == 0 and op.src_offset[-1] % 4 > 0,
        rolled,
    ),
    Fault(
        "wide-inner-concat",
        row("concat"),
        lambda op, x, y: len(x) >= 3 and prod(x[0].shape[normal(op, x).dim + 1 :]) >= 8,
        last_unwritten,
    ),
    Fault("high-rank-or-int16", row("flip"), lambda op, x, y: len(x[0].shape) >= 6 or x[0].dtype == "int16", overruns),
    Fault(
        "broadcast-in-shared-copy",
        row("clone", "flip", "transpose", layouts=VIEWS),
        lambda op, x, y: any(n > 1 and not step for n, step in zip(x[0].shape, strides(x[0]), strict=True)),
        idle,
    ),
    Fault(
        "partial-texel-of-height",
        row("clone", layouts=[layouts.Buffer(), layouts.Texture]),
        lambda op, x, y: y[0].layout == layouts.Texture("height") and y[0].shape[-2:][:-1] > (4,),
        rolled,
    ),
    Fault(
        "negative-index-of-int32",
        row("take"),
        lambda op, x, y: x[1].dtype == "int32" and bool((x[1].numpy() < 0).any()),
        idle,
    ),
    Fault("long-index-lists", row("index_select"), lambda op, x, y: len(op.indices) > 32, last_unwritten),
    Fault(
        "unaligned-view",
        row("slice", layouts=VIEWS),
        lambda op, x, y: getattr(x[0].layout, "offset", 0) * x[0].dtype.itemsize % 16 > 0,
        rolled,
    ),
    Fault(
        "repeat-of-short-rows",
        row("repeat"),
        lambda op, x, y: op.repeats[-1:] > (1,) and width(x[0]) < 4,
        last_unwritten,
    ),
]

# Faults to plant together in one backend.
PAIRS = [
    ("negative-zero-lost", "int32-through-float"),
    ("merged-transpose-of-halves", "int32-through-float"),
    ("narrow-elements", "high-rank-or-int16"),
    ("split-into-views", "split-into-one"),
]
