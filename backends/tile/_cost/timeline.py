"""Replays a trace against a clock, with a queue at every bank.

Each kernel of each core is a generator with a clock of its own. It runs ahead until it needs a bank, and then yields
its time, so that banks serve the cores in the order of arrival. Circular buffers pass times from kernel to kernel.

A processor issues one transfer after another, and a barrier ends one latency after the last of them is served. A bank
has a queue at its read port, at its write port and at its DRAM channel, where reads overtake queued writes. The model
sees no shape and no permutation: cores that pile onto a few banks are slow because they queue there.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np

from tensor_conformance.backends.tile._cost.constants import Constants
from tensor_conformance.backends.tile._cost.trace import Acquire, Barrier, Burst, Event, GangTrace, Release, Stores
from tensor_conformance.backends.tile._device.chip import Chip
from tensor_conformance.backends.tile._device.errors import SanitizerError

_PROCESSOR_BYTES_PER_CYCLE = 4  # in copies and fills: one 32-bit word. Assumed, not fitted.

# Yields the time at which it needs the banks, or None while it waits on a circular buffer.
Actor: TypeAlias = Iterator[float | None]


class _Demand(NamedTuple):
    """A burst in nanoseconds. Member m issues for `issue[m]`, and makes the visits from `first[m]` to the next's."""

    writing: bool
    issue: list[float]
    first: list[int]
    visits: list[tuple[int, float, float]]  # bank, time at its port, time at its DRAM channel
    latency: float


class _Busy(NamedTuple):
    """Work on the core itself, in nanoseconds a member."""

    time: list[float]


_Step: TypeAlias = _Demand | _Busy | Barrier | Acquire | Release


@dataclass
class _RingEnd:
    handed_at: list[float] = field(default_factory=lambda: [0.0])  # when this end had handed over n pages
    waiter: int | None = None


class Timeline:
    """One program's run. `busy` holds the nanoseconds that each resource works."""

    def __init__(self, chip: Chip, traces: list[GangTrace], constants: Constants) -> None:
        self._chip = chip
        self._constants = constants
        banks = chip.dram_banks + chip.cores
        # The times at which each bank's read port, write port and channel are free, and its queued reads are done.
        self._ports = [0.0] * banks, [0.0] * banks
        self._channel = [0.0] * banks
        self._reads_done = [0.0] * banks
        self._load = np.zeros((3, banks))
        self._actors: dict[int, tuple[str, Actor]] = {}
        self._runnable: list[int] = []
        self.duration = 0.0
        self.busy: dict[str, float] = {}

        numbers = count()
        for trace in traces:
            steps = {role: self._price(events, len(trace.cores)) for role, events in trace.events.items()}
            for member, core in enumerate(trace.cores):
                ends: dict[tuple[str, bool], _RingEnd] = defaultdict(_RingEnd)
                for role in steps:
                    number, name = next(numbers), f"the {role} of {chip.core_name(core)}"
                    self._actors[number] = name, self._act(number, name, steps[role], member, ends)
        self._run()
        for bank in np.flatnonzero(self._load.any(axis=0)):
            l1 = int(bank) - chip.dram_banks
            name = f"DRAM bank {bank}" if l1 < 0 else f"the L1 of {chip.core_name(l1)}"
            parts = f"the read port of {name}", f"the write port of {name}", name
            self.busy.update(zip(parts, self._load[:, bank].tolist(), strict=True))

    def _run(self) -> None:
        arrivals = [(0.0, number) for number in self._actors]
        while arrivals or self._runnable:
            number = self._runnable.pop() if self._runnable else heapq.heappop(arrivals)[1]
            time = next(self._actors[number][1], None)
            if time is not None:
                heapq.heappush(arrivals, (time, number))
        if self._actors:
            stuck = ", ".join(name for name, _ in list(self._actors.values())[:3])
            raise SanitizerError("deadlock", f"{stuck} can never go on; run the program on a Device to see why")

    def _act(
        self, number: int, name: str, steps: list[_Step], member: int, ends: dict[tuple[str, bool], _RingEnd]
    ) -> Actor:
        now = working = 0.0
        landed = [0.0, 0.0]  # when this kernel's reads and its writes will be complete
        for step in steps:
            if type(step) is Acquire:
                other = ends[step.buffer, not step.producing]
                while len(other.handed_at) <= step.needed:
                    other.waiter = number
                    yield None
                if step.needed > 0 and other.handed_at[step.needed] > now:
                    now = other.handed_at[step.needed]
            elif type(step) is Release:
                end = ends[step.buffer, step.producing]
                end.handed_at += [now] * (step.moved + 1 - len(end.handed_at))
                if end.waiter is not None:
                    self._runnable.append(end.waiter)
                    end.waiter = None
            elif type(step) is Barrier:
                now = max(now, landed[step.writing])
            elif type(step) is _Busy:
                now += step.time[member]
                working += step.time[member]
            elif type(step) is _Demand and step.issue[member]:
                yield now
                served = self._serve(step, member, now)
                now += step.issue[member]
                working += step.issue[member]
                landed[step.writing] = max(landed[step.writing], max(now, served) + step.latency)
        self.duration = max(self.duration, now, *landed)
        self.busy[name] = working
        del self._actors[number]

    def _serve(self, demand: _Demand, member: int, now: float) -> float:
        """Queue a core's burst at its banks, and return when the last has served it."""
        port, channel, reads_done = self._ports[demand.writing], self._channel, self._reads_done
        served = now
        for bank, port_time, channel_time in demand.visits[demand.first[member] : demand.first[member + 1]]:
            port[bank] = through = (port[bank] if port[bank] > now else now) + port_time
            channel[bank] = done = (channel[bank] if channel[bank] > now else now) + channel_time
            if not demand.writing:
                # A DRAM controller lets reads overtake queued writes, which then finish that much later.
                reads_done[bank] = done = (reads_done[bank] if reads_done[bank] > now else now) + channel_time
            served = max(served, through, done)
        return served

    def _price(self, events: list[Event], members: int) -> list[_Step]:
        cycle, constants = 1 / self._chip.clock_ghz, self._constants
        start = constants.compute_start_cycles
        steps: list[_Step] = []
        for event in events:
            if isinstance(event, Acquire | Release | Barrier):
                steps.append(event)
            elif isinstance(event, Burst):
                steps.append(self._price_burst(event, members))
            elif isinstance(event, Stores):
                steps.append(_Busy((event.size / _PROCESSOR_BYTES_PER_CYCLE * cycle).tolist()))
            else:
                steps.append(_Busy([(start + event.tiles * constants.tile_op_cycles) * cycle] * members))
                start = 0
        return steps

    def _price_burst(self, burst: Burst, members: int) -> _Demand:
        chip, constants = self._chip, self._constants
        cycle = 1 / chip.clock_ghz
        flits = burst.size / chip.flit_bytes
        per_transfer = constants.write_issue_cycles if burst.writing else constants.read_issue_cycles
        issue = np.bincount(burst.member, np.maximum(burst.transfers * per_transfer, flits), members) * cycle
        port = np.maximum(burst.transfers * constants.port_request_cycles, flits) * cycle

        in_dram = burst.bank[0] < chip.dram_banks
        channel = burst.size / (chip.dram_bank_gb_per_s * constants.dram_efficiency)
        channel += burst.rows * constants.row_open_ns
        if not burst.writing:
            # Of the rows that a core opens in a bank, this many are expected to follow another one there.
            all_rows = np.bincount(burst.member, burst.rows)[burst.member]
            channel += burst.rows * (burst.rows - 1) / np.maximum(all_rows - 1, 1) * constants.row_conflict_ns
        channel *= in_dram

        banks = self._load.shape[1]
        self._load[int(burst.writing)] += np.bincount(burst.bank, port, banks)
        self._load[2] += np.bincount(burst.bank, channel, banks)
        return _Demand(
            burst.writing,
            issue.tolist(),
            np.searchsorted(burst.member, np.arange(members + 1)).tolist(),
            list(zip(burst.bank.tolist(), port.tolist(), channel.tolist(), strict=True)),
            (chip.dram_latency_cycles if in_dram else chip.l1_latency_cycles) * cycle,
        )
