"""What a kernel asks of the hardware. Nothing here depends on a fitted constant."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from tensor_conformance.backends.tile._device.chip import Array


class Visits(NamedTuple):
    """A burst's transfers, summed for each node and NoC. DRAM banks are numbered first, then each core's L1."""

    noc: Array
    node: Array
    transfers: Array
    packets: Array
    flits: Array  # of data
    rows: Array  # distinct DRAM rows in which the transfers start
    size: Array


class Pattern(NamedTuple):
    """A few transfers that one core issues back to back. Kernels repeat the same ones many times."""

    core: int
    writing: bool
    data: bytes  # an int64 array with one row a visit, in a form that can be hashed

    @property
    def visits(self) -> Visits:
        return Visits(*np.frombuffer(self.data, np.int64).reshape(-1, len(Visits._fields)).T)


class Burst(NamedTuple):
    """For each member of a gang, the number of its pattern, or `IDLE`."""

    patterns: list[int]


IDLE = -1


class Barrier(NamedTuple):
    writing: bool


class Flush(NamedTuple):
    """Waits until the writes have left the core."""


class Acquire(NamedTuple):
    """A reserve or a wait. It ends when the other end of the ring has handed over `needed` pages in all."""

    buffer: str
    producing: bool
    needed: int


class Release(NamedTuple):
    """A push or a pop, after which this end has handed over `moved` pages in all."""

    buffer: str
    producing: bool
    moved: int


class Words(NamedTuple):
    """For each member, the 32-bit words of L1 that its processor handles."""

    counts: list[int]
    verb: Literal["copy", "fill", "load"]


class TileWork(NamedTuple):
    tiles: int
    size: int  # of them all, in bytes


Event: TypeAlias = Burst | Barrier | Flush | Acquire | Release | Words | TileWork


@dataclass(frozen=True)
class GangTrace:
    cores: Array
    events: dict[str, list[Event]]  # by role


class Totals(NamedTuple):
    """All of a program's visits, with one entry a visit of each pattern. The sums count every repeat."""

    core: Array
    writing: Array
    visits: Visits


@dataclass(frozen=True)
class Trace:
    cores: tuple[int, ...]
    gangs: list[GangTrace]
    patterns: list[Pattern]
    repeats: list[int]  # how often each pattern is issued
    totals: Totals
    sharing: set[int]  # the cores on which a kernel uses both NoCs, or two kernels use the same
