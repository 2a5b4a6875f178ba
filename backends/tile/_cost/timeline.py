"""Replays a trace against a clock, with a queue at every link and every DRAM bank.

Each kernel of each core is a generator with a clock of its own. It runs ahead until it needs the network, and then
yields its time, so that queues serve the cores in the order of arrival. Circular buffers pass times from kernel to
kernel. A barrier ends one latency after the last transfer before it is served.

The model sees no shape and no op: cores that pile onto a few banks or links are slow because they queue there.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TypeAlias

import numpy as np

from tensor_conformance.backends.tile._cost.constants import (
    COPY_WORD_CYCLES,
    LOAD_WORD_CYCLES,
    PACKED_BYTES_PER_CYCLE,
    Constants,
)
from tensor_conformance.backends.tile._cost.demands import Demand, Demands
from tensor_conformance.backends.tile._cost.events import (
    IDLE,
    Acquire,
    Barrier,
    Burst,
    Event,
    Flush,
    Release,
    TileWork,
    Trace,
    Words,
)
from tensor_conformance.backends.tile._device.chip import Chip
from tensor_conformance.backends.tile._device.errors import SanitizerError

_CACHED_DEMANDS = 2**14  # of a few KB each. A regular kernel has fewer, and a gather may never repeat one.

# Yields the time at which it needs the network, or None while it waits on a circular buffer.
Actor: TypeAlias = Iterator[float | None]


@dataclass
class _RingEnd:
    handed_at: list[float] = field(default_factory=lambda: [0.0])  # when this end had handed over n pages
    waiter: int | None = None


_Ends: TypeAlias = dict[tuple[str, bool], _RingEnd]  # by circular buffer, and whether it is the producer's


def processor_name(chip: Chip, core: int, role: str) -> str:
    return f"the {role} of {chip.core_name(core)}"


class Timeline:
    """One program's run. `busy` holds the nanoseconds that each resource works."""

    def __init__(self, chip: Chip, trace: Trace, constants: Constants) -> None:
        self._constants = constants
        self._cycle = 1 / chip.clock_ghz
        self._word_cycles = {"copy": COPY_WORD_CYCLES, "fill": constants.fill_word_cycles, "load": LOAD_WORD_CYCLES}
        demands = Demands(chip, trace, constants)
        self._demand_of = lru_cache(_CACHED_DEMANDS)(demands.of)
        self._free_at = np.zeros(demands.queues)
        self._actors: dict[int, tuple[str, Actor]] = {}
        self._runnable: list[int] = []
        self.duration = 0.0
        self.busy: dict[str, float] = {}
        self.longest_in_l1 = 0.0  # the most that one processor spends on copies, fills and loads

        members = {core: (gang, member) for gang in trace.gangs for member, core in enumerate(gang.cores.tolist())}
        for core in trace.cores:
            gang, member = members[core]
            ends: _Ends = defaultdict(_RingEnd)
            for role, events in gang.events.items():
                number, name = len(self._actors), processor_name(chip, core, role)
                self._actors[number] = name, self._act(number, events, member, ends, is_compute=role == "compute")
        self._run()
        self.busy |= demands.busy()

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

    def _act(self, number: int, events: list[Event], member: int, ends: _Ends, *, is_compute: bool) -> Actor:
        constants, cycle = self._constants, self._cycle
        now = constants.start_cycles * cycle
        handover = 0 if is_compute else constants.handover_cycles * cycle  # a tile op's time includes its own
        working = in_l1 = flushed = 0.0
        # Unpacking and packing are stages of their own: an op is done with its input, and needs its output, half way.
        half_op = 0.0
        landed = [0.0, 0.0]  # when this kernel's reads and its writes will be complete
        for event in events:
            if type(event) is Acquire:
                other = ends[event.buffer, not event.producing]
                while len(other.handed_at) <= event.needed:
                    other.waiter = number
                    yield None
                if event.needed > 0:
                    now = max(now, other.handed_at[event.needed] - half_op * event.producing)
            elif type(event) is Release:
                now += handover
                working += handover
                self._hand_over(ends[event.buffer, event.producing], event.moved, now - half_op * (not event.producing))
            elif type(event) is Burst and event.patterns[member] != IDLE:
                yield now
                demand = self._demand_of(event.patterns[member])
                served = self._serve(demand, now)
                landed[demand.writing] = max(landed[demand.writing], served + demand.latency)
                now += demand.issue
                working += demand.issue
                if demand.writing:  # the processor can go on once it has handed over the last packet
                    now, flushed = max(now, served - demand.last_packet), max(flushed, served)
            elif type(event) is Barrier:
                now = max(now, landed[event.writing])
            elif type(event) is Flush:
                now = max(now, flushed)
            elif type(event) is Words:
                time = event.counts[member] * self._word_cycles[event.verb] * cycle
                now, working, in_l1 = now + time, working + time, in_l1 + time
            elif type(event) is TileWork:
                time = (constants.tile_op_cycles + event.size / PACKED_BYTES_PER_CYCLE) * cycle
                now, working = now + time, working + time
                half_op = constants.tile_op_cycles * cycle / 2
        self.duration = max(self.duration, now, *landed)
        self.longest_in_l1 = max(self.longest_in_l1, in_l1)
        self.busy[self._actors.pop(number)[0]] = working

    def _hand_over(self, end: _RingEnd, moved: int, time: float) -> None:
        end.handed_at += [time] * (moved + 1 - len(end.handed_at))
        if end.waiter is not None:
            self._runnable.append(end.waiter)
            end.waiter = None

    def _serve(self, demand: Demand, now: float) -> float:
        """Queue a burst at its links and banks, and return when the last has served it."""
        turn = np.maximum(self._free_at.take(demand.queues), now)
        self._free_at.put(demand.queues, turn + demand.held)
        served = max(float(np.maximum.reduce(turn + demand.done)), now + demand.alone)
        if len(demand.kinds) > 1:
            link_turn, bank_turn = np.maximum.reduceat(turn, demand.kinds).tolist()
            served += self._not_hidden(min(link_turn, bank_turn) - now, demand.last_packet)
        return served

    def _not_hidden(self, wait: float, packet: float) -> float:
        """How much of the shorter of two waits, for links and for banks, comes on top of the longer.

        A lone packet waits at one and then at the other. Deep queues drain side by side, and lose time only when one
        runs dry because packets reach it unevenly. Like any sum of chance delays, that grows as a square root.
        """
        return min(wait, math.sqrt(wait * self._constants.shallow_queue * packet))
