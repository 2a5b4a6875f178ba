"""What one burst needs of each link and bank, in nanoseconds."""

from typing import NamedTuple

import numpy as np

from tensor_conformance.backends.tile._cost.congestion import Congestion, Floats, Flow
from tensor_conformance.backends.tile._cost.constants import (
    BUFFERED_FLITS,
    HOP_CYCLES,
    OWN_L1_LATENCY_CYCLES,
    Constants,
)
from tensor_conformance.backends.tile._cost.events import Pattern, Trace, Visits
from tensor_conformance.backends.tile._cost.floorplan import family_of, floorplan_of
from tensor_conformance.backends.tile._device.chip import Array, Chip

# Each link has three queues: the wire, the virtual channels of reads, and those of writes. The banks' come after them.
_QUEUES_A_LINK = 3
_END_LINKS = 2  # of a route, and no hops: the link into the network, and the one out of it


class Demand(NamedTuple):
    writing: bool
    queues: Array  # in rising order
    kinds: Array  # where the links start among those, and where the DRAM banks do, if there are any
    held: Floats  # for how long it keeps others out of each queue
    done: Floats  # from its turn in each queue until its last packet is served
    issue: float  # the processor's own time
    last_packet: float  # what one packet takes at the slowest place on its way
    alone: float  # until it is served, if only the processor holds it up
    latency: float


class _Path(NamedTuple):
    """The link queues that a flow passes. The first two are the wire and the channel on which its data sets out."""

    queues: Array
    weights: Floats  # two rows: each queue's hold, and 1 where the data passes or 0 where only a header does
    latency_cycles: float


class Demands:
    """Prices the patterns of one trace."""

    def __init__(self, chip: Chip, trace: Trace, constants: Constants) -> None:
        self._chip = chip
        self._constants = constants
        self._floorplan = floorplan_of(chip)
        self._congestion = Congestion(chip, self._floorplan, trace.totals, constants)
        self._first_bank = _QUEUES_A_LINK * self._floorplan.links
        self.queues = self._first_bank + chip.dram_banks
        self._paths: dict[Flow, _Path] = {}
        self._trace = trace
        self._held = np.zeros(self.queues)
        self._uncounted = list(trace.repeats)

    def busy(self) -> dict[str, float]:
        """The time of each link and DRAM bank, once every pattern has been priced."""
        links = self._held[: self._first_bank].reshape(_QUEUES_A_LINK, -1).max(axis=0)
        banks = self._held[self._first_bank :]
        busy = {f"DRAM bank {bank}": float(banks[bank]) for bank in np.flatnonzero(banks)}
        return busy | {self._floorplan.link_name(link): float(links[link]) for link in np.flatnonzero(links).tolist()}

    def of(self, number: int) -> Demand:
        """All of a pattern's repeats are counted when it is first priced."""
        demand = self._price(self._trace.patterns[number])
        self._held[demand.queues] += self._uncounted[number] * demand.held
        self._uncounted[number] = 0
        return demand

    def _price(self, pattern: Pattern) -> Demand:
        constants, visits, cycle = self._constants, pattern.visits, 1 / self._chip.clock_ghz
        ends = zip(visits.noc.tolist(), visits.node.tolist(), strict=True)
        paths = [self._path(Flow(pattern.core, pattern.writing, noc, node)) for noc, node in ends]
        queues, held, sending, packets = self._queue_times(pattern.writing, visits, paths)

        cycles = constants.write_issue_cycles if pattern.writing else constants.read_issue_cycles
        if pattern.core in self._trace.sharing:
            cycles += constants.shared_noc_cycles
        issue_one = cycles * cycle
        issue = issue_one * int(visits.packets.sum())
        # Packets follow one another through the stages, so only the last adds the time of the slowest stage.
        one_packet = sending / packets
        last_packet = max(issue_one, float(one_packet.max()))
        first_bank = int(np.searchsorted(queues, self._first_bank))
        return Demand(
            writing=pattern.writing,
            queues=queues,
            kinds=np.array([0, first_bank] if first_bank < len(queues) else [0]),
            held=held,
            done=sending - one_packet + last_packet,
            issue=float(issue),
            last_packet=float(last_packet),
            alone=float(issue - issue_one + last_packet),
            latency=max(path.latency_cycles for path in paths) * cycle,
        )

    def _queue_times(self, writing: bool, visits: Visits, paths: list[_Path]) -> tuple[Array, Floats, Floats, Floats]:
        """The queues that the visits pass, and for each: the time held, the time sending, and the packets."""
        lengths = [len(path.queues) for path in paths]
        hold, carries_data = np.concatenate([path.weights for path in paths], axis=1)
        packets = visits.packets.repeat(lengths)
        sending = (packets + carries_data * visits.flits.repeat(lengths)) / self._chip.clock_ghz
        held = sending * hold
        in_dram = visits.node < self._chip.dram_banks
        if writing:
            # Writes leave in order, so each waits until DRAM has taken what the routers cannot hold of the last.
            unbuffered = visits.size - visits.packets * BUFFERED_FLITS * self._chip.flit_bytes
            drain = in_dram * unbuffered / (self._chip.dram_bank_gb_per_s * self._constants.dram_efficiency)
            first_link = (np.cumsum(lengths) - lengths)[:, None] + np.arange(2)
            sending[first_link] = np.maximum(sending[first_link], drain[:, None])
            held = np.maximum(held, sending)
        bank_ns = self._bank_ns(writing, visits)[in_dram]
        queues = np.concatenate([*(path.queues for path in paths), self._first_bank + visits.node[in_dram]])
        used, queue = np.unique(queues, return_inverse=True)
        columns = (held, bank_ns), (sending, bank_ns), (packets, visits.packets[in_dram])
        sums = np.array([np.bincount(queue, np.concatenate(column)) for column in columns], float)
        return used, sums[0], sums[1], sums[2]

    def _bank_ns(self, writing: bool, visits: Visits) -> Floats:
        """A bank is limited by its data bus or by its commands, whichever is slower."""
        constants = self._constants
        streaming = constants.dram_visit_ns + visits.size * self._congestion.ns_per_byte.take(visits.node, mode="clip")
        commands = visits.packets * (constants.dram_write_ns if writing else constants.dram_read_ns)
        commands = commands + visits.rows * constants.row_open_ns
        if not writing:
            # Of the rows that a core opens in a bank, this many are expected to follow another one there.
            commands += visits.rows * (visits.rows - 1) / max(visits.rows.sum() - 1, 1) * constants.row_conflict_ns
        slower: Floats = np.maximum(streaming, commands)
        return slower

    def _path(self, flow: Flow) -> _Path:
        if flow not in self._paths:
            self._paths[flow] = self._find_path(flow)
        return self._paths[flow]

    def _find_path(self, flow: Flow) -> _Path:
        floorplan = self._floorplan
        data, headers = flow.links(floorplan), flow.links(floorplan, of_data=False)
        channels = (1 + flow.writing) * floorplan.links
        queues, holds = [], []
        for link, hold in zip(data, self._congestion.holds(flow, data), strict=True):
            queues += [link, channels + link]
            holds += [1, hold]
        weights = [holds + [1] * len(headers), [1] * len(holds) + [0] * len(headers)]
        hops = (len(data) - _END_LINKS) + (len(headers) - _END_LINKS)
        return _Path(np.array([*queues, *headers]), np.array(weights, float), self._latency_cycles(flow, hops))

    def _latency_cycles(self, flow: Flow, hops: int) -> float:
        """The published latencies are for a way there and back that goes once round a row and once round a column."""
        chip = self._chip
        if flow.node == chip.dram_banks + flow.core:
            return OWN_L1_LATENCY_CYCLES[family_of(chip)]
        published = chip.dram_latency_cycles if flow.node < chip.dram_banks else chip.l1_latency_cycles
        spared = self._floorplan.width + self._floorplan.height - hops
        return max(published - HOP_CYCLES * spared, HOP_CYCLES * hops)
