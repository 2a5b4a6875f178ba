"""Faults that were written without sight of the learner, and that it has been tuned on since."""

from dataclasses import replace
from math import prod

import numpy as np

from benchmarks.triggers.early import VIEWS, altered, is_contiguous, normal, overruns, row, strides, width
from benchmarks.triggers.modelled import Fault, right
from tensor_conformance import layouts

TRANSPOSES = row("permute", "transpose")
SLICES = row("slice", layouts=VIEWS)
TEXEL_JOINS = row("concat", "split", layouts=[layouts.Texture])
PADS = row("pad", pad_modes=["constant", "reflect", "edge"])
PAGED_COPIES = row("copy_offset", layouts=[layouts.RowMajor, layouts.Tiled])
LOOKUPS = row("take", "gather")
ROTATIONS = row("roll", "flip")
VIEW_COPIES = row("clone", "expand", "repeat", layouts=VIEWS, negative_strides=True)


def size(tensor):
    return prod(tensor.shape)


def row_bytes(tensor):
    return width(tensor) * tensor.dtype.itemsize


def is_tiled(tensor):
    return isinstance(tensor.layout, layouts.Tiled)


# Damage.


def unwritten(part):
    """A kernel that skips the elements of its first output that `part` picks, given their flat positions."""

    def change(result, before):
        positions = np.arange(result.size).reshape(result.shape)
        return np.where(part(positions), before, result)

    return altered(change)


tail_unwritten = unwritten(lambda at: at >= (at.size - 1) // 4 * 4)
second_half_unwritten = unwritten(lambda at: at >= at.size // 2)
last_column_unwritten = unwritten(lambda at: (at + 1) % max(prod(at.shape[-1:]), 1) == 0)
off_by_one = altered(lambda result, _: np.roll(result, -1))
backwards = altered(lambda result, _: result.ravel()[::-1])
column_major = altered(lambda result, _: result.ravel("F"))
first_repeated = altered(lambda result, _: np.repeat(result.ravel()[:1], result.size))


@altered
def pairs_swapped(result, _):
    return result.ravel()[np.minimum(np.arange(result.size) ^ 1, result.size - 1)]


@altered
def upper_half_lost(result, _):
    data = result.ravel().view(np.uint8).reshape(result.size, result.itemsize)
    data[:, result.itemsize // 2 :] = 0
    return data.view(result.dtype)


@altered
def subnormals_flushed(result, _):
    if result.dtype.kind != "f":
        return result
    with np.errstate(invalid="ignore"):
        return np.where(np.abs(result) < np.finfo(result.dtype).tiny, np.zeros_like(result), result)


def underruns(op, inputs, outputs):
    right(op, inputs, outputs)
    out = outputs[0]
    out.allocation[out.offset - 1] = inputs[0].allocation[inputs[0].offset]


def launch_fails(op, inputs, outputs):
    raise RuntimeError("invalid launch configuration")


def asserts(op, inputs, outputs):
    raise AssertionError("unexpected arguments")


def reads_densely(op, inputs, outputs):
    source = inputs[0]
    start = getattr(source.layout, "offset", 0)
    values = source.storage.take(np.arange(start, start + size(source)), mode="wrap").reshape(source.shape)
    outputs[0].assign(values[(*map(slice, op.starts, op.stops, op.steps), ...)])


def pads_with_zero(op, inputs, outputs):
    right(replace(op, value=0, mode="constant"), inputs, outputs)


def clears_destination(op, inputs, outputs):
    outputs[0].assign(np.zeros(outputs[0].shape, outputs[0].dtype))
    right(op, inputs, outputs)


# Conditions.


def merged_extents(op, source):
    """The output's extents, once extents of 1 are dropped and dims that stay neighbours are merged."""
    op, order = normal(op, [source]), list(range(len(source.shape)))
    if op.name == "permute":
        order = op.dims
    else:
        order[op.dim0], order[op.dim1] = op.dim1, op.dim0
    long = [dim for dim, n in enumerate(source.shape) if n != 1]
    extents, previous = [], None
    for place in [long.index(dim) for dim in order if dim in long]:
        extent = source.shape[long[place]]
        extents.append(extents.pop() * extent if place - 1 == previous else extent)
        previous = place
    return extents


def ragged_matrix(op, inputs, outputs):
    extents = merged_extents(op, inputs[0])
    return len(extents) == 2 and min(extents) >= 4 and any(n % 4 for n in extents)


def backward_stride(op, inputs, outputs):
    return any(step < -1 and count > 1 for _, count, step in op.ranges(inputs[0].shape))


def stop_past_row_end(op, inputs, outputs):
    return any(stop is not None and stop > width(inputs[0]) for stop in op.stops[-1:])


def seam_inside_texel(op, inputs, outputs):
    whole, parts = (outputs[0], inputs) if op.name == "concat" else (inputs[0], outputs)
    dim = normal(op, inputs).dim - len(whole.shape)
    packed = {"width": -1, "height": -2, "channels": -3}[whole.layout.packed]
    return dim == packed and any(part.shape[dim] % 4 for part in parts[:-1])


def batches_of_partial_texels(op, inputs, outputs):
    out = outputs[0]
    return out.layout.packed == "channels" and len(out.shape) == 4 and out.shape[0] > 1 and out.shape[1] % 4 > 0


def reflects_twice(op, inputs, outputs):
    sides = zip(op.before, op.after, inputs[0].shape, strict=True)
    return op.mode == "reflect" and any(max(before, after) >= max(n, 1) for before, after, n in sides)


def box_crosses_face(op, inputs, outputs):
    return is_tiled(inputs[0]) and op.src_offset[-1] % 16 + op.extent[-1] > 16


def box_ends_inside_tile(op, inputs, outputs):
    end = op.dst_offset[-1] + op.extent[-1]
    return is_tiled(outputs[0]) and end % 32 > 0 and end < width(outputs[0])


def rows_of_whole_vectors(op, inputs, outputs):
    inner = prod(inputs[0].shape[normal(op, inputs).dim + 1 :]) * inputs[0].dtype.itemsize
    return op.name == "take" and inner >= 16 and inner % 16 == 0


def shift_past_extent(op, inputs, outputs):
    shape = inputs[0].shape
    return op.name == "roll" and any(abs(by) > shape[dim] for dim, by in zip(op.dims, op.shifts, strict=True))


def bytes_moved_within_rows(op, inputs, outputs):
    source = inputs[0]
    return source.dtype.itemsize == 1 and len(source.shape) - 1 in normal(op, inputs).dims and width(source) >= 4


def steps_backwards(tensor):
    return any(n > 1 and stride < 0 for n, stride in zip(tensor.shape, strides(tensor), strict=True))


FAULTS = [
    Fault("ragged-4x4-blocks", TRANSPOSES, ragged_matrix, last_column_unwritten),
    Fault("four-merged-dims", TRANSPOSES, lambda op, x, y: len(merged_extents(op, x[0])) >= 4, column_major),
    Fault(
        "doubles-through-word-scratch",
        TRANSPOSES,
        lambda op, x, y: x[0].dtype.itemsize == 8 and size(x[0]) >= 64,
        upper_half_lost,
    ),
    Fault("backward-step-over-one", SLICES, backward_stride, backwards),
    Fault(
        "unit-steps-taken-for-dense",
        SLICES,
        lambda op, x, y: all(step == 1 for step in op.steps) and not is_contiguous(x[0]),
        reads_densely,
    ),
    Fault("row-stop-not-clamped", SLICES, stop_past_row_end, overruns),
    Fault("seam-inside-a-texel", TEXEL_JOINS, seam_inside_texel, off_by_one),
    Fault("batches-of-partial-texels", TEXEL_JOINS, batches_of_partial_texels, second_half_unwritten),
    Fault(
        "too-many-or-empty-bindings",
        TEXEL_JOINS,
        lambda op, x, y: op.name == "concat" and (len(x) > 4 or any(size(part) == 0 for part in x)),
        launch_fails,
    ),
    Fault("reflection-past-the-far-edge", PADS, reflects_twice, pads_with_zero),
    Fault(
        "wide-fill-by-memset",
        PADS,
        lambda op, x, y: op.mode == "constant" and op.value != 0 and x[0].dtype.itemsize > 1,
        pads_with_zero,
    ),
    Fault(
        "left-pad-misaligns-stores",
        PADS,
        lambda op, x, y: row_bytes(x[0]) >= 16 and sum(op.before[-1:]) * x[0].dtype.itemsize % 16 > 0,
        underruns,
    ),
    Fault("read-across-a-face", PAGED_COPIES, box_crosses_face, pairs_swapped),
    Fault("partial-tile-not-read-back", PAGED_COPIES, box_ends_inside_tile, clears_destination),
    Fault(
        "unaligned-dram-pages",
        PAGED_COPIES,
        lambda op, x, y: x[0].layout == layouts.RowMajor("dram") and row_bytes(x[0]) % 32 > 0,
        off_by_one,
    ),
    Fault("vector-lookup-drops-the-last", LOOKUPS, rows_of_whole_vectors, tail_unwritten),
    Fault(
        "long-indices-on-the-last-axis",
        LOOKUPS,
        lambda op, x, y: x[1].dtype == "int64" and normal(op, x).dim == len(x[0].shape) - 1,
        first_repeated,
    ),
    Fault(
        "gather-grid-sized-by-source",
        LOOKUPS,
        lambda op, x, y: op.name == "gather" and size(y[0]) > size(x[0]),
        tail_unwritten,
    ),
    Fault("shift-not-reduced", ROTATIONS, shift_past_extent, asserts),
    Fault("byte-shuffle-within-rows", ROTATIONS, bytes_moved_within_rows, pairs_swapped),
    Fault(
        "three-axes-or-a-negative-one",
        ROTATIONS,
        lambda op, x, y: len(op.dims) >= 3 or any(dim < 0 for dim in op.dims),
        off_by_one,
    ),
    Fault(
        "unsigned-strides",
        VIEW_COPIES,
        lambda op, x, y: steps_backwards(x[0]) or steps_backwards(y[0]),
        backwards,
    ),
    Fault(
        "last-block-of-256-dropped",
        VIEW_COPIES,
        lambda op, x, y: size(y[0]) > 256 and size(y[0]) % 256 > 0,
        unwritten(lambda at: at >= (at.size - 1) // 256 * 256),
    ),
    Fault(
        "strided-floats-flushed",
        VIEW_COPIES,
        lambda op, x, y: x[0].dtype in ("float16", "float32") and not is_contiguous(y[0]),
        subnormals_flushed,
    ),
]

# Faults to plant together in one backend. Neither condition of a pair implies the other.
PAIRS = [
    ("ragged-4x4-blocks", "doubles-through-word-scratch"),
    ("four-merged-dims", "doubles-through-word-scratch"),
    ("ragged-4x4-blocks", "four-merged-dims"),
    ("backward-step-over-one", "unit-steps-taken-for-dense"),
    ("row-stop-not-clamped", "unit-steps-taken-for-dense"),
    ("seam-inside-a-texel", "batches-of-partial-texels"),
    ("too-many-or-empty-bindings", "seam-inside-a-texel"),
    ("reflection-past-the-far-edge", "wide-fill-by-memset"),
    ("left-pad-misaligns-stores", "wide-fill-by-memset"),
    ("read-across-a-face", "partial-tile-not-read-back"),
    ("read-across-a-face", "unaligned-dram-pages"),
    ("unaligned-dram-pages", "partial-tile-not-read-back"),
    ("vector-lookup-drops-the-last", "gather-grid-sized-by-source"),
    ("long-indices-on-the-last-axis", "gather-grid-sized-by-source"),
    ("vector-lookup-drops-the-last", "long-indices-on-the-last-axis"),
    ("byte-shuffle-within-rows", "three-axes-or-a-negative-one"),
    ("shift-not-reduced", "three-axes-or-a-negative-one"),
    ("unsigned-strides", "last-block-of-256-dropped"),
    ("strided-floats-flushed", "unsigned-strides"),
    ("last-block-of-256-dropped", "strided-floats-flushed"),
]
