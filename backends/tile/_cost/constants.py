"""The fitted constants of the cost model. benchmarks/tile_cost/fit.py fits them."""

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
