"""The hardware figures of each chip, and how work is split over its cores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[np.int64]
Bytes: TypeAlias = npt.NDArray[np.uint8]
# An int, or an integer array with one value a transfer or a core. Kernels mix the two freely.
Ints: TypeAlias = Any

TILE = 32
FACE = 16
L1_ALIGNMENT = 16
# No document gives the firmware's share of L1 or the size of a DRAM row, so these figures are the model's own.
FIRMWARE_BYTES = 100 * 1024
DRAM_ROW_BYTES = 2048


def ceil_div(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return ceil_div(value, multiple) * multiple


@dataclass(frozen=True, kw_only=True)
class Chip:
    """A chip's figures. Cores are numbered column by column."""

    name: str
    grid: tuple[int, int]
    l1_bytes: int
    dram_banks: int
    dram_bank_bytes: int
    dram_alignment: int
    clock_ghz: float
    flit_bytes: int
    dram_bank_gb_per_s: float
    dram_latency_cycles: int
    l1_latency_cycles: int

    @property
    def cores(self) -> int:
        return self.grid[0] * self.grid[1]

    def core_name(self, core: int) -> str:
        x, y = divmod(int(core), self.grid[1])
        return f"core ({x},{y})"


WORMHOLE = Chip(
    name="wormhole",
    grid=(8, 8),
    l1_bytes=1_499_136,
    dram_banks=12,
    dram_bank_bytes=2**30,
    dram_alignment=32,
    clock_ghz=1.0,
    flit_bytes=32,
    dram_bank_gb_per_s=24.0,
    dram_latency_cycles=358,
    l1_latency_cycles=259,
)
BLACKHOLE = Chip(
    name="blackhole",
    grid=(13, 10),
    l1_bytes=1_572_864,
    dram_banks=8,
    dram_bank_bytes=2**32,
    dram_alignment=64,
    clock_ghz=1.35,
    flit_bytes=64,
    dram_bank_gb_per_s=55.0,
    dram_latency_cycles=529,
    l1_latency_cycles=403,
)
CHIPS = {chip.name: chip for chip in (WORMHOLE, BLACKHOLE)}


def require_chip(chip: object) -> None:
    if not isinstance(chip, Chip):
        raise TypeError(f"the chip must be a Chip, such as WORMHOLE or BLACKHOLE, not {chip!r}")


class Work(NamedTuple):
    """The cores that have work, with each one's first unit and number of units."""

    cores: Sequence[int]
    start: Array
    count: Array  # type: ignore[assignment]  # hides tuple.count


def split_work(chip: Chip, units: int, *, row_wise: bool = False, max_cores: int | None = None) -> Work:
    """Give consecutive units to as many cores as possible. The first cores take one more than the rest.

    Cores are taken column by column, as tt-metal does by default. A column shares its links to DRAM, so where only
    some cores have work, `row_wise` is faster.
    """
    require_chip(chip)
    if units < 0:
        raise ValueError(f"units must be 0 or more, not {units}")
    if max_cores is not None and max_cores < 1:
        raise ValueError(f"max_cores must be at least 1, not {max_cores}")
    used = min(units, chip.cores, max_cores or chip.cores)
    each, extra = divmod(units, max(used, 1))
    count = each + (np.arange(used) < extra).astype(np.int64)
    width, height = chip.grid
    cores = [n % width * height + n // width for n in range(used)] if row_wise else range(used)
    return Work(cores, np.cumsum(count) - count, count)
