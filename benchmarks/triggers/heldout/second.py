"""For each fault another in the same row, with a condition of its own and the same kind of damage."""

from benchmarks.triggers.first import overruns
from benchmarks.triggers.fresh.second import (
    ABORT,
    last_repeats_the_first,
    many_rows,
    odd_count_of_halves,
    out_of_resources,
    over_a_staging_buffer,
    row_one_past_a_vector,
    row_over_a_warp,
    shifted_by_one,
    wide_elements,
)
from benchmarks.triggers.heldout import arguments, devices, signatures, views
from benchmarks.triggers.heldout.arguments import row_bytes
from benchmarks.triggers.heldout.unsteady import UNSTEADY
from benchmarks.triggers.modelled import Fault, right
from benchmarks.triggers.reported import aborts, raising, result_of


def row_of_whole_vectors(op, inputs, outputs):
    return row_bytes(outputs[0]) % 16 == 0


def overruns_with_zeros(op, inputs, outputs):
    """For an op whose first input is not of the output's dtype."""
    right(op, inputs, outputs)
    out = outputs[0]
    out.allocation[out.offset + out.storage.size :][:1] = 0


def returns_a_vector(op, inputs, outputs):
    outputs[0].assign(result_of(op, inputs, outputs).ravel())


_PLANS = {
    "reversed-view-blamed-on-memory": (row_over_a_warp, out_of_resources),
    "pairs-loaded-from-a-stepped-column": (over_a_staging_buffer, raising(ABORT), aborts(ABORT)),
    "column-copied-by-memcpy": (wide_elements, shifted_by_one),
    "cast-forgets-the-offset": (row_one_past_a_vector, shifted_by_one),
    "starts-in-storage-order": (odd_count_of_halves, shifted_by_one),
    "flip-writes-with-source-strides": (wide_elements, overruns),
    "second-reversal-gives-zeros": (many_rows, shifted_by_one),
    "unit-stride-takes-the-copy-path": (row_over_a_warp, last_repeats_the_first),
    "block-zeroed-for-its-stride": (many_rows, overruns_with_zeros),
    "query-strides-from-sizes": (over_a_staging_buffer, shifted_by_one),
    "capacity-never-enforced": (row_over_a_warp, overruns),
    "first-block-stored-again": (row_one_past_a_vector, shifted_by_one),
    "expert-scales-taken-for-padded": (row_of_whole_vectors, shifted_by_one),
    "repeat-is-only-expand": (wide_elements, shifted_by_one),
    "far-reflection-is-zero": (over_a_staging_buffer, shifted_by_one),
    "rank-added-to-a-negative-index": (row_over_a_warp, shifted_by_one),
    "start-scaled-by-the-step": (odd_count_of_halves, shifted_by_one),
    "shift-of-one-row-is-constant": (row_one_past_a_vector, last_repeats_the_first),
    "small-part-read-at-the-output-offset": (many_rows, shifted_by_one),
    "shuffle-takes-distant-channels": (wide_elements, shifted_by_one),
    "squeeze-from-the-end-refused": (many_rows, out_of_resources),
    "long-indices-read-as-words": (odd_count_of_halves, shifted_by_one),
    "pixel-over-the-channel-limit": (odd_count_of_halves, out_of_resources),
    "new-dims-of-a-repeat-dropped": (many_rows, returns_a_vector),
    "odd-width-not-untilized": (over_a_staging_buffer, out_of_resources),
    "unit-width-not-permuted": (wide_elements, out_of_resources),
    "wide-index-rows-half-wrong": (odd_count_of_halves, shifted_by_one),
    "only-the-sum-of-channels-checked": (row_over_a_warp, shifted_by_one),
    "odd-height-breaks-a-repeat": (row_one_past_a_vector, out_of_resources),
    "misaligned-row-overflows-its-slot": (many_rows, overruns),
    "broadcast-read-crashes-or-is-wrong": (row_one_past_a_vector, shifted_by_one),
    "row-buffer-overrun-kills-a-later-call": (many_rows, raising(ABORT), aborts(ABORT)),
}

SECOND = {
    fault.name: Fault(f"beside-{fault.name}", fault.row, *_PLANS[fault.name])
    for fault in (*views.FAULTS, *signatures.FAULTS, *arguments.FAULTS, *devices.FAULTS, *UNSTEADY)
}
