"""A running kernel: moves real bytes, and checks every access."""

import random
import warnings
from collections.abc import Awaitable, Generator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tensor_conformance.backends.tile._device.chip import FIRMWARE_BYTES, L1_ALIGNMENT, TILE, Array, Bytes, Chip, Ints
from tensor_conformance.backends.tile._device.compute import run_tile_op
from tensor_conformance.backends.tile._device.core import Core, TileOp
from tensor_conformance.backends.tile._device.errors import Check, SanitizerError
from tensor_conformance.backends.tile._device.in_flight import InFlight, Transfers
from tensor_conformance.backends.tile._device.l1 import L1, End, Local, Ring
from tensor_conformance.backends.tile._device.memory import describe_address
from tensor_conformance.backends.tile._device.mistakes import Mistakes
from tensor_conformance.backends.tile._device.noc import Blame, Noc
from tensor_conformance.backends.tile._device.placement import FIRST_L1_NODE, NODE_SHIFT, OFFSET_MASK
from tensor_conformance.backends.tile._device.program import CircularBuffer, Gang, Program
from tensor_conformance.backends.tile._device.spans import Spans, disjoint, move


@dataclass(frozen=True)
class Request:
    """A kernel's reserve or wait. Awaiting it hands control to the scheduler, even if the pages are there."""

    ring: Ring
    end: End
    pages: int

    def __await__(self) -> Generator["Request", None, None]:
        yield self

    @property
    def ready(self) -> bool:
        return self.ring.available(self.end) >= self.pages


class Processor(Core):
    """One of the three kernels of a gang."""

    def __init__(self, chip: Chip, program: Program, gang: Gang, role: str, l1: L1, noc: Noc, rng: random.Random):
        super().__init__(chip, gang, lockstep=program.lockstep is not None)
        self.kernel = program._kernel_name(role)
        self.mistakes = Mistakes(chip, gang, self.kernel)
        self._error = self.mistakes.error
        self._role = role
        self._l1 = l1
        self._noc = noc
        self._in_flight = InFlight(l1, rng)

    def read(self, source: Ints, target: Ints, size: Ints, *, where: Ints = True, noc: Ints = None) -> None:
        self.mistakes.check_noc(noc)
        remote, local, sizes, member = self._table(source, target, size, where)
        if sizes.size:
            transfers = self._issue(remote, local, sizes, member, writing=False)
            if sizes.size > 1 and not disjoint(transfers.local.spans):
                raise self._overlapping_reads(transfers.local.spans)
            if (early := self._in_flight.being_written(transfers)) is not None:
                fault = f"reads from {transfers.buffer} before the write barrier of a write to the same bytes"
                raise self._error("missing_barrier", fault, member[early])
            self._in_flight.reads.append(transfers)

    def write(self, source: Ints, target: Ints, size: Ints, *, where: Ints = True, noc: Ints = None) -> None:
        self.mistakes.check_noc(noc)
        local, remote, sizes, member = self._table(source, target, size, where)
        if sizes.size:
            self._in_flight.unflushed.append(self._issue(remote, local, sizes, member, writing=True))

    def read_barrier(self) -> None:
        self._in_flight.land_reads()

    def writes_flushed(self) -> None:
        self._in_flight.flush_writes()

    def write_barrier(self) -> None:
        self._in_flight.land_writes()

    def reserve(self, buffer: str, pages: int = 1) -> Awaitable[int]:
        ring = self._ring(buffer)
        return self.mistakes.turn("reserve", buffer, lambda: self._acquire(ring, ring.producer, pages))

    def wait(self, buffer: str, pages: int = 1) -> Awaitable[int]:
        ring = self._ring(buffer)
        return self.mistakes.turn("wait", buffer, lambda: self._acquire(ring, ring.consumer, pages))

    def push(self, buffer: str, pages: int = 1) -> None:
        ring = self._ring(buffer)
        self._release(ring, ring.producer, pages, "pushes", "reserved")

    def pop(self, buffer: str, pages: int = 1) -> None:
        ring = self._ring(buffer)
        self._release(ring, ring.consumer, pages, "pops", "waited for")

    def scratch(self, buffer: str) -> int:
        if buffer not in self._l1.scratches:
            raise self._error("misuse", f"the program has no scratch '{buffer}'")
        owner = self._l1.scratch_owners.setdefault(buffer, self._role)
        if owner != self._role:
            raise self._error("misuse", f"scratch '{buffer}' belongs to the {owner} kernel; share a circular buffer")
        return self._l1.scratches[buffer][0]

    def copy(self, source: Ints, target: Ints, size: Ints, *, where: Ints = True) -> None:
        origin, to, sizes, member = self._table(source, target, size, where)
        if sizes.size:
            loaded = self._touch(member, origin, sizes, "copies from", changing=False)
            stored = self._touch(member, to, sizes, "copies to", changing=True)
            move(self._l1.memory, stored.spans.start, self._l1.memory, loaded.spans.start, sizes)

    def fill(self, target: Ints, word: int, size: Ints, *, where: Ints = True) -> None:
        _, to, sizes, member = self._table(0, target, size, where)
        if sizes.size:
            stored = self._touch(member, to, sizes, "fills", changing=True)
            pattern = np.full(int(sizes.max()) // 4 + 2, word, "<u4").view(np.uint8)
            move(self._l1.memory, stored.spans.start, pattern, to & 3, sizes)

    def load(self, source: int, size: int) -> Bytes:
        data: Bytes = self._block(source, size, "loads", changing=False).T.copy()
        return data if self._members.ndim else data[:, 0]

    def finish(self, *, is_last: bool) -> None:
        """Check that the kernel left nothing in flight, and the last kernel of its core nothing in the rings."""
        self.mistakes.check_all_awaited()
        in_flight = self._in_flight
        for verb, pending in (("read", in_flight.reads), ("write", in_flight.unflushed + in_flight.flushed)):
            if pending:
                member, address = self._l1.locate(int(pending[0].local.spans.start[0]))
                ends = f"{self._l1.describe(address)} and {pending[0].buffer or 'its own L1'}"
                raise self._error(
                    "pending_at_exit", f"ends with no {verb} barrier after a {verb} between {ends}", member
                )
        if is_last:
            for ring in self._l1.rings.values():
                self._check_emptied(ring)

    def _check_emptied(self, ring: Ring) -> None:
        """Leftovers are legal, and do no harm yet. But a forgotten pop looks like that while a core has one page."""
        if ring.has_leftovers:
            consumer = ring.consumer
            popped = f"the {consumer.role} kernel pops {consumer.moved}" if consumer.role else "no kernel pops any"
            fault = f"the {ring.producer.role} kernel pushes {ring.producer.moved} pages of {ring}, and {popped}"
            if ring.has_lost_pages:
                raise SanitizerError("unpopped_pages", f"{self.chip.core_name(self._cores[0])}: {fault}")
            warnings.warn(f"unpopped pages: {fault}", RuntimeWarning, stacklevel=1)  # with no core, it is shown once

    def _compute(self, op: TileOp, source: int, target: int, dtype: np.dtype[Any], tiles: int, dest32: bool) -> None:
        if self._role != "compute":
            raise self._error("misuse", f"only the compute kernel can {op}")
        if dtype.itemsize not in (1, 2, 4):
            raise self._error("misuse", f"cannot {op} {dtype}: elements have 1, 2 or 4 bytes")
        for address in (source, target):
            if address % L1_ALIGNMENT:
                raise self._error("misaligned", f"{op} at {self._l1.describe(address)} needs a multiple of 16")
        size = tiles * TILE * TILE * dtype.itemsize
        result = run_tile_op(op, self._block(source, size, "unpacks", changing=False), dtype, tiles, dest32=dest32)
        self._block(target, size, "packs", changing=True)[:] = result

    def _issue(self, remote: Array, local: Array, size: Array, member: Array, *, writing: bool) -> Transfers:
        def blame(check: Check, position: int, fault: str) -> SanitizerError:
            far, near = describe_address(self.chip, remote[position]), self._l1.describe(int(local[position]))
            what = f"write of {size[position]} bytes from {near} to {far}"
            if not writing:
                what = f"read of {size[position]} bytes into {near} from {far}"
            return self._error(check, f"{what} {fault}", member[position])

        if self._role == "compute":
            raise self._error("misuse", "the compute kernel cannot use the NoC")
        near = self._touch(member, local, size, "writes from" if writing else "reads into", changing=not writing)
        node, offset = divmod(int(remote[0]), 1 << NODE_SHIFT)
        if node >= FIRST_L1_NODE and FIRMWARE_BYTES <= offset < self._l1.end:
            far = self._own_end(remote, near, member, blame, writing=writing)
            _check_congruent(remote - local, L1_ALIGNMENT, "its own L1", blame)
            return Transfers(near, far.spans, None)
        if node == 0 and self._l1.buffer_at(offset) and not self._noc.has_dram_at(offset):
            hint = f"If {self._l1.describe(offset)} is meant, give core.noc_address(address)"
            raise blame("out_of_range", 0, f"is in no buffer. {hint}")
        buffer, spans = self._noc.resolve(remote, size, blame, writing=writing)
        _check_congruent(remote - local, L1_ALIGNMENT if writing else buffer.placement.read_alignment, buffer, blame)
        self._noc.record(buffer, spans, self._cores[member], self.kernel, writing=writing)
        return Transfers(near, spans, buffer)

    def _own_end(self, remote: Array, near: Local, member: Array, blame: Blame, *, writing: bool) -> Local:
        """The far end of transfers between two of the kernel's own places in L1, checked and noted as in flight."""
        if (foreign := remote >> NODE_SHIFT != FIRST_L1_NODE + self._cores[member]).any():
            raise blame("out_of_range", int(foreign.argmax()), "is in another core's circular buffers or scratch")
        verb = "writes into" if writing else "reads from"
        far = self._touch(member, remote & OFFSET_MASK, near.spans.size, verb, changing=writing)
        # Nothing orders a transfer's reads against its writes, so only a copy onto itself may overlap.
        if (far.spans.start != near.spans.start).any() and (start := far.overlap(near)) is not None:
            raise blame("misuse", int((far.spans.start == start).argmax()), "has a source and a target that overlap")
        (self._in_flight.own_targets if writing else self._in_flight.own_sources).append(far)
        return far

    async def _acquire(self, ring: Ring, end: End, pages: int) -> int:
        if end.role not in (None, self._role):
            side = "producer" if end is ring.producer else "consumer"
            raise self._error("misuse", f"{ring} already has the {end.role} kernel as its {side}")
        if ring.reused_at is not None and ring.producer.role != self._role:
            use = f"the {ring.producer.role} kernel used {self._l1.describe(ring.reused_at)} after pushing it"
            raise self._error("cb_overrun", f"waits for {ring}, but {use}")
        end.role = self._role
        await Request(ring, end, pages)
        end.held = max(end.held, pages)
        end.asked += pages
        return ring.pointer(end)

    def _release(self, ring: Ring, end: End, pages: int, verb: str, granted: str) -> None:
        held = end.held if end.role == self._role else 0
        if not 0 <= pages <= held:
            raise self._error("cb_overrun", f"{verb} {pages} pages of {ring} but has {granted} {held}")
        if pages > ring.pages_to_wrap(end):
            left = ring.pages_to_wrap(end)
            raise self._error("cb_overrun", f"{verb} {pages} pages of {ring} with only {left} before its end")
        if self._in_flight.has_hazards:
            handed = self._l1.on_every_core(ring.pointer(end), pages * ring.buffer.page_bytes)
            self._check_settled(handed, verb, changing=True)
        end.held -= pages
        end.moved += pages

    def _ring(self, buffer: str) -> Ring:
        if buffer not in self._l1.rings:
            raise self._error("misuse", f"the program has no circular buffer '{buffer}'")
        return self._l1.rings[buffer]

    def _block(self, address: int, size: int, verb: str, *, changing: bool) -> Bytes:
        """The same range of every core's L1, checked."""
        if not self._l1.claim(self._role, address, address + size):
            raise self._not_owned(np.zeros(1, np.int64), np.array([address]), np.array([size]), verb)
        if self._in_flight.has_hazards:
            self._check_settled(self._l1.on_every_core(address, size), verb, changing=changing)
        return self._l1.block(address, size)

    def _touch(self, member: Array, address: Array, size: Array, verb: str, *, changing: bool) -> Local:
        """Ranges of L1, checked."""
        if size.min() < 0:
            raise self._error("misuse", f"{verb} {size.min()} bytes", member[size.argmin()])
        local = self._l1.ranges(member, address, size)
        if not self._l1.claim(self._role, local.low, local.high):
            raise self._not_owned(member, address, size, verb)
        self._check_settled(local, verb, changing=changing)
        return local

    def _check_settled(self, local: Local, verb: str, *, changing: bool) -> None:
        if self._in_flight.has_hazards and (hazard := self._in_flight.hazard(local, changing=changing)):
            start, reason = hazard
            member, address = self._l1.locate(start)
            raise self._error("missing_barrier", f"{verb} {self._l1.describe(address)} {reason}", member)

    def _overlapping_reads(self, spans: Spans) -> SanitizerError:
        starts = np.sort(spans.start)[1:]
        member, address = self._l1.locate(int(starts[(starts < np.sort(spans.start + spans.size)[:-1]).argmax()]))
        fault = f"two reads land in {self._l1.describe(address)} with no read barrier between them"
        return self._error("missing_barrier", fault, member)

    def _not_owned(self, member: Array, address: Array, size: Array, verb: str) -> SanitizerError:
        """Blame the first range that leaves the window in which the call starts."""
        windows = [window for window in self._l1.windows(self._role) if window[0] <= address[0] < window[1]]
        low, high = windows[0] if windows else (0, 0)
        stray = int(((address < low) | (address + size > high)).argmax())
        what = f"{verb} {size[stray]} bytes at {self._l1.describe(int(address[stray]))}"
        buffer = self._l1.buffer_at(int(address[0]))
        if isinstance(buffer, CircularBuffer):
            fault = f"outside the {high - low} bytes of circular buffer '{buffer.name}' that it reserved or waited for"
            return self._error("cb_overrun", f"{what}, {fault}", member[stray])
        return self._error("out_of_range", f"{what}, outside the memory that it owns", member[stray])


def _check_congruent(distance: Array, alignment: int, place: object, blame: Blame) -> None:
    if (skew := distance & (alignment - 1)).any():
        raise blame("misaligned", int(skew.argmax()), f"in {place}: the addresses must be equal modulo {alignment}")
