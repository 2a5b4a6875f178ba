"""Faults that were written without sight of the learner, and that it has been tuned on since."""

from dataclasses import replace
from math import prod

import numpy as np

from benchmarks.triggers.first import (
    VIEWS,
    altered,
    idle,
    is_contiguous,
    normal,
    overruns,
    row,
    strides,
    width,
)
from benchmarks.triggers.modelled import Fault, right
from benchmarks.triggers.second import (
    first_repeated,
    is_tiled,
    last_column_unwritten,
    off_by_one,
    pads_with_zero,
    pairs_swapped,
    row_bytes,
    second_half_unwritten,
    tail_unwritten,
    underruns,
)
from benchmarks.triggers.third import (
    halves_swapped,
    last_quarter_zeroed,
    last_row_unwritten,
    packed_dim,
    refuses,
    rows_drift,
    stores_a_vector_past_the_end,
    tag,
)
from tensor_conformance import layouts

BROADCASTS = row("expand", "repeat")
TILE_SWAPS = row("transpose", layouts=[layouts.RowMajor, layouts.Tiled])
BORDERS = row("pad", pad_modes=["constant", "edge", "wrap"], layouts=VIEWS)
TAGGED_JOINS = row("concat", layouts=[layouts.Buffer(), layouts.Tagged])
BOX_COPIES = row("copy_offset", layouts=VIEWS)
ELEMENT_PICKS = row("gather", "scatter")
IMAGE_SLICES = row("slice", layouts=[layouts.Buffer(), layouts.Texture])


# Damage.


@altered
def low_byte_lost(result, _):
    data = result.ravel().view(np.uint8).reshape(result.size, result.itemsize)
    data[:, 0] = 0
    return data.view(result.dtype)


def ignores_source_offset(op, inputs, outputs):
    right(replace(op, src_offset=(0,) * len(op.src_offset)), inputs, outputs)


def joins_in_reverse(op, inputs, outputs):
    right(op, inputs[::-1], outputs)


# Conditions.


def splats_a_column(op, inputs, outputs):
    return width(inputs[0]) == 1 and width(outputs[0]) > 4


def grows_two_dims_of_new_rank(op, inputs, outputs):
    source, out = inputs[0].shape, outputs[0].shape
    added = len(out) - len(source)
    return added > 0 and sum(new > old for old, new in zip((1,) * added + source, out, strict=True)) >= 2


def copies_not_a_power_of_two(op, inputs, outputs):
    copies = prod(op.repeats) if op.name == "repeat" else 0
    return copies.bit_count() > 1


def swapped_dims(op, inputs):
    """Counted from the end, the outer one first."""
    op = normal(op, inputs)
    return sorted(dim - len(inputs[0].shape) for dim in (op.dim0, op.dim1))


def swaps_within_float_tiles(op, inputs, outputs):
    return swapped_dims(op, inputs) == [-2, -1] and inputs[0].dtype in ("float32", "float64")


def swaps_tile_rows_with_outer_dim(op, inputs, outputs):
    outer, inner = swapped_dims(op, inputs)
    return is_tiled(inputs[0]) and outer < -2 and inner == -2


def wide_rows_into_l1(op, inputs, outputs):
    return outputs[0].layout.memory == "l1" and row_bytes(outputs[0]) > 128


def wraps_both_ends_of_a_dim(op, inputs, outputs):
    return op.mode == "wrap" and any(before and after for before, after in zip(op.before, op.after, strict=True))


def pads_only_outer_dims_of_a_view(op, inputs, outputs):
    return not any(op.before[-1:] + op.after[-1:]) and not is_contiguous(inputs[0])


def right_border_wider_than_row(op, inputs, outputs):
    return sum(op.after[-1:]) > width(inputs[0])


def sources_differ_in_format(op, inputs, outputs):
    return len({part.layout for part in inputs}) > 1 and normal(op, inputs).dim == 1


def pair_of_equal_parts(op, inputs, outputs):
    return len(inputs) == 2 and inputs[0].shape == inputs[1].shape


def bytes_into_blocks(op, inputs, outputs):
    out = outputs[0]
    return out.dtype in ("int8", "uint8") and tag(out) != tag(out).lower()


def whole_source_rows_only(op, inputs, outputs):
    return len(op.extent) >= 2 and op.extent[-1] == width(inputs[0]) < width(outputs[0])


def deep_box_or_single_element(op, inputs, outputs):
    return sum(n > 1 for n in op.extent) > 3 or prod(op.extent) == 1


def stepped_source_with_offset(op, inputs, outputs):
    source = inputs[0]
    return width(source) > 1 and strides(source)[-1] > 1 and any(op.src_offset)


def indexed_extent(op, inputs, outputs):
    indexed = inputs[0] if op.name == "gather" else outputs[0]
    return indexed.shape[op.dim]


def picks_along_a_middle_dim(op, inputs, outputs):
    shape, dim = inputs[0].shape, normal(op, inputs).dim
    return prod(shape[:dim]) > 1 and prod(shape[dim + 1 :]) > 1


def steps_along_texels(op, inputs, outputs):
    source, dim = inputs[0], packed_dim(inputs[0])
    return dim is not None and -dim <= len(source.shape) and abs(op.steps[dim]) > 1


def repacks_an_image(op, inputs, outputs):
    dims = packed_dim(inputs[0]), packed_dim(outputs[0])
    return None not in dims and dims[0] != dims[1] and len(inputs[0].shape) >= 3


def two_starts_into_a_buffer(op, inputs, outputs):
    return packed_dim(outputs[0]) is None and sum(start > 0 for start, _, _ in op.ranges(inputs[0].shape)) >= 2


FAULTS = [
    Fault("column-splat-stores-whole-vectors", BROADCASTS, splats_a_column, stores_a_vector_past_the_end),
    Fault("new-dims-misalign-the-strides", BROADCASTS, grows_two_dims_of_new_rank, second_half_unwritten),
    Fault("doubling-copy-drops-the-remainder", BROADCASTS, copies_not_a_power_of_two, last_quarter_zeroed),
    Fault("plane-swap-through-the-math-unit", TILE_SWAPS, swaps_within_float_tiles, low_byte_lost),
    Fault("tile-padding-swapped-outwards", TILE_SWAPS, swaps_tile_rows_with_outer_dim, last_row_unwritten),
    Fault("staging-buffer-clashes-with-l1", TILE_SWAPS, wide_rows_into_l1, refuses(MemoryError, "buffers overlap")),
    Fault("halo-filled-at-one-end-only", BORDERS, wraps_both_ends_of_a_dim, pads_with_zero),
    Fault("unpadded-rows-merged-in-a-view", BORDERS, pads_only_outer_dims_of_a_view, off_by_one),
    Fault("border-grid-sized-by-the-row", BORDERS, right_border_wider_than_row, last_column_unwritten),
    Fault("channel-join-assumes-one-format", TAGGED_JOINS, sources_differ_in_format, halves_swapped),
    Fault("equal-pair-bound-in-reverse", TAGGED_JOINS, pair_of_equal_parts, joins_in_reverse),
    Fault("quantised-blocks-store-too-early", TAGGED_JOINS, bytes_into_blocks, underruns),
    Fault("rows-merged-by-the-source-alone", BOX_COPIES, whole_source_rows_only, rows_drift),
    Fault("box-fits-no-3d-descriptor", BOX_COPIES, deep_box_or_single_element, idle),
    Fault("stepped-path-drops-the-origin", BOX_COPIES, stepped_source_with_offset, ignores_source_offset),
    Fault(
        "table-in-one-register",
        ELEMENT_PICKS,
        lambda op, x, y: x[0].dtype.itemsize == 4 and indexed_extent(op, x, y) <= 8,
        pairs_swapped,
    ),
    Fault("outer-and-inner-counts-confused", ELEMENT_PICKS, picks_along_a_middle_dim, tail_unwritten),
    Fault(
        "scatter-by-word-atomics",
        ELEMENT_PICKS,
        lambda op, x, y: op.name == "scatter" and x[0].dtype in ("bool", "float16", "bfloat16"),
        overruns,
    ),
    Fault("step-applied-to-whole-texels", IMAGE_SLICES, steps_along_texels, first_repeated),
    Fault("slice-keeps-the-source-packing", IMAGE_SLICES, repacks_an_image, rows_drift),
    Fault("only-the-last-start-is-added", IMAGE_SLICES, two_starts_into_a_buffer, off_by_one),
]

# Faults to plant together in one backend. Neither condition of a pair implies the other.
PAIRS = [
    ("column-splat-stores-whole-vectors", "new-dims-misalign-the-strides"),
    ("new-dims-misalign-the-strides", "doubling-copy-drops-the-remainder"),
    ("doubling-copy-drops-the-remainder", "column-splat-stores-whole-vectors"),
    ("plane-swap-through-the-math-unit", "tile-padding-swapped-outwards"),
    ("tile-padding-swapped-outwards", "staging-buffer-clashes-with-l1"),
    ("staging-buffer-clashes-with-l1", "plane-swap-through-the-math-unit"),
    ("halo-filled-at-one-end-only", "unpadded-rows-merged-in-a-view"),
    ("unpadded-rows-merged-in-a-view", "border-grid-sized-by-the-row"),
    ("border-grid-sized-by-the-row", "halo-filled-at-one-end-only"),
    ("channel-join-assumes-one-format", "equal-pair-bound-in-reverse"),
    ("equal-pair-bound-in-reverse", "quantised-blocks-store-too-early"),
    ("quantised-blocks-store-too-early", "channel-join-assumes-one-format"),
    ("rows-merged-by-the-source-alone", "box-fits-no-3d-descriptor"),
    ("box-fits-no-3d-descriptor", "stepped-path-drops-the-origin"),
    ("stepped-path-drops-the-origin", "rows-merged-by-the-source-alone"),
    ("table-in-one-register", "outer-and-inner-counts-confused"),
    ("outer-and-inner-counts-confused", "scatter-by-word-atomics"),
    ("scatter-by-word-atomics", "table-in-one-register"),
    ("step-applied-to-whole-texels", "slice-keeps-the-source-packing"),
    ("only-the-last-start-is-added", "step-applied-to-whole-texels"),
]
