"""What a program costs."""

from dataclasses import dataclass

import numpy as np

from tensor_conformance.backends.tile._cost.constants import FITTED
from tensor_conformance.backends.tile._cost.timeline import Timeline
from tensor_conformance.backends.tile._cost.trace import Burst, trace_program
from tensor_conformance.backends.tile._device.chip import WORMHOLE, Chip
from tensor_conformance.backends.tile._device.program import Program


@dataclass(frozen=True)
class Cost:
    """A program's simulated duration, and the traffic behind it."""

    program: str
    duration_ns: float
    cores: int
    reads: int
    writes: int
    bytes_read: int
    bytes_written: int
    dram_bank_transfers: tuple[int, ...]
    """Reads plus writes at each DRAM bank."""
    bottleneck: str
    """The resource that works for the longest time."""
    utilization: float
    """The bottleneck's share of the duration. Where it is low, the program mostly waits for latency."""


def estimate(program: Program, chip: Chip = WORMHOLE) -> Cost:
    """Run a program's kernels without data or checks, and time their traffic."""
    traces = trace_program(chip, program)
    timeline = Timeline(chip, traces, FITTED)
    bursts = [event for trace in traces for events in trace.events.values() for event in events if type(event) is Burst]
    bank_transfers = np.zeros(chip.dram_banks + chip.cores, np.int64)
    for burst in bursts:
        np.add.at(bank_transfers, burst.bank, burst.transfers)
    bottleneck, busy = max(timeline.busy.items(), key=lambda item: item[1], default=("nothing", 0.0))
    return Cost(
        program=program.name,
        duration_ns=timeline.duration,
        cores=len(program.cores),
        reads=sum(int(burst.transfers.sum()) for burst in bursts if not burst.writing),
        writes=sum(int(burst.transfers.sum()) for burst in bursts if burst.writing),
        bytes_read=sum(int(burst.size.sum()) for burst in bursts if not burst.writing),
        bytes_written=sum(int(burst.size.sum()) for burst in bursts if burst.writing),
        dram_bank_transfers=tuple(bank_transfers[: chip.dram_banks].tolist()),
        bottleneck=bottleneck,
        utilization=busy / timeline.duration if busy else 0.0,
    )
