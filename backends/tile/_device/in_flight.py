"""A kernel's transfers between issue and barrier, and the bytes that are not safe to touch meanwhile."""

import random
from dataclasses import dataclass

from tensor_conformance.backends.tile._device.chip import Bytes
from tensor_conformance.backends.tile._device.l1 import L1, Local
from tensor_conformance.backends.tile._device.memory import Buffer
from tensor_conformance.backends.tile._device.spans import Spans, first_overlap, move


@dataclass(frozen=True)
class Transfers:
    """One call's reads or writes. Without a `buffer`, their far end is in the core's own L1 too."""

    local: Local
    remote: Spans
    buffer: Buffer | None


class InFlight:
    """Bytes move as late as is legal, so that a missing barrier cannot work by luck."""

    def __init__(self, l1: L1, rng: random.Random) -> None:
        self._l1 = l1
        self._rng = rng
        self.reads: list[Transfers] = []
        self.unflushed: list[Transfers] = []
        self.flushed: list[Transfers] = []
        # The far ends of the reads and the writes that stay within the core.
        self.own_sources: list[Local] = []
        self.own_targets: list[Local] = []

    @property
    def has_hazards(self) -> bool:
        return bool(self.reads or self.unflushed or self.own_targets)

    def land_reads(self) -> None:
        for read in self.reads:
            local = read.local.spans
            move(self._l1.memory, local.start, self._far_memory(read), read.remote.start, local.size)
        self.reads.clear()
        self.own_sources.clear()

    def flush_writes(self) -> None:
        self._rng.shuffle(self.unflushed)
        for write in self.unflushed:
            local = write.local.spans
            move(self._far_memory(write), write.remote.start, self._l1.memory, local.start, local.size)
        self.flushed += self.unflushed
        self.unflushed.clear()

    def land_writes(self) -> None:
        self.flush_writes()
        self.flushed.clear()
        self.own_targets.clear()

    def hazard(self, local: Local, *, changing: bool) -> tuple[int, str] | None:
        """Where and why it is too early to touch some bytes.

        No transfer may be landing in bytes that are used, or leaving from bytes that change.
        """
        hazards = [
            ([read.local for read in self.reads], "before the read barrier of a read into it"),
            (self.own_targets, "before the write barrier of a write into it"),
        ]
        if changing:
            hazards += [
                ([write.local for write in self.unflushed], "before the write barrier of a write from it"),
                (self.own_sources, "before the read barrier of a read from it"),
            ]
        for pending, reason in hazards:
            for other in pending:
                if (start := local.overlap(other)) is not None:
                    return start, reason
        return None

    def being_written(self, read: Transfers) -> int | None:
        """The position of one of the reads whose source in a buffer a write has yet to reach."""
        if not read.buffer:
            return None
        for write in self.unflushed + self.flushed:
            if write.buffer is read.buffer and (found := first_overlap(read.remote, write.remote)):
                return found[0]
        return None

    def _far_memory(self, transfers: Transfers) -> Bytes:
        return self._l1.memory if transfers.buffer is None else transfers.buffer.memory
