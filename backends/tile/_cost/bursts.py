"""Sums transfers up into bursts, which are what the timeline queues."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tensor_conformance.backends.tile._cost.events import IDLE, Burst, Pattern, Totals, Visits
from tensor_conformance.backends.tile._cost.floorplan import NOCS
from tensor_conformance.backends.tile._device.chip import DRAM_ROW_BYTES, Array, Chip
from tensor_conformance.backends.tile._device.placement import FIRST_L1_NODE, NODE_SHIFT, OFFSET_MASK

_PACKET_FLITS = 256  # of data, at most. A longer transfer is sent as several packets.
# A burst reaches the queues all at once, so long ones are cut, for cores to take turns. This is the face lines of one
# tile, or as many whole bfloat16 tiles. Shorter bursts take longer to simulate.
_BURST_TRANSFERS = 64
_BURST_BYTES = 128 * 1024
_VISIT_BYTES = len(Visits._fields) * np.dtype(np.int64).itemsize


class Bursts:
    """Numbers the distinct patterns of one program."""

    def __init__(self, chip: Chip) -> None:
        self._chip = chip
        self._nodes = chip.dram_banks + chip.cores
        self._numbers: dict[tuple[int, bool, bytes], int] = {}
        self._repeats: Counter[int] = Counter()

    @property
    def patterns(self) -> list[Pattern]:
        return [Pattern(*key) for key in self._numbers]

    @property
    def repeats(self) -> list[int]:
        return [self._repeats[number] for number in self._numbers.values()]

    @property
    def totals(self) -> Totals:
        patterns = self.patterns
        rows = np.frombuffer(b"".join(pattern.data for pattern in patterns), np.int64).reshape(-1, len(Visits._fields))
        lengths = [len(pattern.data) // _VISIT_BYTES for pattern in patterns]
        keys = [(pattern.core, pattern.writing, n) for pattern, n in zip(patterns, self.repeats, strict=True)]
        core, writing, repeats = np.array(keys, np.int64).reshape(-1, 3).repeat(lengths, axis=0).T
        noc, node, *sums = rows.T
        return Totals(core, writing, Visits(noc, node, *(column * repeats for column in sums)))

    def cut(self, table: Array, cores: Array, *, writing: bool) -> Iterator[Burst]:
        """The table has transfers in the order of issue, as four rows: NoC address, NoC, size and member."""
        size, member = table[2:]
        if np.bincount(member).max() <= _BURST_TRANSFERS and np.bincount(member, size).max() <= _BURST_BYTES:
            yield self._sum(table, cores, writing)
            return
        table = table[:, np.argsort(member, kind="stable")]
        size, member = table[2:]
        weight = np.clip(size, _BURST_BYTES // _BURST_TRANSFERS, _BURST_BYTES)
        before = np.cumsum(weight) - weight
        burst = (before - before[np.searchsorted(member, member)]) // _BURST_BYTES
        ends = np.cumsum(np.bincount(burst))
        for part in np.split(table[:, np.argsort(burst, kind="stable")], ends[:-1], axis=1):
            yield self._sum(part, cores, writing)

    def _sum(self, table: Array, cores: Array, writing: bool) -> Burst:
        address, noc, size, member = table
        node = address >> NODE_SHIFT
        node -= (node >= FIRST_L1_NODE) * (FIRST_L1_NODE - self._chip.dram_banks)
        visit = (member * len(NOCS) + noc) * self._nodes + node
        transfers = np.bincount(visit)
        used = transfers.nonzero()[0]
        flits = -(-size // self._chip.flit_bytes)
        rows = np.sort((visit << NODE_SHIFT | address & OFFSET_MASK) & -DRAM_ROW_BYTES)
        is_new_row = np.ones(len(rows), bool)
        is_new_row[1:] = rows[1:] != rows[:-1]
        fields = Visits(
            noc=used // self._nodes % len(NOCS),
            node=used % self._nodes,
            transfers=transfers[used],
            packets=np.bincount(visit, -(-flits // _PACKET_FLITS))[used],
            flits=np.bincount(visit, flits)[used],
            rows=np.bincount(rows >> NODE_SHIFT, is_new_row)[used],
            size=np.bincount(visit, size)[used],
        )
        data, numbers = np.array(fields, np.int64).T.tobytes(), self._numbers
        edges = np.searchsorted(used, np.arange(len(cores) + 1) * len(NOCS) * self._nodes) * _VISIT_BYTES
        patterns = [
            numbers.setdefault((core, writing, data[start:end]), len(numbers)) if start < end else IDLE
            for core, (start, end) in zip(cores.tolist(), pairwise(edges.tolist()), strict=True)
        ]
        self._repeats.update(patterns)
        return Burst(patterns)
