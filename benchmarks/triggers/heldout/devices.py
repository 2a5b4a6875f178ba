"""Faults in blocked, paged and tiled layouts."""

import numpy as np

from benchmarks.triggers.first import normal, overruns, row, width
from benchmarks.triggers.heldout.arguments import row_bytes
from benchmarks.triggers.reported import raising, reported, result_of
from tensor_conformance import layouts

PAGED = [layouts.RowMajor, layouts.Tiled]


def untilizes_an_odd_width(op, inputs, outputs):
    """tt-metal 14958: tiles are unpadded only into rows of an even width."""
    leaves_tiles = isinstance(inputs[0].layout, layouts.Tiled) and isinstance(outputs[0].layout, layouts.RowMajor)
    return leaves_tiles and width(inputs[0]) % 2 == 1


def moves_a_last_dim_of_one(op, inputs, outputs):
    """pytorch2.0_ttnn 377: a permute in tiles fails where it moves a last dim of 1."""
    source = inputs[0]
    moves_the_last = normal(op, inputs).dims[-1] != len(source.shape) - 1
    return isinstance(source.layout, layouts.Tiled) and width(source) == 1 and moves_the_last


def index_rows_go_to_several_cores(op, inputs, outputs):
    """tt-metal 55450: the program for index rows of more than 1,920 gets about half of the elements wrong."""
    return width(inputs[1]) > 1920


def second_half_repeats_the_first(op, inputs, outputs):
    result, half = result_of(op, inputs, outputs), width(outputs[0]) // 2
    result[..., -half:] = result[..., :half]
    outputs[0].assign(result)


def ragged_parts_fill_whole_blocks(op, inputs, outputs):
    """OpenVINO 34506: only the output's channels are checked to be whole blocks. The report's blocks are of 16."""
    return normal(op, inputs).dim == 1 and outputs[0].shape[1] % 4 == 0 and any(part.shape[1] % 4 for part in inputs)


def joins_the_padding_too(op, inputs, outputs):
    padded = [np.pad(part.numpy(), [(0, 0), (0, -part.shape[1] % 4), (0, 0), (0, 0)]) for part in inputs]
    outputs[0].assign(np.concatenate(padded, axis=1)[:, : outputs[0].shape[1]])


def repeats_rows_of_an_odd_height(op, inputs, outputs):
    """tt-metal 14516: to repeat the last dim it is swapped with the height, and rows of halves must be whole words."""
    source = inputs[0]
    return op.repeats[-1] > 1 and source.dtype.itemsize == 2 and source.shape[-2] % 2 == 1


def misaligned_row_outgrows_its_slot(op, inputs, outputs):
    """tt-metal 57363: a row is read from the aligned address before its start, into a slot sized for the row alone."""
    source = inputs[0]
    lead = op.ranges(source.shape)[-1][0] * source.dtype.itemsize % 32
    return op.steps[-1] == 1 and lead > -row_bytes(outputs[0]) % 32


FAULTS = [
    reported(
        "odd-width-not-untilized",
        row("clone", layouts=PAGED, max_rank=4),
        untilizes_an_odd_width,
        raising("TT_FATAL: Can only unpad to row major tensor of even width"),
    ),
    reported(
        "unit-width-not-permuted",
        row("permute", layouts=PAGED, mixed_layouts=False, max_rank=4),
        moves_a_last_dim_of_one,
        raising("TT_FATAL: normalized_index >= 0 and normalized_index < rank"),
    ),
    reported(
        "wide-index-rows-half-wrong",
        row("gather", layouts=[layouts.RowMajor], max_rank=2),
        index_rows_go_to_several_cores,
        second_half_repeats_the_first,
    ),
    reported(
        "only-the-sum-of-channels-checked",
        row("concat", layouts=[layouts.Tagged("aBcd4b")], min_rank=4, max_rank=4),
        ragged_parts_fill_whole_blocks,
        joins_the_padding_too,
    ),
    reported(
        "odd-height-breaks-a-repeat",
        row("repeat", layouts=[layouts.Tiled], min_rank=2, max_rank=4),
        repeats_rows_of_an_odd_height,
        raising("TT_FATAL: for elements of 2 bytes the innermost dimension must align to 2"),
    ),
    reported(
        "misaligned-row-overflows-its-slot",
        row("slice", layouts=[layouts.RowMajor], negative_steps=False, max_rank=4),
        misaligned_row_outgrows_its_slot,
        overruns,
    ),
]
