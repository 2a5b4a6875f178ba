"""What a program costs."""

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from tensor_conformance.backends.tile._cost.caveats import caveats_of
from tensor_conformance.backends.tile._cost.constants import FITTED
from tensor_conformance.backends.tile._cost.floorplan import family_of
from tensor_conformance.backends.tile._cost.picture import draw
from tensor_conformance.backends.tile._cost.timeline import Timeline
from tensor_conformance.backends.tile._cost.trace import trace_program
from tensor_conformance.backends.tile._device.chip import WORMHOLE, Chip, require_chip
from tensor_conformance.backends.tile._device.l1 import lay_out
from tensor_conformance.backends.tile._device.memory import Address, Buffer, Memory
from tensor_conformance.backends.tile._device.placement import Placement
from tensor_conformance.backends.tile._device.program import Program

_UNLESS_KNOWN = replace(WORMHOLE)  # a copy, to tell the default from a caller who asks for Wormhole
_LIMITING_SHARE = 0.5  # where no part is busy for this much of the time, latency is the limit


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
    chip: Chip = WORMHOLE
    caveats: tuple[str, ...] = ()
    """Each way in which the program is outside what the model was calibrated on."""
    busy: Mapping[str, float] = field(default_factory=dict, repr=False, compare=False)
    """The share of the duration for which each processor, link and DRAM bank works."""

    @property
    def _verdict(self) -> str:
        """What limits the program, in words."""
        busiest = f"{self.bottleneck}, busy {self.utilization:.0%} of the time"
        return busiest if self.utilization >= _LIMITING_SHARE else f"latency; the busiest part is {busiest}"

    def svg(self) -> str:
        """A picture of the load on links, banks and cores."""
        return draw([self])


def estimate(program: Program, chip: Chip = _UNLESS_KNOWN) -> Cost:
    """Run a program's kernels without data or checks, and time their traffic.

    The chip is that of the program's buffers. Name one to ask what the same transfers would cost there.
    """
    require_chip(chip)
    own_chip, memory = origin_of(program)
    caveats = []
    if chip is _UNLESS_KNOWN:
        chip = own_chip or WORMHOLE
        if own_chip is None:
            caveats.append("nothing in the program tells its chip, so Wormhole is assumed")
    elif own_chip and (own_chip.dram_banks, own_chip.grid) != (chip.dram_banks, chip.grid):
        caveats.append(f"the program was built for {own_chip.name}, whose banks or cores are not those priced")
    if (excess := lay_out(program)[1] - chip.l1_bytes) > 0:
        caveats.append(f"it cannot run: its buffers take {excess:,} bytes more than a core's L1 has")

    trace = trace_program(chip, program, memory)
    timeline = Timeline(chip, trace, FITTED[family_of(chip)])
    # A link stays held a little after its last packet is served.
    busy = {name: min(time / timeline.duration, 1.0) for name, time in timeline.busy.items() if time}
    bottleneck = max(busy, key=timeline.busy.__getitem__, default="nothing")
    visits, is_write = trace.totals.visits, trace.totals.writing == 1
    bank_transfers = np.bincount(visits.node, visits.transfers, chip.dram_banks)[: chip.dram_banks]
    return Cost(
        program=program.name,
        duration_ns=timeline.duration,
        cores=len(program.cores),
        reads=int(visits.transfers[~is_write].sum()),
        writes=int(visits.transfers[is_write].sum()),
        bytes_read=int(visits.size[~is_write].sum()),
        bytes_written=int(visits.size[is_write].sum()),
        dram_bank_transfers=tuple(map(int, bank_transfers)),
        bottleneck=bottleneck,
        utilization=busy.get(bottleneck, 0.0),
        chip=chip,
        caveats=(*caveats, *caveats_of(chip, trace, timeline)),
        busy=busy,
    )


def origin_of(program: Program) -> tuple[Chip | None, Memory | None]:
    """Told by its runtime arguments or its last run; failing that, by a tensor that its kernels know."""
    if program._memory is not None:
        return program._memory.chip, program._memory
    chip = None
    for value in _values_of_kernels(program):
        address = value.address if isinstance(value, Buffer) else value
        memory = address.memory() if isinstance(address, Address) else None
        placement = value.placement if isinstance(value, Buffer) else value
        if memory is not None and chip in (None, memory.chip):
            return memory.chip, memory
        if chip is None and isinstance(placement, Placement):
            chip = placement.chip
    return chip, None


def _values_of_kernels(program: Program) -> Iterator[object]:
    """Compile-time arguments, and then the variables that the functions take from around them."""
    for kernel in program.kernels.values():
        yield from kernel.arguments.values()
    for function in filter(inspect.isfunction, (kernel.function for kernel in program.kernels.values())):
        with suppress(ValueError):  # one of them is not assigned, which is fine while the kernel does not use it
            variables = inspect.getclosurevars(function)
            yield from [*variables.nonlocals.values(), *variables.globals.values()]
