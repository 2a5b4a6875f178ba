"""Faults that were written without sight of the learner, and that it has not been tuned on."""

from dataclasses import replace
from math import prod

from benchmarks.triggers.fifth import extent
from benchmarks.triggers.first import VIEWS, is_contiguous, last_unwritten, normal, row, strides, width
from benchmarks.triggers.fourth import low_byte_lost
from benchmarks.triggers.modelled import Fault, right
from benchmarks.triggers.second import (
    column_major,
    first_repeated,
    is_tiled,
    last_column_unwritten,
    launch_fails,
    off_by_one,
    pairs_swapped,
    row_bytes,
    second_half_unwritten,
    size,
    tail_unwritten,
    upper_half_lost,
)
from benchmarks.triggers.third import (
    copies_flat,
    even_lanes_doubled,
    first_unwritten,
    last_quarter_zeroed,
    last_row_unwritten,
    offset,
    packed_dim,
    rows_drift,
    rows_rotated,
    sharding,
    stores_a_vector_past_the_end,
    tag,
)
from tensor_conformance import layouts

PAGED_JOINS = row("concat", layouts=[layouts.RowMajor, layouts.Tiled])
VIEW_SWAPS = row("transpose", layouts=VIEWS)
IMAGE_PADS = row("pad", layouts=[layouts.Texture])
RESHARDS = row("clone", layouts=[layouts.RowMajor, layouts.Tiled], sharded=True)
ROW_PICKS = row("index_select", layouts=VIEWS)
TAGGED_SLICES = row("slice", layouts=[layouts.Buffer(), layouts.Tagged])
TILINGS = row("repeat", "depth_to_space")


# Damage.


def pads_at_the_end_only(op, inputs, outputs):
    after = tuple(before + after for before, after in zip(op.before, op.after, strict=True))
    right(replace(op, before=(0,) * len(after), after=after), inputs, outputs)


def picks_in_sorted_order(op, inputs, outputs):
    right(replace(op, indices=tuple(sorted(normal(op, inputs).indices))), inputs, outputs)


# Conditions.


def seam_inside_tile_rows(op, inputs, outputs):
    along_height = normal(op, inputs).dim == len(outputs[0].shape) - 2
    return along_height and any(is_tiled(part) and part.shape[-2] % 32 for part in inputs[:-1])


def sources_in_both_memories(op, inputs, outputs):
    return not is_tiled(outputs[0]) and len({part.layout.memory for part in inputs}) > 1


def later_part_is_the_largest(op, inputs, outputs):
    return max(map(size, inputs)) > 2 * size(inputs[0])


def swaps_equal_extents(op, inputs, outputs):
    op, shape = normal(op, inputs), inputs[0].shape
    return op.dim0 != op.dim1 and shape[op.dim0] == shape[op.dim1] > 1


def source_is_already_transposed(op, inputs, outputs):
    source = inputs[0]
    return any(n > 1 and stride == 1 for n, stride in zip(source.shape[:-1], strides(source), strict=False))


def swaps_a_long_dim_with_the_last(op, inputs, outputs):
    op, shape = normal(op, inputs), inputs[0].shape
    outer, inner = sorted((op.dim0, op.dim1))
    return outer < inner == len(shape) - 1 and max(shape[outer], shape[inner]) > 32


def front_pad_shifts_lanes(op, inputs, outputs):
    dim = packed_dim(outputs[0])
    return -dim <= len(op.before) and op.before[dim] % 4 > 0


def border_shares_the_last_texel(op, inputs, outputs):
    source, dim = inputs[0], packed_dim(inputs[0])
    return extent(source, dim) % 4 > 0 and extent(outputs[0], dim) > extent(source, dim) > 4


def deep_image(op, inputs, outputs):
    return prod(outputs[0].shape[:-2]) > 64


def changes_shard_scheme(op, inputs, outputs):
    schemes = sharding(inputs[0]), sharding(outputs[0])
    return all(schemes) and schemes[0] != schemes[1]


def untilizes_several_tile_columns(op, inputs, outputs):
    return is_tiled(inputs[0]) and not is_tiled(outputs[0]) and width(inputs[0]) > 32


def sharded_sticks_off_alignment(op, inputs, outputs):
    out = outputs[0]
    return bool(sharding(out)) and not is_tiled(out) and row_bytes(out) % 16 > 0


def few_unsorted_indices(op, inputs, outputs):
    indices = list(normal(op, inputs).indices)
    return len(indices) <= 16 and indices != sorted(indices)


def picks_columns_of_narrow_elements(op, inputs, outputs):
    source = inputs[0]
    return normal(op, inputs).dim == len(source.shape) - 1 and source.dtype.itemsize <= 2


def picks_rows_of_an_offset_view(op, inputs, outputs):
    return normal(op, inputs).dim == 0 and offset(inputs[0]) > 0 and is_contiguous(outputs[0])


def is_blocked(tensor):
    return tag(tensor) != tag(tensor).lower()


def starts_inside_a_channel_block(op, inputs, outputs):
    source = inputs[0]
    return "B" in tag(source) and op.ranges(source.shape)[1][0] % 8 > 0


def crops_rows_into_blocks(op, inputs, outputs):
    return is_blocked(outputs[0]) and width(outputs[0]) < width(inputs[0])


def steps_in_two_dims(op, inputs, outputs):
    return sum(count > 1 and step != 1 for _, count, step in op.ranges(inputs[0].shape)) >= 2


def repeats_outer_dims_only(op, inputs, outputs):
    return op.name == "repeat" and op.repeats[-1:] == (1,) and prod(op.repeats) > 1


def shuffles_into_several_channels(op, inputs, outputs):
    return op.name == "depth_to_space" and op.mode == "DCR" and op.block > 1 and outputs[0].shape[1] > 1


def output_past_a_staging_buffer(op, inputs, outputs):
    return size(outputs[0]) * outputs[0].dtype.itemsize > 48 * 1024


FAULTS = [
    Fault("height-seam-rounded-to-a-tile", PAGED_JOINS, seam_inside_tile_rows, rows_rotated),
    Fault("one-address-generator-for-all-sources", PAGED_JOINS, sources_in_both_memories, low_byte_lost),
    Fault("grid-sized-by-the-first-part", PAGED_JOINS, later_part_is_the_largest, second_half_unwritten),
    Fault("same-shape-taken-for-no-swap", VIEW_SWAPS, swaps_equal_extents, copies_flat),
    Fault("transposed-source-swapped-twice", VIEW_SWAPS, source_is_already_transposed, column_major),
    Fault("second-shared-tile-lacks-a-barrier", VIEW_SWAPS, swaps_a_long_dim_with_the_last, last_row_unwritten),
    Fault("front-pad-counted-in-texels", IMAGE_PADS, front_pad_shifts_lanes, pads_at_the_end_only),
    Fault("mixed-texel-not-blended", IMAGE_PADS, border_shares_the_last_texel, last_column_unwritten),
    Fault("depth-past-the-work-group-limit", IMAGE_PADS, deep_image, launch_fails),
    Fault("reshard-keeps-the-core-order", RESHARDS, changes_shard_scheme, rows_drift),
    Fault("wide-untilize-packs-halves", RESHARDS, untilizes_several_tile_columns, upper_half_lost),
    Fault("shard-sticks-written-aligned", RESHARDS, sharded_sticks_off_alignment, stores_a_vector_past_the_end),
    Fault("small-index-path-sorts", ROW_PICKS, few_unsorted_indices, picks_in_sorted_order),
    Fault("narrow-columns-read-as-words", ROW_PICKS, picks_columns_of_narrow_elements, even_lanes_doubled),
    Fault("row-copy-peels-an-offset-table", ROW_PICKS, picks_rows_of_an_offset_view, first_unwritten),
    Fault("channel-start-rounded-to-a-block", TAGGED_SLICES, starts_inside_a_channel_block, off_by_one),
    Fault("crop-into-blocks-drops-its-tail", TAGGED_SLICES, crops_rows_into_blocks, tail_unwritten),
    Fault("one-stepped-dim-in-the-descriptor", TAGGED_SLICES, steps_in_two_dims, pairs_swapped),
    Fault("whole-row-copies-stop-early", TILINGS, repeats_outer_dims_only, last_unwritten),
    Fault("shuffle-assumes-one-channel", TILINGS, shuffles_into_several_channels, first_repeated),
    Fault("staging-buffer-not-drained", TILINGS, output_past_a_staging_buffer, last_quarter_zeroed),
]

# Faults to plant together in one backend. Neither condition of a pair implies the other.
PAIRS = [
    ("height-seam-rounded-to-a-tile", "one-address-generator-for-all-sources"),
    ("one-address-generator-for-all-sources", "grid-sized-by-the-first-part"),
    ("grid-sized-by-the-first-part", "height-seam-rounded-to-a-tile"),
    ("same-shape-taken-for-no-swap", "transposed-source-swapped-twice"),
    ("transposed-source-swapped-twice", "second-shared-tile-lacks-a-barrier"),
    ("front-pad-counted-in-texels", "mixed-texel-not-blended"),
    ("mixed-texel-not-blended", "depth-past-the-work-group-limit"),
    ("depth-past-the-work-group-limit", "front-pad-counted-in-texels"),
    ("reshard-keeps-the-core-order", "wide-untilize-packs-halves"),
    ("wide-untilize-packs-halves", "shard-sticks-written-aligned"),
    ("shard-sticks-written-aligned", "reshard-keeps-the-core-order"),
    ("small-index-path-sorts", "narrow-columns-read-as-words"),
    ("narrow-columns-read-as-words", "row-copy-peels-an-offset-table"),
    ("row-copy-peels-an-offset-table", "small-index-path-sorts"),
    ("channel-start-rounded-to-a-block", "crop-into-blocks-drops-its-tail"),
    ("crop-into-blocks-drops-its-tail", "one-stepped-dim-in-the-descriptor"),
    ("one-stepped-dim-in-the-descriptor", "channel-start-rounded-to-a-block"),
    ("whole-row-copies-stop-early", "shuffle-assumes-one-channel"),
    ("shuffle-assumes-one-channel", "staging-buffer-not-drained"),
    ("staging-buffer-not-drained", "whole-row-copies-stop-early"),
]
