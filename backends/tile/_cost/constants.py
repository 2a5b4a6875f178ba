"""The fitted constants of the cost model. benchmarks/tile_cost/fit.py fits them.

A name says what the constant stands for in the model, and its value is no measurement of the hardware. The measured
rows hardly tell `compute_start_cycles` from `tile_op_cycles`. Those of the recursive variant are sums over chains of
transposes, in which errors partly cancel, so the model is less exact for one transpose than for a chain.

Clocks, flit sizes, peak DRAM rates and latencies are not fitted: `Chip` has Tenstorrent's published figures.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Constants:
    # A processor works out one transfer's address and hands it to the NoC.
    read_issue_cycles: float = 96
    write_issue_cycles: float = 61
    # A bank's NoC port takes in one request. Reads and writes come over different NoCs, so it has a port for each.
    port_request_cycles: float = 6.4
    # The share of a DRAM bank's peak rate that streaming data gets.
    dram_efficiency: float = 0.65
    # A DRAM bank opens a row.
    row_open_ns: float = 13
    # A core's reads open two rows of one bank back to back, so the second cannot overlap with the first.
    row_conflict_ns: float = 25
    # The compute engine is configured, once a program.
    compute_start_cycles: float = 400
    # One tile is tilized, transposed or untilized.
    tile_op_cycles: float = 70


FITTED = Constants()
