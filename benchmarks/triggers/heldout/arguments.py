"""Faults that shapes, dtypes and arguments decide, in plain buffers."""

from dataclasses import replace
from itertools import accumulate
from math import prod

import numpy as np

from benchmarks.triggers.first import normal, row, width
from benchmarks.triggers.modelled import right
from benchmarks.triggers.reported import holding, misread, raising, read, reported, result_of, slots

CONCATS = row("concat")
PADS = row("pad", pad_modes=["constant", "reflect", "symmetric", "edge"])
ROLLS = row("roll", max_rank=4)
REPEATS = row("repeat")


def row_bytes(tensor):
    return width(tensor) * tensor.dtype.itemsize


def tiles_a_long_dim(op, inputs, outputs):
    """FastNN 1: repeat is expand, so a dim of more than 1 keeps its stride and runs on."""
    return any(n > 1 and count > 1 for n, count in zip(inputs[0].shape[::-1], op.repeats[::-1], strict=False))


def expands_in_place_of_tiling(op, inputs, outputs):
    source, out = inputs[0], outputs[0]
    strides = [stride * (n > 1) for n, stride in zip(source.shape, source.strides, strict=True)]
    new_dims = [0] * (len(out.shape) - len(strides))
    out.assign(read(source, slots(out, new_dims + strides) - out.offset + source.offset))


def front_reflection_is_a_whole_extent(op, inputs, outputs):
    """ONNX Runtime 16401: what lies further in front than one reflection reaches comes out as zero."""
    return op.mode == "reflect" and any(before >= n > 0 for n, before in zip(inputs[0].shape, op.before, strict=True))


def zeroes_past_one_reflection(op, inputs, outputs):
    result = result_of(op, inputs, outputs)
    for dim, (n, before) in enumerate(zip(inputs[0].shape, op.before, strict=True)):
        result.swapaxes(0, dim)[: max(before - n + 1, 0)] = 0
    outputs[0].assign(result)


def negative_index_and_extent_is_not_the_rank(op, inputs, outputs):
    """OpenVINO 22039: a gather of one index becomes a crop, which adds the rank to a negative index."""
    shape = inputs[0].shape
    return op.index < 0 and shape[op.dim] != len(shape)


def counts_back_from_the_rank(op, inputs, outputs):
    source = inputs[0]
    shift = (len(source.shape) - source.shape[op.dim]) * source.strides[op.dim]
    right(op, [misread(source, offset=shift)], outputs)


def stepped_dim_with_a_start(op, inputs, outputs):
    """LLVM 156889: the offset is multiplied by a stride that has the step in it, so that 1, 3, 5 becomes 2, 4, 6."""
    return any(start > 0 and step > 1 for start, _, step in op.ranges(inputs[0].shape))


def multiplies_the_start_by_the_step(op, inputs, outputs):
    source = inputs[0]
    ranges = zip(op.ranges(source.shape), source.strides, strict=True)
    excess = sum(start * (step - 1) * stride for (start, _, step), stride in ranges)
    right(op, [misread(source, offset=excess)], outputs)


def net_shifts(op, inputs):
    shifts = [0] * len(inputs[0].shape)
    for dim, shift in zip(op.dims, op.shifts, strict=True):
        shifts[dim] += shift
    return [shift % max(n, 1) for shift, n in zip(shifts, inputs[0].shape, strict=True)]


def shifts_above_a_unit_dim(op, inputs, outputs):
    """ArrayFire 3532: where the fastest dim is 1, a shift along another gives one value over and over."""
    return width(inputs[0]) == 1 and any(net_shifts(op, inputs))


def repeats_the_first_result(op, inputs, outputs):
    result = result_of(op, inputs, outputs)
    outputs[0].assign(np.resize(result.ravel()[:1], result.shape))


def wrong_offsets(op, inputs):
    """For a small part, where its run starts in the output's. For the others, 0."""
    dim = normal(op, inputs).dim
    runs = [prod(part.shape[dim:]) for part in inputs]
    starts = accumulate(runs, initial=0)
    return [start * (0 < run * inputs[0].dtype.itemsize < 16) for run, start in zip(runs, starts, strict=False)]


def a_later_part_is_small(op, inputs, outputs):
    """SLING 50: the code for small inputs reads them at the output's offset. The limit of 16 bytes is assumed."""
    return any(wrong_offsets(op, inputs))


def reads_at_the_output_offset(op, inputs, outputs):
    offsets = zip(inputs, wrong_offsets(op, inputs), strict=True)
    right(op, [misread(part, offset=offset) for part, offset in offsets], outputs)


def shuffles_several_channels(op, inputs, outputs):
    """Compute Library 1036: channels are taken a stride apart, where a pixel shuffle takes neighbours."""
    return op.mode == "CRD" and op.block > 1 and outputs[0].shape[1] > 1


def takes_the_other_order(op, inputs, outputs):
    right(replace(op, mode="DCR"), inputs, outputs)


def squeezes_a_negative_dim(op, inputs, outputs):
    """ExecuTorch 12233: Vulkan's squeeze fails on a dim that counts from the end."""
    return any(dim < 0 for dim in op.dims)


def several_long_indices_of_rows(op, inputs, outputs):
    """ExecuTorch 12222: rows chosen by int64 indices are wrong. That they are read as 32-bit words is inferred."""
    indices = inputs[1]
    return normal(op, inputs).dim == 0 and indices.dtype == "int64" and prod(indices.shape) > 1


def reads_indices_as_words(op, inputs, outputs):
    indices = inputs[1].numpy()
    words = indices.ravel().view(np.int32)[: indices.size]
    right(op, [inputs[0], holding(words.reshape(indices.shape))], outputs)


def pixel_is_over_512_bytes(op, inputs, outputs):
    """DALI 849, in review: a flip hands OpenCV each pixel as that many channels of a byte, and it takes 512."""
    return any(dim < 2 for dim in normal(op, inputs).dims) and row_bytes(inputs[0]) > 512


def only_adds_dims(op, inputs, outputs):
    """tt-metal 57474: where every count is 1 the input is returned, without the dims that the counts add."""
    return len(op.repeats) > len(inputs[0].shape) and set(op.repeats) == {1}


def returns_the_input(op, inputs, outputs):
    outputs[0].assign(inputs[0].numpy())


FAULTS = [
    reported("repeat-is-only-expand", REPEATS, tiles_a_long_dim, expands_in_place_of_tiling),
    reported("far-reflection-is-zero", PADS, front_reflection_is_a_whole_extent, zeroes_past_one_reflection),
    reported(
        "rank-added-to-a-negative-index",
        row("select"),
        negative_index_and_extent_is_not_the_rank,
        counts_back_from_the_rank,
    ),
    reported(
        "start-scaled-by-the-step",
        row("slice", negative_steps=False),
        stepped_dim_with_a_start,
        multiplies_the_start_by_the_step,
    ),
    reported("shift-of-one-row-is-constant", ROLLS, shifts_above_a_unit_dim, repeats_the_first_result),
    reported("small-part-read-at-the-output-offset", CONCATS, a_later_part_is_small, reads_at_the_output_offset),
    reported("shuffle-takes-distant-channels", row("depth_to_space"), shuffles_several_channels, takes_the_other_order),
    reported(
        "squeeze-from-the-end-refused", row("squeeze"), squeezes_a_negative_dim, raising("list index out of range")
    ),
    reported(
        "long-indices-read-as-words",
        row("take", raw_arguments=False, max_rank=4),
        several_long_indices_of_rows,
        reads_indices_as_words,
    ),
    reported(
        "pixel-over-the-channel-limit",
        row("flip", min_rank=3, max_rank=3),
        pixel_is_over_512_bytes,
        raising("Pixel size must not be greater than 512 bytes."),
    ),
    reported("new-dims-of-a-repeat-dropped", REPEATS, only_adds_dims, returns_the_input),
]
