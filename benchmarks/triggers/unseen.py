"""Faults that were written without sight of the learner, and that it has not been tuned on."""

from dataclasses import replace
from math import prod

import numpy as np

from benchmarks.triggers.early import VIEWS, idle, is_contiguous, normal, row, strides, width
from benchmarks.triggers.later import first_repeated, row_bytes, size, unwritten
from benchmarks.triggers.modelled import Fault, right
from tensor_conformance import layouts

PERMUTES = row("permute")
JOINS = row("concat", "split", layouts=VIEWS)
REORDERS = row("clone", layouts=[layouts.Buffer(), layouts.Tagged])
CACHE_WRITES = row("index_copy", "scatter", layouts=VIEWS)
CASTS = row("convert", dtypes=["uint8", "int32", "float16", "bfloat16", "float32"], layouts=VIEWS)
SHUFFLES = row("depth_to_space", "space_to_depth")
IMAGE_PICKS = row("select", "index_select", layouts=[layouts.Buffer(), layouts.Texture])
SHARD_SLICES = row("slice", layouts=[layouts.RowMajor, layouts.Tiled], sharded=True)


def offset(tensor):
    return getattr(tensor.layout, "offset", 0)


def tag(tensor):
    return getattr(tensor.layout, "tag", "")


def packed_dim(tensor):
    """The dim that a texture's texels run along, counted from the end."""
    if isinstance(tensor.layout, layouts.Texture):
        return {"width": -1, "height": -2, "channels": -3}[tensor.layout.packed]
    return None


def sharding(tensor):
    return tensor.layout.shard and tensor.layout.shard.scheme


def whole_and_parts(op, inputs, outputs):
    return (outputs[0], inputs) if op.name == "concat" else (inputs[0], outputs)


# Damage.


def rows(array):
    return array.reshape(prod(array.shape[:-1]), prod(array.shape[-1:]))


def in_each_output(change):
    """A kernel that is right but for a change of the values of every output."""

    def kernel(op, inputs, outputs):
        right(op, inputs, outputs)
        for out in outputs:
            out.assign(np.reshape(change(out.numpy()), out.shape))

    return kernel


def refuses(error, message):
    def kernel(op, inputs, outputs):
        raise error(message)

    return kernel


first_unwritten = unwritten(lambda at: at == 0)
odd_places_unwritten = unwritten(lambda at: at % 2 == 1)
last_row_unwritten = unwritten(lambda at: at >= at.size - prod(at.shape[-1:]))
rows_rotated = in_each_output(lambda result: np.roll(rows(result), 1, axis=0))
halves_swapped = in_each_output(lambda result: np.roll(result, result.size // 2))
even_lanes_doubled = in_each_output(lambda result: result.ravel()[np.arange(result.size) & ~1])
bytes_swapped = in_each_output(lambda result: result.view(f"u{result.itemsize}").byteswap().view(result.dtype))


@in_each_output
def last_quarter_zeroed(result):
    values = result.ravel()
    values[values.size * 3 // 4 :] = 0
    return values


@in_each_output
def rows_drift(result):
    """Each row is read one element further on than the last."""
    at = rows(np.arange(result.size).reshape(result.shape))
    return result.ravel()[(at + np.arange(len(at))[:, None]) % max(result.size, 1)]


@in_each_output
def lowest_bit_cleared(result):
    return (result.view(f"u{result.itemsize}").ravel() >> 1 << 1).view(result.dtype)


def permutes_by_inverse(op, inputs, outputs):
    inverse = np.argsort(normal(op, inputs).dims).tolist()
    outputs[0].assign(inputs[0].numpy().transpose(inverse).reshape(outputs[0].shape))


def copies_flat(op, inputs, outputs):
    outputs[0].assign(inputs[0].numpy().reshape(outputs[0].shape))


def takes_other_mode(op, inputs, outputs):
    right(replace(op, mode="DCR" if op.mode == "CRD" else "CRD"), inputs, outputs)


def stores_a_vector_past_the_end(op, inputs, outputs):
    right(op, inputs, outputs)
    out = outputs[-1]
    out.allocation[out.offset + out.storage.size :][: 16 // out.dtype.itemsize] = 0


def uses_source_as_scratch(op, inputs, outputs):
    right(op, inputs, outputs)
    source = inputs[0]
    source.assign(np.roll(source.numpy(), 1))


# Conditions.


def not_its_own_inverse(op, inputs, outputs):
    dims = normal(op, inputs).dims
    return len(dims) > 4 and any(dims[dim] != place for place, dim in enumerate(dims))


def interleaves_few_planes(op, inputs, outputs):
    dims = normal(op, inputs).dims
    return len(dims) >= 2 and dims[-1] != len(dims) - 1 and width(outputs[0]) in (2, 3, 4)


def short_rows_stay(op, inputs, outputs):
    dims = normal(op, inputs).dims
    return len(dims) >= 3 and dims[-1] == len(dims) - 1 and row_bytes(inputs[0]) < 16


def unequal_inner_parts(op, inputs, outputs):
    _, parts = whole_and_parts(op, inputs, outputs)
    return normal(op, inputs).dim > 0 and len({part.shape for part in parts}) > 1


def part_of_one_column(op, inputs, outputs):
    whole, parts = whole_and_parts(op, inputs, outputs)
    return normal(op, inputs).dim == len(whole.shape) - 1 and any(width(part) == 1 for part in parts)


def narrow_concat_into_offset(op, inputs, outputs):
    return op.name == "concat" and offset(outputs[0]) > 0 and outputs[0].dtype.itemsize <= 2


def partial_channel_block(op, inputs, outputs):
    source = inputs[0]
    return tag(source).startswith("aB") and source.shape[1] % 8 > 0


def between_blockings(op, inputs, outputs):
    tags = tag(inputs[0]), tag(outputs[0])
    return tags[0] != tags[1] and all(name != name.lower() for name in tags)


def slabs_of_broken_vectors(op, inputs, outputs):
    source = inputs[0]
    slab = prod(source.shape[normal(op, inputs).dim + 1 :]) * source.dtype.itemsize
    return op.name == "index_copy" and slab > 16 and slab % 16 > 0


def slots_out_of_order(op, inputs, outputs):
    if op.name != "index_copy":
        return False
    slots = inputs[1].numpy().ravel() % max(outputs[0].shape[op.dim], 1)
    return bool((np.diff(slots) < 0).any())


def picks_along_texels(op, inputs, outputs):
    return packed_dim(inputs[0]) == normal(op, inputs).dim - len(inputs[0].shape)


def picks_from_batches(op, inputs, outputs):
    return len(inputs[0].shape) == 4 and normal(op, inputs).dim == 0 and packed_dim(outputs[0]) is not None


def repeats_an_index(op, inputs, outputs):
    return op.name == "index_select" and len(set(normal(op, inputs).indices)) < len(op.indices)


def starts_inside_tile_row(op, inputs, outputs):
    source = inputs[0]
    if not isinstance(source.layout, layouts.Tiled) or len(source.shape) < 2:
        return False
    start, _, _ = op.ranges(source.shape)[-2]
    return start % 32 > 0


def narrows_height_shards(op, inputs, outputs):
    return sharding(inputs[0]) == "height" and width(outputs[0]) < width(inputs[0])


FAULTS = [
    Fault("generic-path-inverts-the-order", PERMUTES, not_its_own_inverse, permutes_by_inverse),
    Fault("interleave-of-few-planes", PERMUTES, interleaves_few_planes, copies_flat),
    Fault("short-rows-stored-as-vectors", PERMUTES, short_rows_stay, stores_a_vector_past_the_end),
    Fault("pitch-of-the-first-part", JOINS, unequal_inner_parts, rows_drift),
    Fault("part-of-one-column", JOINS, part_of_one_column, rows_rotated),
    Fault("narrow-concat-into-an-offset-view", JOINS, narrow_concat_into_offset, first_unwritten),
    Fault("channel-tail-of-a-block", REORDERS, partial_channel_block, last_quarter_zeroed),
    Fault("no-reorder-between-blockings", REORDERS, between_blockings, refuses(NotImplementedError, "no such reorder")),
    Fault(
        "halves-packed-in-the-wrong-order",
        REORDERS,
        lambda op, x, y: x[0].dtype.itemsize == 2 and bool(tag(y[0])),
        bytes_swapped,
    ),
    Fault("head-size-of-broken-vectors", CACHE_WRITES, slabs_of_broken_vectors, stores_a_vector_past_the_end),
    Fault("slots-taken-for-sorted", CACHE_WRITES, slots_out_of_order, halves_swapped),
    Fault("index-strides-ignored", CACHE_WRITES, lambda op, x, y: not is_contiguous(x[1]), rows_drift),
    Fault(
        "paired-casts-of-an-odd-count",
        CASTS,
        lambda op, x, y: y[0].dtype in ("float16", "bfloat16") and size(y[0]) % 2 == 1,
        stores_a_vector_past_the_end,
    ),
    Fault(
        "widening-cast-steps-by-the-output",
        CASTS,
        lambda op, x, y: y[0].dtype.itemsize > x[0].dtype.itemsize and size(x[0]) >= 32,
        even_lanes_doubled,
    ),
    Fault(
        "strided-cast-loses-a-bit",
        CASTS,
        lambda op, x, y: x[0].dtype == "float32" and width(x[0]) > 1 and strides(x[0])[-1] > 1,
        lowest_bit_cleared,
    ),
    Fault(
        "mode-ignored-past-block-2",
        SHUFFLES,
        lambda op, x, y: op.mode == "CRD" and op.block > 2,
        takes_other_mode,
    ),
    Fault(
        "zip-of-block-2-at-odd-widths",
        SHUFFLES,
        lambda op, x, y: op.name == "depth_to_space" and op.block == 2 and width(x[0]) % 2 == 1,
        odd_places_unwritten,
    ),
    Fault(
        "batches-or-doubles-shuffled-in-place",
        SHUFFLES,
        lambda op, x, y: x[0].shape[0] > 4 or x[0].dtype == "float64",
        uses_source_as_scratch,
    ),
    Fault("pick-reads-the-wrong-lane", IMAGE_PICKS, picks_along_texels, first_repeated),
    Fault("batch-pick-into-an-image", IMAGE_PICKS, picks_from_batches, last_row_unwritten),
    Fault("repeated-index-written-once", IMAGE_PICKS, repeats_an_index, last_quarter_zeroed),
    Fault("start-inside-a-tile-row", SHARD_SLICES, starts_inside_tile_row, rows_rotated),
    Fault("height-shards-keep-their-pitch", SHARD_SLICES, narrows_height_shards, rows_drift),
    Fault(
        "column-cores-never-started",
        SHARD_SLICES,
        lambda op, x, y: sharding(y[0]) in ("width", "block") and y[0].layout.shard.orientation == "col_major",
        idle,
    ),
]

# Faults to plant together in one backend. Neither condition of a pair implies the other.
PAIRS = [
    ("generic-path-inverts-the-order", "interleave-of-few-planes"),
    ("short-rows-stored-as-vectors", "generic-path-inverts-the-order"),
    ("pitch-of-the-first-part", "part-of-one-column"),
    ("narrow-concat-into-an-offset-view", "pitch-of-the-first-part"),
    ("part-of-one-column", "narrow-concat-into-an-offset-view"),
    ("channel-tail-of-a-block", "halves-packed-in-the-wrong-order"),
    ("no-reorder-between-blockings", "channel-tail-of-a-block"),
    ("head-size-of-broken-vectors", "slots-taken-for-sorted"),
    ("slots-taken-for-sorted", "index-strides-ignored"),
    ("index-strides-ignored", "head-size-of-broken-vectors"),
    ("paired-casts-of-an-odd-count", "widening-cast-steps-by-the-output"),
    ("strided-cast-loses-a-bit", "paired-casts-of-an-odd-count"),
    ("mode-ignored-past-block-2", "zip-of-block-2-at-odd-widths"),
    ("batches-or-doubles-shuffled-in-place", "mode-ignored-past-block-2"),
    ("pick-reads-the-wrong-lane", "repeated-index-written-once"),
    ("batch-pick-into-an-image", "pick-reads-the-wrong-lane"),
    ("repeated-index-written-once", "batch-pick-into-an-image"),
    ("start-inside-a-tile-row", "height-shards-keep-their-pitch"),
    ("column-cores-never-started", "start-inside-a-tile-row"),
    ("height-shards-keep-their-pitch", "column-cores-never-started"),
]
