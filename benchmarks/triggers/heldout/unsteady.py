"""Faults with undefined behaviour: the same call ends differently from run to run, or harms a later one."""

import os
import signal
from math import prod

from benchmarks.triggers.first import VIEWS, row
from benchmarks.triggers.fresh.unsteady import frees_old_scratch, overruns_its_scratch
from benchmarks.triggers.heldout.arguments import row_bytes
from benchmarks.triggers.heldout.views import long_strides
from benchmarks.triggers.modelled import Fault
from benchmarks.triggers.reported import raising, source_read_densely


def source_is_a_broadcast(op, inputs, outputs):
    """After rMLX 479: a broadcast is read as one run of its logical size, which goes past the end of its buffer."""
    return prod(inputs[0].shape) > 0 and 0 in long_strides(inputs[0])


def hits_an_unmapped_page_or_not(op, inputs, outputs):
    if os.urandom(1)[0] % 2:
        signal.raise_signal(signal.SIGSEGV)
    source_read_densely(op, inputs, outputs)


def repeats_an_unaligned_row(op, inputs, outputs):
    """After tt-metal 46845: the buffer for repeating the last dim lacks the room that aligning a row takes."""
    return prod(outputs[0].shape) > 0 and op.repeats[-1] > 1 and row_bytes(inputs[0]) % 16 != 0


UNSTEADY = [
    Fault(
        "broadcast-read-crashes-or-is-wrong",
        row("reshape", layouts=VIEWS),
        source_is_a_broadcast,
        source_read_densely,
        deadly=hits_an_unmapped_page_or_not,
    ),
    Fault(
        "row-buffer-overrun-kills-a-later-call",
        row("repeat", min_rank=1),
        repeats_an_unaligned_row,
        raising("heap-buffer-overflow"),
        deadly=overruns_its_scratch,
        before_each_call=frees_old_scratch,
    ),
]
