"""The constants of the cost model. benchmarks/tile_cost compares them with the measurements.

A fitted constant's name says what it stands for in the model; its value is no measurement of the hardware.
Clocks, flit sizes, peak DRAM rates and latencies are not fitted: `Chip` has Tenstorrent's published figures.
"""

from dataclasses import dataclass, replace

from tensor_conformance.backends.tile._device.chip import BLACKHOLE, WORMHOLE

# From Tenstorrent's ISA documentation of Wormhole. Blackhole's has the same hop, and the rest is assumed of it.
HOP_CYCLES = 9
BUFFERED_FLITS = 16  # what one virtual channel can hold in a router
COPY_WORD_CYCLES = 5  # a processor's store to L1
LOAD_WORD_CYCLES = 8  # a load whose result is needed at once
PACKED_BYTES_PER_CYCLE = 64  # four packers of 128 bits

OWN_L1_LATENCY_CYCLES = {WORMHOLE: 56, BLACKHOLE: 88}  # tt-metal's figures, beside those of `Chip`


@dataclass(frozen=True)
class Constants:
    """The fitted costs of a chip. The defaults are Wormhole's."""

    # A kernel starts and reads its arguments.
    start_cycles: float = 229
    # A processor works out one packet's address and hands it to the NoC.
    read_issue_cycles: float = 35
    write_issue_cycles: float = 44
    # The same costs this much more where kernels do not keep to a NoC each, and so must share its counters.
    shared_noc_cycles: float = 17
    # A push or a pop, with the wait or reserve before it.
    handover_cycles: float = 31
    # A processor fills one word. This is too low: the kernels that were timed leave padding alone that ours fill.
    fill_word_cycles: float = 0.47

    # One op goes through the unpacker, the math unit and the packer, besides the time of its bytes.
    tile_op_cycles: float = 190

    # In packet times: how long a packet waits where two saturated streams join, and a write at a saturated bank.
    merge_stall: float = 1.18
    bank_stall: float = 0.32
    # In packet times: up to this long, a wait for links and a wait for a bank add up. Longer ones mostly overlap.
    shallow_queue: float = 16

    # The share of its peak rate that a bank reaches while it only reads or only writes. This value is documented.
    dram_efficiency: float = 0.92
    # The share of time that is added where half of its bytes are writes.
    dram_turnaround: float = 0.35
    # A bank turns to another core's stream.
    dram_visit_ns: float = 1.8
    # A bank carries out one command, however few its bytes.
    dram_read_ns: float = 5
    dram_write_ns: float = 10.7
    # A bank opens a row.
    row_open_ns: float = 2.8
    # A core's reads open two rows of one bank back to back, so the second cannot overlap with the first.
    row_conflict_ns: float = 19.3


# What Blackhole's measurements tell apart. Its rate in `Chip` is already below the bus's, so turnarounds do not show.
ON_BLACKHOLE = {"write_issue_cycles": 35, "dram_efficiency": 0.95, "dram_turnaround": 0}

FITTED = {WORMHOLE: Constants(), BLACKHOLE: replace(Constants(), **ON_BLACKHOLE)}
