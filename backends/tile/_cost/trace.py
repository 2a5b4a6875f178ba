"""Runs kernels without data, and records what they ask of the hardware."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tensor_conformance.backends.tile._device.chip import DRAM_ROW_BYTES, Array, Bytes, Chip, Ints
from tensor_conformance.backends.tile._device.core import Core, TileOp
from tensor_conformance.backends.tile._device.l1 import Ring, lay_out
from tensor_conformance.backends.tile._device.placement import FIRST_L1_NODE, NODE_SHIFT, OFFSET_MASK
from tensor_conformance.backends.tile._device.program import CircularBuffer, Gang, Program


class Burst(NamedTuple):
    """One call's transfers, summed for each pair of a member of the gang and a bank, in that order.

    DRAM banks are numbered first, then each core's L1.
    """

    writing: bool
    member: Array
    bank: Array
    transfers: Array
    rows: Array  # distinct DRAM rows in which the transfers start
    size: Array


class Barrier(NamedTuple):
    writing: bool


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


class Stores(NamedTuple):
    """Bytes that each member's processor copies or fills."""

    size: Array


class TileWork(NamedTuple):
    tiles: int


Event: TypeAlias = Burst | Barrier | Acquire | Release | Stores | TileWork


@dataclass(frozen=True)
class GangTrace:
    cores: Array
    events: dict[str, list[Event]]  # by role


def trace_program(chip: Chip, program: Program) -> list[GangTrace]:
    """Without data, no kernel needs to wait for another, so each runs straight to its end."""
    traces = []
    for gang in program.gangs():
        events = {}
        for role, kernel in program.kernels.items():
            core = _Tracer(chip, program, gang)
            for _ in kernel.function(core, **kernel.arguments).__await__():
                raise TypeError("a kernel may await only reserve and wait")
            events[role] = core.events
        traces.append(GangTrace(gang.cores, events))
    return traces


class _Tracer(Core):
    def __init__(self, chip: Chip, program: Program, gang: Gang) -> None:
        super().__init__(chip, gang, lockstep=program.lockstep is not None)
        self.events: list[Event] = []
        self._addresses, _ = lay_out(program)
        self._rings = {
            buffer.name: Ring(buffer, self._addresses[buffer.name])
            for buffer in program.buffers
            if isinstance(buffer, CircularBuffer)
        }

    def read(self, source: Ints, target: Ints, size: Ints, *, where: Ints = True) -> None:
        self._burst(source, target, size, where, writing=False)

    def write(self, source: Ints, target: Ints, size: Ints, *, where: Ints = True) -> None:
        self._burst(target, source, size, where, writing=True)

    def read_barrier(self) -> None:
        self.events.append(Barrier(writing=False))

    def write_barrier(self) -> None:
        self.events.append(Barrier(writing=True))

    def writes_flushed(self) -> None:
        """Costs nothing more: a write has left the core once it is issued."""

    async def reserve(self, buffer: str, pages: int = 1) -> int:
        ring = self._rings[buffer]
        self.events.append(Acquire(buffer, True, ring.producer.moved + pages - ring.buffer.pages))
        return ring.pointer(ring.producer)

    async def wait(self, buffer: str, pages: int = 1) -> int:
        ring = self._rings[buffer]
        self.events.append(Acquire(buffer, False, ring.consumer.moved + pages))
        return ring.pointer(ring.consumer)

    def push(self, buffer: str, pages: int = 1) -> None:
        end = self._rings[buffer].producer
        end.moved += pages
        self.events.append(Release(buffer, True, end.moved))

    def pop(self, buffer: str, pages: int = 1) -> None:
        end = self._rings[buffer].consumer
        end.moved += pages
        self.events.append(Release(buffer, False, end.moved))

    def scratch(self, buffer: str) -> int:
        return self._addresses[buffer]

    def copy(self, source: Ints, target: Ints, size: Ints, *, where: Ints = True) -> None:
        _, _, sizes, member = self._table(source, target, size, where)
        self.events.append(Stores(np.bincount(member, sizes, len(self._cores)).astype(np.int64)))

    def fill(self, target: Ints, word: int, size: Ints, *, where: Ints = True) -> None:
        self.copy(0, target, size, where=where)

    def load(self, source: int, size: int) -> Bytes:
        raise ValueError("the cost model moves no data, so it cannot follow a kernel that loads some")

    def _compute(self, op: TileOp, source: int, target: int, dtype: np.dtype[Any], tiles: int, dest32: bool) -> None:
        self.events.append(TileWork(tiles))

    def _burst(self, remote: Ints, local: Ints, size: Ints, where: Ints, *, writing: bool) -> None:
        address, _, sizes, member = self._table(remote, local, size, where)
        if not sizes.size:
            return
        bank = address >> NODE_SHIFT
        if bank[0] >= FIRST_L1_NODE:
            bank += self.chip.dram_banks - FIRST_L1_NODE
        banks = self.chip.dram_banks + self.chip.cores
        pair = member * banks + bank
        transfers = np.bincount(pair)
        used = transfers.nonzero()[0]
        total = np.bincount(pair, sizes)[used].astype(np.int64)
        rows = np.sort((pair << NODE_SHIFT | address & OFFSET_MASK) & -DRAM_ROW_BYTES)
        opened = np.bincount(rows >> NODE_SHIFT, np.diff(rows, prepend=-1) != 0)[used].astype(np.int64)
        self.events.append(Burst(writing, used // banks, used % banks, transfers[used], opened, total))
