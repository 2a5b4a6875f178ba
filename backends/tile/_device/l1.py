"""The part of L1 that a program's circular buffers and scratch take, and who may touch it when."""

import random
from dataclasses import dataclass, field

import numpy as np

from tensor_conformance.backends.tile._device.chip import FIRMWARE_BYTES, Array, round_up
from tensor_conformance.backends.tile._device.memory import poison
from tensor_conformance.backends.tile._device.program import CircularBuffer, Program, Scratch
from tensor_conformance.backends.tile._device.spans import Spans, first_overlap

# Each buffer starts where any chip's DRAM reads are congruent, after an unowned margin.
_BUFFER_ALIGNMENT = 64


def lay_out(program: Program) -> tuple[dict[str, int], int]:
    """The address of each of a program's L1 buffers, and the end of the last."""
    addresses = {}
    end = FIRMWARE_BYTES
    for buffer in program.buffers:
        addresses[buffer.name] = end + _BUFFER_ALIGNMENT
        end += _BUFFER_ALIGNMENT + round_up(buffer.size, _BUFFER_ALIGNMENT)
    return addresses, end


@dataclass
class End:
    """The producer's or the consumer's end of a ring."""

    role: str | None = None
    moved: int = 0  # pages pushed or popped so far
    held: int = 0  # pages that the last reserve or wait granted, and that are not yet handed on
    asked: int = 0  # pages of all reserves or waits so far, added up


@dataclass
class Ring:
    """The state of a circular buffer."""

    buffer: CircularBuffer
    address: int
    producer: End = field(default_factory=End)
    consumer: End = field(default_factory=End)
    is_touched: bool = False  # by any kernel
    reused_at: int | None = None  # the first pushed byte that the producer went on to use as scratch

    def __str__(self) -> str:
        return f"circular buffer '{self.buffer.name}' ({self.buffer.pages} pages of {self.buffer.page_bytes} bytes)"

    def available(self, end: End) -> int:
        """Free pages for the producer, filled ones for the consumer."""
        filled = self.producer.moved - self.consumer.moved
        return filled if end is self.consumer else self.buffer.pages - filled

    def pages_to_wrap(self, end: End) -> int:
        return self.buffer.pages - end.moved % self.buffer.pages

    def pointer(self, end: End) -> int:
        return self.address + end.moved % self.buffer.pages * self.buffer.page_bytes

    def window(self, end: End) -> tuple[int, int]:
        """The addresses that an end may touch now."""
        pointer = self.pointer(end)
        return pointer, pointer + min(end.held, self.pages_to_wrap(end)) * self.buffer.page_bytes

    def pushed_windows(self) -> list[tuple[int, int]]:
        """The addresses of the pages that are pushed and not popped, with those reserved after them."""
        start, end = self.pointer(self.consumer), self.address + self.buffer.size
        stop = start + (self.available(self.consumer) + self.producer.held) * self.buffer.page_bytes
        return [(start, min(stop, end)), (self.address, self.address + stop - end)]

    @property
    def has_lost_pages(self) -> bool:
        """At the end: whether the consumer waited once for each page pushed, but got old ones for want of a pop."""
        return self.consumer.asked == self.producer.moved and self.available(self.consumer) > self.consumer.held

    @property
    def has_leftovers(self) -> bool:
        """At the end: whether it holds pages that are neither scratch nor a constant that fills it once."""
        is_scratch = self.reused_at is not None or (self.consumer.role is None and not self.is_touched)
        is_constant = self.producer.moved == self.consumer.held == self.buffer.pages
        return self.available(self.consumer) > 0 and not is_scratch and not is_constant


@dataclass(frozen=True)
class Local:
    """Ranges in the L1 of a gang's cores, all between the addresses `low` and `high`."""

    spans: Spans
    low: int
    high: int

    def overlap(self, other: "Local") -> int | None:
        """The start of one of our ranges that shares a byte with the other's."""
        if self.high <= other.low or other.high <= self.low:
            return None
        found = first_overlap(self.spans, other.spans)
        return None if found is None else int(self.spans.start[found[0]])


class L1:
    """A gang's share of L1. Its cores agree on every pointer and count, and differ only in data."""

    def __init__(self, program: Program, cores: int, rng: random.Random) -> None:
        self._buffers = program.buffers
        self._addresses, self.end = lay_out(program)
        self._core_bytes = self.end - FIRMWARE_BYTES
        self._cores = cores
        self.memory = np.full(cores * self._core_bytes, poison(rng), np.uint8)
        self.rings: dict[str, Ring] = {}
        self.scratches: dict[str, tuple[int, int]] = {}
        self.scratch_owners: dict[str, str] = {}
        for buffer in program.buffers:
            address = self._addresses[buffer.name]
            if isinstance(buffer, Scratch):
                self.scratches[buffer.name] = address, address + buffer.size
            else:
                self.rings[buffer.name] = Ring(buffer, address)

    def ranges(self, member: Array, address: Array, size: Array) -> Local:
        start = member * self._core_bytes + (address - FIRMWARE_BYTES)
        return Local(Spans(start, size), int(address.min()), int((address + size).max()))

    def on_every_core(self, address: int, size: int) -> Local:
        first = address - FIRMWARE_BYTES
        start = np.arange(first, first + self._cores * self._core_bytes, self._core_bytes)
        return Local(Spans(start, np.full(self._cores, size)), address, address + size)

    def block(self, address: int, size: int) -> np.ndarray:
        """The same range of every core, one row each."""
        first = address - FIRMWARE_BYTES
        return self.memory.reshape(self._cores, -1)[:, first : first + size]

    def locate(self, start: int) -> tuple[int, int]:
        """The member of the gang and the address that a position in `memory` stands for."""
        member, offset = divmod(start, self._core_bytes)
        return member, offset + FIRMWARE_BYTES

    def windows(self, role: str) -> list[tuple[int, int]]:
        """The address ranges that a kernel may touch now."""
        windows = [self.scratches[name] for name, owner in self.scratch_owners.items() if owner == role]
        for ring in self.rings.values():
            for end in (ring.producer, ring.consumer):
                if end.held and end.role == role:
                    windows.append(ring.window(end))
        return windows

    def claim(self, role: str, low: int, high: int) -> bool:
        """Whether a kernel may touch these addresses now. Their ring takes note of it."""
        buffer = self.buffer_at(low)
        if not isinstance(buffer, CircularBuffer):
            return _holds(self.windows(role), low, high)
        ring = self.rings[buffer.name]
        ring.is_touched = True
        if _holds([ring.window(end) for end in (ring.producer, ring.consumer) if end.role == role], low, high):
            return True
        # A push only moves a count. While no other kernel takes the pages, they stay the producer's.
        is_private = ring.producer.role == role and ring.consumer.role in (None, role)
        if is_private and _holds(ring.pushed_windows(), low, high):
            ring.reused_at = ring.reused_at or low
            return True
        return False

    def buffer_at(self, address: int) -> CircularBuffer | Scratch | None:
        """The buffer that holds an address, or in whose trailing margin it lies."""
        for buffer in self._buffers:
            if 0 <= address - self._addresses[buffer.name] < buffer.size + _BUFFER_ALIGNMENT:
                return buffer
        return None

    def describe(self, address: int) -> str:
        buffer = self.buffer_at(address)
        if buffer is None:
            return f"L1 address {address:#x} (in none of the program's buffers)"
        kind = "scratch" if isinstance(buffer, Scratch) else "circular buffer"
        offset = address - self._addresses[buffer.name]
        return f"L1 address {address:#x} (byte {offset} of the {buffer.size} in {kind} '{buffer.name}')"


def _holds(windows: list[tuple[int, int]], low: int, high: int) -> bool:
    return any(start <= low and high <= end for start, end in windows)
