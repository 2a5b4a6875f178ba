"""How a program's transfers get in each other's way, on average over its run.

A packet is longer than a router's buffer, so while its head waits for one link, its body keeps a virtual channel of
each link behind it. That is why a column of cores gets well under the rate of its busiest link, and traffic from all
cores to all cores under a third. Reads and writes have virtual channels of their own, so they do not block each other,
but they do take turns on the wire.
"""

from itertools import pairwise
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from tensor_conformance.backends.tile._cost.constants import Constants
from tensor_conformance.backends.tile._cost.events import Totals
from tensor_conformance.backends.tile._cost.floorplan import Floorplan, Port, route
from tensor_conformance.backends.tile._device.chip import Chip

Floats: TypeAlias = npt.NDArray[np.float64]
_PORTS = len(Port)


class Flow(NamedTuple):
    """The transfers in one direction between a core and a node."""

    core: int
    writing: int
    noc: int
    node: int

    def links(self, floorplan: Floorplan, *, of_data: bool = True) -> tuple[int, ...]:
        """The route of the data, or else of the header that goes the other way: a request or an acknowledgement."""
        near, far = floorplan.core(self.core), floorplan.node(self.noc, self.node)
        start, end = (near, far) if self.writing == of_data else (far, near)
        return route(floorplan, self.noc, start, end)


class Congestion:
    def __init__(self, chip: Chip, floorplan: Floorplan, totals: Totals, constants: Constants) -> None:
        self._constants = constants
        visits = totals.visits
        self.ns_per_byte, self._bank_ns = _bank_rates(chip, totals, constants)

        keys = np.column_stack([totals.core, totals.writing, visits.noc, visits.node])
        flows, flow_of_visit = np.unique(keys, axis=0, return_inverse=True)
        flits = np.bincount(flow_of_visit.ravel(), visits.flits + visits.packets)
        # For reads and for writes: the flits on each link, and those that go on by each port of the next router.
        self._load = [[0.0] * floorplan.links for _ in range(2)]
        self._onward = [[0.0] * floorplan.links * _PORTS for _ in range(2)]
        for flow, count in zip(map(Flow._make, flows.tolist()), flits.tolist(), strict=True):
            if flow.node != chip.dram_banks + flow.core:
                self._add(flow.links(floorplan), flow.writing, count)
        self._busiest = [max(1.0, *load) for load in self._load]
        self._busiest_wire = max(1.0, *np.sum(self._load, axis=0).tolist())
        self._least_ns = max(self._busiest_wire / chip.clock_ghz, *self._bank_ns)

    def holds(self, flow: Flow, links: tuple[int, ...]) -> list[float]:
        """For each link of a flow's route, how long its packets keep the channel, over the time that they take to pass.

        Loads are taken relative to the busiest link, as if that were saturated. Where it is not, no channel is either.
        """
        load, onward, busiest = self._load[flow.writing], self._onward[flow.writing], self._busiest[flow.writing]
        opposite = self._load[not flow.writing]
        hold = 1.0
        if flow.writing and flow.node < len(self._bank_ns):
            hold += self._constants.bank_stall * self._bank_ns[flow.node] / self._least_ns
        holds = [hold]
        for link, next_link in zip(links[-2::-1], links[:0:-1], strict=True):
            # A packet stalls where others join its way, as often as both have one to send.
            through = onward[_turn(link, next_link)]
            hold *= 1 + self._constants.merge_stall * through * (load[next_link] - through) / busiest**2
            holds.append(hold)
        return [hold * (1 + opposite[link] / self._busiest_wire) for link, hold in zip(links, holds[::-1], strict=True)]

    def _add(self, links: tuple[int, ...], writing: int, flits: float) -> None:
        load, onward = self._load[writing], self._onward[writing]
        for link in links:
            load[link] += flits
        for link, next_link in pairwise(links):
            onward[_turn(link, next_link)] += flits


def _turn(link: int, next_link: int) -> int:
    return link * _PORTS + next_link % _PORTS


def _bank_rates(chip: Chip, totals: Totals, constants: Constants) -> tuple[Floats, list[float]]:
    """Each DRAM bank's time for a byte, and for all its bytes. Mixing reads and writes turns its bus round."""
    visits, banks = totals.visits, chip.dram_banks
    read, written = (np.bincount(visits.node, visits.size * (totals.writing == way), banks)[:banks] for way in (0, 1))
    mixed = 2 * np.minimum(read, written) / np.maximum(read + written, 1)
    ns_per_byte = (1 + constants.dram_turnaround * mixed) / (chip.dram_bank_gb_per_s * constants.dram_efficiency)
    return ns_per_byte, ((read + written) * ns_per_byte).tolist()
