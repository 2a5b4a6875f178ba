"""Faults about views of built-in ops."""

from math import prod

import numpy as np

from benchmarks.triggers.first import VIEWS, is_contiguous, normal, row, width
from benchmarks.triggers.modelled import right
from benchmarks.triggers.reported import (
    aborting,
    dense_strides,
    misread,
    raising,
    read,
    reported,
    result_of,
    slots,
    write,
    zeros_written,
)


def long_strides(tensor):
    """The strides that are ever applied."""
    return [stride for n, stride in zip(tensor.shape, tensor.strides, strict=True) if n > 1]


def a_stride_is_negative(op, inputs, outputs):
    """jax-mps 234: a transfer refuses any negative stride, and blames the device's memory."""
    return any(stride < 0 for stride in inputs[0].strides)


def stepped_column_above_a_unit_dim(op, inputs, outputs):
    """csarofeen/pytorch 1843: pairs are loaded from shape (N, 1) with strides (4, 4). The general rule is inferred."""
    source = inputs[0]
    return width(source) == 1 and prod(source.shape) % 2 == 0 and long_strides(source)[-1:] not in ([], [1])


def one_line_across_rows(op, inputs, outputs):
    """DaCe 644: a copy along one dim is a plain memcpy, even where that dim's stride is not 1."""
    steps = zip(outputs[0].shape, op.steps, inputs[0].strides, strict=True)
    walked = [step * stride for n, step, stride in steps if n > 1]
    return len(walked) == 1 and walked != [1]


def copies_the_line_as_one_run(op, inputs, outputs):
    source, out = inputs[0], outputs[0]
    first = sum(start * stride for (start, _, _), stride in zip(op.ranges(source.shape), source.strides, strict=True))
    run = source.offset + source.storage_offset + first + np.arange(prod(out.shape))
    out.assign(read(source, run).reshape(out.shape))


def cast_from_an_offset(op, inputs, outputs):
    """PyTorch 95093: the path that copies and casts does not apply the storage offset."""
    return inputs[0].dtype != outputs[0].dtype and inputs[0].storage_offset > 0


def casts_from_the_start_of_storage(op, inputs, outputs):
    right(op, [misread(inputs[0], offset=0)], outputs)


def column_major_with_unequal_starts(op, inputs, outputs):
    """PyPTO 430: the starts of a slice of a column-major matrix are taken in the order of its storage."""
    (top, _, _), (left, _, _) = op.ranges(inputs[0].shape)
    return inputs[0].strides[0] == 1 < inputs[0].strides[1] and top != left


def swaps_the_starts(op, inputs, outputs):
    source = inputs[0]
    (top, _, _), (left, _, _) = op.ranges(source.shape)
    shift = (top - left) * (source.strides[1] - source.strides[0])
    right(op, [misread(source, offset=source.storage_offset + shift)], outputs)


def strides_of_the_two_differ(op, inputs, outputs):
    """torch/image 40: a flip addresses its destination with the strides of its source."""
    return long_strides(inputs[0]) != long_strides(outputs[0])


def writes_with_the_source_strides(op, inputs, outputs):
    write(outputs[0], slots(outputs[0], inputs[0].strides), result_of(op, inputs, outputs))


def reverses_a_reversed_dim(op, inputs, outputs):
    """MLX 2755: an array that is reversed again comes out as zeros, or as whatever was in memory."""
    source = inputs[0]
    return any(source.shape[dim] > 1 and source.strides[dim] < 0 for dim in normal(op, inputs).dims)


def contiguous_but_for_a_unit_dim(op, inputs, outputs):
    """Burn 5738: a stray stride on a dim of 1 sends a contiguous reshape down a copy path, which gives wrong data."""
    source = inputs[0]
    return is_contiguous(source) and tuple(source.strides) != dense_strides(source.shape)


FAULTS = [
    reported(
        "reversed-view-blamed-on-memory",
        row("clone", layouts=VIEWS, negative_strides=True),
        a_stride_is_negative,
        raising("Failed to create Metal buffer. GPU memory may be exhausted."),
    ),
    aborting(
        "pairs-loaded-from-a-stepped-column",
        row("squeeze", layouts=VIEWS, min_rank=1),
        stepped_column_above_a_unit_dim,
        "INTERNAL ASSERT FAILED: vectorization with word size 2 not possible due to invalid stride",
    ),
    reported(
        "column-copied-by-memcpy",
        row("slice", layouts=VIEWS, negative_steps=False),
        one_line_across_rows,
        copies_the_line_as_one_run,
    ),
    reported(
        "cast-forgets-the-offset",
        row("convert", layouts=VIEWS, dtypes=["int32", "int64", "float16", "float32"]),
        cast_from_an_offset,
        casts_from_the_start_of_storage,
    ),
    reported(
        "starts-in-storage-order",
        row("slice", layouts=VIEWS, negative_steps=False, min_rank=2, max_rank=2),
        column_major_with_unequal_starts,
        swaps_the_starts,
    ),
    reported(
        "flip-writes-with-source-strides",
        row("flip", layouts=VIEWS, max_rank=3),
        strides_of_the_two_differ,
        writes_with_the_source_strides,
    ),
    reported(
        "second-reversal-gives-zeros",
        row("flip", layouts=VIEWS, negative_strides=True),
        reverses_a_reversed_dim,
        zeros_written,
    ),
    reported(
        "unit-stride-takes-the-copy-path", row("reshape", layouts=VIEWS), contiguous_but_for_a_unit_dim, zeros_written
    ),
]
