"""Runs kernels without data, and records what they ask of the hardware."""

import random
from collections import defaultdict
from collections.abc import Awaitable, Iterator
from functools import cached_property
from typing import Any, Literal

import numpy as np
import numpy.typing as npt

from tensor_conformance.backends.tile._cost.bursts import Bursts
from tensor_conformance.backends.tile._cost.events import (
    Acquire,
    Barrier,
    Event,
    Flush,
    GangTrace,
    Release,
    TileWork,
    Trace,
    Words,
)
from tensor_conformance.backends.tile._cost.floorplan import NOCS
from tensor_conformance.backends.tile._device.chip import TILE, Array, Bytes, Chip, Ints
from tensor_conformance.backends.tile._device.core import Core, TileOp
from tensor_conformance.backends.tile._device.l1 import Ring, lay_out
from tensor_conformance.backends.tile._device.memory import Memory, describe_address
from tensor_conformance.backends.tile._device.mistakes import Mistakes
from tensor_conformance.backends.tile._device.placement import FIRST_L1_NODE, NODE_SHIFT
from tensor_conformance.backends.tile._device.processor import Processor
from tensor_conformance.backends.tile._device.program import CircularBuffer, Gang, Program
from tensor_conformance.backends.tile._device.scheduler import run_program

_WORD_BYTES = 4


def trace_program(chip: Chip, program: Program, memory: Memory | None = None) -> Trace:
    """Without data, no kernel needs to wait for another, so each runs straight to its end.

    `memory` is looked at only if a kernel loads data.
    """
    program._check_cores(chip)
    bursts, loads = Bursts(chip), Loads(program, memory)
    gangs, sharing = [], set()
    for gang in program.gangs():
        tracers = {role: _Tracer(chip, program, gang, role, bursts, loads) for role in program.kernels}
        gangs.append(GangTrace(gang.cores, {role: tracer.run() for role, tracer in tracers.items()}))
        sharing.update(_sharing_a_noc(gang.cores, [tracer.uses_noc for tracer in tracers.values()]))
    return Trace(program.cores, gangs, bursts.patterns, bursts.repeats, bursts.totals, sharing)


def _sharing_a_noc(cores: Array, uses_noc: list[npt.NDArray[np.bool_]]) -> list[int]:
    uses = np.array(uses_noc, bool).reshape(-1, len(cores), len(NOCS))  # by kernel, core and NoC
    one_kernel_on_both = uses.all(axis=2).any(axis=0)
    two_kernels_on_one = (uses.sum(axis=0) > 1).any(axis=1)
    sharing: list[int] = cores[one_kernel_on_both | two_kernels_on_one].tolist()
    return sharing


class Loads:
    """The bytes that kernels load from L1, which only a run with data can tell.

    It runs the program on a copy of its device's memory, once the first kernel asks.
    """

    def __init__(self, program: Program, memory: Memory | None) -> None:
        self._program = program
        self._memory = memory

    def of(self, first_core: int, role: str) -> Iterator[Bytes]:
        """What one kernel of a gang loads, in order."""
        yield from self._recorded[first_core, role]
        raise ValueError("the kernel loads more than it did a moment ago, so it depends on something besides its data")

    @cached_property
    def _recorded(self) -> dict[tuple[int, str], list[Bytes]]:
        if self._memory is None:
            raise ValueError(
                f"program '{self._program.name}' loads data, and its device is not known: "
                "give it a buffer's address as a runtime argument, or run it once"
            )
        recorded: dict[tuple[int, str], list[Bytes]] = defaultdict(list)

        class Recorder(Processor):
            def load(self, source: int, size: int) -> Bytes:
                data = super().load(source, size)
                recorded[int(self._cores[0]), self._role].append(data.copy())
                return data

        run_program(self._program, self._memory.snapshot(), random.Random(0), Recorder)
        return recorded


class _Tracer(Core):
    def __init__(self, chip: Chip, program: Program, gang: Gang, role: str, bursts: Bursts, loads: Loads) -> None:
        super().__init__(chip, gang, lockstep=program.lockstep is not None)
        self._kernel = program.kernels[role]
        self._mistakes = Mistakes(chip, gang, program._kernel_name(role))
        self._own_noc = int(role == "writer")
        self.uses_noc = np.zeros((len(gang.cores), len(NOCS)), bool)
        self._bursts = bursts
        self._loaded: Iterator[Bytes] = loads.of(int(gang.cores[0]), role)
        self._events: list[Event] = []
        # Calls that follow one another are summed up together, so that a loop costs what one call with arrays does.
        self._calls: list[Array] = []
        self._is_writing = False
        self._addresses, _ = lay_out(program)
        self._rings = {
            buffer.name: Ring(buffer, self._addresses[buffer.name])
            for buffer in program.buffers
            if isinstance(buffer, CircularBuffer)
        }

    def run(self) -> list[Event]:
        try:
            for _ in self._kernel.function(self, **self._kernel.arguments).__await__():
                raise TypeError("a kernel may await only reserve and wait")
        except Exception as error:
            self._mistakes.explain(error)
            raise
        self._mistakes.check_all_awaited()
        self._end_bursts()
        return self._events

    def read(self, source: Ints, target: Ints, size: Ints, *, where: Ints = True, noc: Ints = None) -> None:
        self._transfer(source, target, size, where, noc, writing=False)

    def write(self, source: Ints, target: Ints, size: Ints, *, where: Ints = True, noc: Ints = None) -> None:
        self._transfer(target, source, size, where, noc, writing=True)

    def read_barrier(self) -> None:
        self._record(Barrier(writing=False))

    def write_barrier(self) -> None:
        self._record(Barrier(writing=True))

    def writes_flushed(self) -> None:
        self._record(Flush())

    def reserve(self, buffer: str, pages: int = 1) -> Awaitable[int]:
        return self._mistakes.turn("reserve", buffer, lambda: self._acquire(buffer, pages, producing=True))

    def wait(self, buffer: str, pages: int = 1) -> Awaitable[int]:
        return self._mistakes.turn("wait", buffer, lambda: self._acquire(buffer, pages, producing=False))

    def push(self, buffer: str, pages: int = 1) -> None:
        end = self._ring(buffer).producer
        end.moved += pages
        self._record(Release(buffer, True, end.moved))

    def pop(self, buffer: str, pages: int = 1) -> None:
        end = self._ring(buffer).consumer
        end.moved += pages
        self._record(Release(buffer, False, end.moved))

    def scratch(self, buffer: str) -> int:
        if buffer not in self._addresses:
            raise self._mistakes.error("misuse", f"the program has no scratch '{buffer}'")
        return self._addresses[buffer]

    def copy(self, source: Ints, target: Ints, size: Ints, *, where: Ints = True) -> None:
        self._store("copy", self._table(source, target, size, where))

    def fill(self, target: Ints, word: int, size: Ints, *, where: Ints = True) -> None:
        self._store("fill", self._table(0, target, size, where))

    def load(self, source: int, size: int) -> Bytes:
        self._record(Words([-(-size // _WORD_BYTES)] * len(self._cores), "load"))
        return next(self._loaded)

    def _compute(self, op: TileOp, source: int, target: int, dtype: np.dtype[Any], tiles: int, dest32: bool) -> None:
        self._record(TileWork(tiles, tiles * TILE * TILE * dtype.itemsize))

    async def _acquire(self, buffer: str, pages: int, *, producing: bool) -> int:
        ring = self._ring(buffer)
        end, free_at_start = (ring.producer, ring.buffer.pages) if producing else (ring.consumer, 0)
        self._record(Acquire(buffer, producing, end.moved + pages - free_at_start))
        return ring.pointer(end)

    def _ring(self, buffer: str) -> Ring:
        if buffer not in self._rings:
            raise self._mistakes.error("misuse", f"the program has no circular buffer '{buffer}'")
        return self._rings[buffer]

    def _store(self, verb: Literal["copy", "fill"], table: Array) -> None:
        size, member = table[2:]
        if size.size:
            words = np.bincount(member, -(-size // _WORD_BYTES), len(self._cores))
            self._record(Words(words.astype(np.int64).tolist(), verb))

    def _transfer(self, remote: Ints, local: Ints, size: Ints, where: Ints, noc: Ints, *, writing: bool) -> None:
        self._mistakes.check_noc(noc)
        # The local address does not matter, except that it may be the array that stands for many transfers.
        table = self._table(remote, np.zeros_like(local) + (self._own_noc if noc is None else noc), size, where)
        if writing != self._is_writing:
            self._end_bursts()
        self._is_writing = writing
        if table.size:
            self._calls.append(table)

    def _record(self, event: Event) -> None:
        self._end_bursts()
        self._events.append(event)

    def _end_bursts(self) -> None:
        if self._calls:
            table = self._calls[0] if len(self._calls) == 1 else np.hstack(self._calls)
            self._calls.clear()
            self._check(table)
            self.uses_noc[table[3], table[1]] = True
            self._events += self._bursts.cut(table, self._cores, writing=self._is_writing)

    def _check(self, table: Array) -> None:
        """Checks only that the transfers can be given a route."""
        address, _, size, member = table
        if size.min() < 0:
            raise self._mistakes.error("misuse", f"transfers {size.min()} bytes", member[size.argmin()])
        # Seen as unsigned, a negative number is too large as well.
        node = (address >> NODE_SHIFT).view(np.uint64)
        if (nowhere := (node >= self.chip.dram_banks) & (node - FIRST_L1_NODE >= self.chip.cores)).any():
            fault = f"a transfer on {self.chip.name} names {describe_address(self.chip, address[nowhere.argmax()])}"
            fault += f". It has {self.chip.dram_banks} DRAM banks; a program for another chip must be built anew"
            raise self._mistakes.error("out_of_range", fault, member[nowhere.argmax()])
