"""Faults that were written without sight of the learner, and that it has been tuned on since."""

from dataclasses import replace
from math import prod

import numpy as np

from benchmarks.triggers.first import VIEWS, idle, is_contiguous, last_unwritten, normal, row, strides, width
from benchmarks.triggers.modelled import Fault, right
from benchmarks.triggers.second import (
    column_major,
    is_tiled,
    last_column_unwritten,
    off_by_one,
    pairs_swapped,
    row_bytes,
    second_half_unwritten,
    size,
    tail_unwritten,
    underruns,
    upper_half_lost,
)
from benchmarks.triggers.third import (
    even_lanes_doubled,
    first_unwritten,
    last_quarter_zeroed,
    last_row_unwritten,
    offset,
    packed_dim,
    refuses,
    rows_drift,
    rows_rotated,
)
from tensor_conformance import layouts

PAGED_RESHAPES = row("reshape", layouts=[layouts.RowMajor, layouts.Tiled])
IMAGE_PERMUTES = row("permute", layouts=[layouts.Texture])
SPLITS = row("split")
VIEW_ROLLS = row("roll", layouts=VIEWS)
SLAB_MOVES = row("take", "index_copy")
QUANTISED_PACKS = row("clone", dtypes=["int8"], layouts=[layouts.Buffer(), layouts.Blocked])
MIRRORS = row("pad", "flip", pad_modes=["constant", "reflect", "symmetric"])


def extent(tensor, dim):
    """Of a dim counted from the end; 1 if the tensor lacks it."""
    return tensor.shape[dim] if -dim <= len(tensor.shape) else 1


def block(tensor):
    return getattr(tensor.layout, "block", "")


# Damage.


def last_output_unwritten(op, inputs, outputs):
    before = outputs[-1].numpy()
    right(op, inputs, outputs)
    outputs[-1].assign(before)


def rolls_the_other_way(op, inputs, outputs):
    right(replace(op, shifts=tuple(-by for by in op.shifts)), inputs, outputs)


def mirrors_about_the_other_edge(op, inputs, outputs):
    if op.name == "pad":
        op = replace(op, mode={"reflect": "symmetric", "symmetric": "reflect"}.get(op.mode, op.mode))
    right(op, inputs, outputs)


# Conditions.


def rewraps_padded_tiles(op, inputs, outputs):
    source = inputs[0]
    return is_tiled(source) and width(source) % 32 > 0 and width(outputs[0]) != width(source)


def gathers_many_pages_a_row(op, inputs, outputs):
    return not is_tiled(outputs[0]) and width(outputs[0]) > 4 * width(inputs[0])


def tilizes_wide_elements(op, inputs, outputs):
    return not is_tiled(inputs[0]) and is_tiled(outputs[0]) and inputs[0].dtype.itemsize >= 4


def packed_dim_comes_from_elsewhere(op, inputs, outputs):
    dims, dim = normal(op, inputs).dims, packed_dim(outputs[0])
    return extent(outputs[0], dim) > 4 and dims[dim] - len(dims) != packed_dim(inputs[0])


def batch_moves(op, inputs, outputs):
    dims = normal(op, inputs).dims
    return len(dims) == 4 and dims[0] != 0 and inputs[0].shape[0] > 1


def thin_plane_of_halves(op, inputs, outputs):
    out = outputs[0]
    return out.dtype.itemsize == 2 and extent(out, -1) * extent(out, -2) < 16


def part_starts_off_a_vector(op, inputs, outputs):
    slab = prod(inputs[0].shape[normal(op, inputs).dim + 1 :]) * inputs[0].dtype.itemsize
    parts = [n * slab for n in op.sizes]
    return max(parts) >= 64 and any(part % 16 for part in parts[:-1])


def short_last_chunk(op, inputs, outputs):
    return len(op.sizes) >= 2 and op.sizes[-1] < min(op.sizes[:-1])


def many_parts_of_many_rows(op, inputs, outputs):
    return len(outputs) > 3 and prod(inputs[0].shape[: normal(op, inputs).dim]) > 1


def net_shifts(op, inputs):
    """For each dim, reduced by its extent."""
    shape = inputs[0].shape
    shifts = np.zeros(len(shape), int)
    for dim, by in zip(op.dims, op.shifts, strict=True):
        shifts[dim] += by % max(shape[dim], 1)
    return [int(by) % max(n, 1) for by, n in zip(shifts, shape, strict=True)]


def negative_shift_of_an_uneven_extent(op, inputs, outputs):
    shape = inputs[0].shape
    return any(by < 0 and shape[dim].bit_count() > 1 for dim, by in zip(op.dims, op.shifts, strict=True))


def rolls_rows_of_a_pitched_view(op, inputs, outputs):
    out = outputs[0]
    return any(net_shifts(op, inputs)[:-1]) and strides(out)[-1] == 1 and not is_contiguous(out)


def views_differ_in_alignment(op, inputs, outputs):
    source = inputs[0]
    return (offset(source) - offset(outputs[0])) * source.dtype.itemsize % 8 > 0


def one_index_into_many_slabs(op, inputs, outputs):
    table = inputs[0] if op.name == "take" else outputs[0]
    return size(inputs[1]) == 1 and table.shape[op.dim] > 1


def lookup_by_a_matrix(op, inputs, outputs):
    return op.name == "take" and len(inputs[1].shape) >= 2 and normal(op, inputs).dim > 0


def writes_the_last_slot(op, inputs, outputs):
    if op.name != "index_copy" or inputs[1].dtype != "int32":
        return False
    slots = max(outputs[0].shape[op.dim], 1)
    return bool((inputs[1].numpy() % slots == slots - 1).any())


def packs_ragged_width(op, inputs, outputs):
    return block(outputs[0]) in ("4W4C", "4H4W") and width(outputs[0]) % 4 > 0


def unpacks_several_channel_blocks(op, inputs, outputs):
    return "4C" in block(inputs[0]) and extent(inputs[0], -3) > 4


def reblocks_batches(op, inputs, outputs):
    source = inputs[0]
    return bool(block(source) and block(outputs[0])) and block(source) != block(outputs[0]) and extent(source, -4) > 1


def mirrors_corners(op, inputs, outputs):
    if op.name != "pad" or op.mode == "constant":
        return False
    return sum(bool(before or after) for before, after in zip(op.before, op.after, strict=True)) >= 2


def flips_rows_of_odd_width(op, inputs, outputs):
    source = inputs[0]
    flips_rows = op.name == "flip" and len(source.shape) - 1 in normal(op, inputs).dims
    return flips_rows and width(source) % 2 == 1 and width(source) > 1


def many_short_rows(op, inputs, outputs):
    out = outputs[0]
    return prod(out.shape[:-1]) > 128 and row_bytes(out) <= 32


FAULTS = [
    Fault("tile-padding-rewrapped-as-data", PAGED_RESHAPES, rewraps_padded_tiles, rows_drift),
    Fault("page-list-of-four-entries", PAGED_RESHAPES, gathers_many_pages_a_row, last_column_unwritten),
    Fault("tilizer-set-up-for-halves", PAGED_RESHAPES, tilizes_wide_elements, upper_half_lost),
    Fault("lanes-fetched-from-one-texel", IMAGE_PERMUTES, packed_dim_comes_from_elsewhere, even_lanes_doubled),
    Fault("batch-stays-folded-into-depth", IMAGE_PERMUTES, batch_moves, rows_rotated),
    Fault("half-work-group-of-a-thin-plane", IMAGE_PERMUTES, thin_plane_of_halves, last_unwritten),
    Fault("vector-loads-from-a-ragged-cursor", SPLITS, part_starts_off_a_vector, off_by_one),
    Fault("short-last-chunk-not-launched", SPLITS, short_last_chunk, last_output_unwritten),
    Fault("fused-split-shares-a-row-counter", SPLITS, many_parts_of_many_rows, rows_rotated),
    Fault("unsigned-remainder-of-a-shift", VIEW_ROLLS, negative_shift_of_an_uneven_extent, rolls_the_other_way),
    Fault("pitched-copy-of-the-wrapped-rows", VIEW_ROLLS, rolls_rows_of_a_pitched_view, last_row_unwritten),
    Fault("head-peeled-for-one-pointer", VIEW_ROLLS, views_differ_in_alignment, first_unwritten),
    Fault("single-token-path-skipped", SLAB_MOVES, one_index_into_many_slabs, idle),
    Fault("index-matrix-on-an-inner-axis", SLAB_MOVES, lookup_by_a_matrix, column_major),
    Fault("last-slot-fails-the-bounds-check", SLAB_MOVES, writes_the_last_slot, refuses(IndexError, "bad slot")),
    Fault("square-blocks-of-a-ragged-width", QUANTISED_PACKS, packs_ragged_width, tail_unwritten),
    Fault("channel-block-stride-in-words", QUANTISED_PACKS, unpacks_several_channel_blocks, pairs_swapped),
    Fault("reblocking-covers-one-batch", QUANTISED_PACKS, reblocks_batches, second_half_unwritten),
    Fault("corners-mirrored-about-the-wrong-edge", MIRRORS, mirrors_corners, mirrors_about_the_other_edge),
    Fault("pair-swap-of-an-odd-row", MIRRORS, flips_rows_of_odd_width, underruns),
    Fault("row-a-thread-in-one-block", MIRRORS, many_short_rows, last_quarter_zeroed),
]

# Faults to plant together in one backend. Neither condition of a pair implies the other.
PAIRS = [
    ("tile-padding-rewrapped-as-data", "page-list-of-four-entries"),
    ("page-list-of-four-entries", "tilizer-set-up-for-halves"),
    ("lanes-fetched-from-one-texel", "batch-stays-folded-into-depth"),
    ("batch-stays-folded-into-depth", "half-work-group-of-a-thin-plane"),
    ("half-work-group-of-a-thin-plane", "lanes-fetched-from-one-texel"),
    ("vector-loads-from-a-ragged-cursor", "short-last-chunk-not-launched"),
    ("short-last-chunk-not-launched", "fused-split-shares-a-row-counter"),
    ("fused-split-shares-a-row-counter", "vector-loads-from-a-ragged-cursor"),
    ("unsigned-remainder-of-a-shift", "pitched-copy-of-the-wrapped-rows"),
    ("pitched-copy-of-the-wrapped-rows", "head-peeled-for-one-pointer"),
    ("head-peeled-for-one-pointer", "unsigned-remainder-of-a-shift"),
    ("single-token-path-skipped", "index-matrix-on-an-inner-axis"),
    ("index-matrix-on-an-inner-axis", "last-slot-fails-the-bounds-check"),
    ("last-slot-fails-the-bounds-check", "single-token-path-skipped"),
    ("square-blocks-of-a-ragged-width", "channel-block-stride-in-words"),
    ("channel-block-stride-in-words", "reblocking-covers-one-batch"),
    ("reblocking-covers-one-batch", "square-blocks-of-a-ragged-width"),
    ("corners-mirrored-about-the-wrong-edge", "pair-swap-of-an-odd-row"),
    ("pair-swap-of-an-odd-row", "row-a-thread-in-one-block"),
    ("row-a-thread-in-one-block", "corners-mirrored-about-the-wrong-edge"),
]
