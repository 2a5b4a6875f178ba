"""The far end of transfers: which bytes of which buffer they touch, and whether cores collide there."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from tensor_conformance.backends.tile._device.chip import Array
from tensor_conformance.backends.tile._device.errors import Check, SanitizerError
from tensor_conformance.backends.tile._device.memory import Buffer, Memory, describe_address
from tensor_conformance.backends.tile._device.placement import FIRST_L1_NODE, NODE_SHIFT, OFFSET_MASK
from tensor_conformance.backends.tile._device.spans import Spans, disjoint, first_overlap

# Builds the error for one transfer of a call, given its position and what is wrong with it.
Blame: TypeAlias = Callable[[Check, int, str], SanitizerError]


@dataclass(frozen=True)
class Access:
    """One call's ranges in a buffer's memory, and the core behind each."""

    buffer: Buffer
    spans: Spans
    cores: Array
    kernel: str


class Noc:
    """The network during one program."""

    def __init__(self, memory: Memory) -> None:
        self._chip = memory.chip
        self._memory = memory
        self._reads: dict[Buffer, list[Access]] = defaultdict(list)
        self._writes: dict[Buffer, list[Access]] = defaultdict(list)

    def resolve(self, address: Array, size: Array, blame: Blame, *, writing: bool) -> tuple[Buffer, Spans]:
        """Find the buffer behind NoC addresses.

        A transfer may run on through the next slots of its bank. A read may end in a page's gap; a write may not.
        """
        first = int(address[0])
        allocator = self._memory.l1 if first >> NODE_SHIFT >= FIRST_L1_NODE else self._memory.dram
        buffer = allocator.find(first & OFFSET_MASK)
        if buffer is None:
            raise blame("out_of_range", 0, "is in no buffer")
        placement = buffer.placement
        stride, used = placement.page_stride, placement.slots * placement.page_stride
        bank = (address >> NODE_SHIFT) - placement.first_node
        offset = (address & OFFSET_MASK) - buffer.address
        # Seen as unsigned, a negative number is too large as well.
        outside = (bank.view(np.uint64) >= placement.banks) | (offset.view(np.uint64) >= used)
        if outside.any():
            raise blame("out_of_range", int(outside.argmax()), f"is outside {buffer}")
        start = bank * used + offset
        slot = start // stride
        data_bytes = buffer.data_bytes[slot]
        beyond = start + size - slot * stride > (data_bytes if writing else (data_bytes > 0) * stride)
        if beyond.any():
            _check_last_pages(buffer, start, size, blame, writing=writing)
        if writing and buffer.read_only:
            raise blame("read_only", 0, f"is in read-only {buffer}")
        return buffer, Spans(start, size)

    def has_dram_at(self, offset: int) -> bool:
        buffer = self._memory.dram.find(offset)
        return buffer is not None and offset < buffer.address + buffer.placement.bank_bytes

    def record(self, access: Access, *, writing: bool) -> None:
        if not access.buffer.read_only:
            (self._writes if writing else self._reads)[access.buffer].append(access)

    def check_races(self) -> None:
        """Nothing orders two cores within a program, so bytes that one writes belong to it alone."""
        for buffer, writes in self._writes.items():
            reads = self._reads.get(buffer, [])
            if not disjoint(_join(writes)):
                self._check_pairs(writes, writes, "writes")
            if reads:
                self._check_pairs(writes, reads, "reads")

    def _check_pairs(self, writes: list[Access], others: list[Access], verb: str) -> None:
        written, touched = _join(writes), _join(others)
        writers = np.concatenate([access.cores for access in writes])
        touchers = np.concatenate([access.cores for access in others])
        for core in np.unique(writers):
            ours, theirs = np.flatnonzero(writers == core), np.flatnonzero(touchers != core)
            found = first_overlap(_take(written, ours), _take(touched, theirs)) if theirs.size else None
            if found is not None:
                one, other = ours[found[0]], theirs[found[1]]
                buffer = writes[0].buffer
                where = self._describe(buffer, max(written.start[one], touched.start[other]))
                raise SanitizerError(
                    "race",
                    f"{self._chip.core_name(core)}, {_kernel_of(writes, one)}, writes bytes that "
                    f"{self._chip.core_name(touchers[other])}, {_kernel_of(others, other)}, also {verb}: "
                    f"{where} in {buffer}",
                )

    def _describe(self, buffer: Buffer, start: int) -> str:
        placement = buffer.placement
        bank, offset = divmod(int(start), placement.slots * placement.page_stride)
        return describe_address(self._chip, ((placement.first_node + bank) << NODE_SHIFT) + buffer.address + offset)


def _check_last_pages(buffer: Buffer, start: Array, size: Array, blame: Blame, *, writing: bool) -> None:
    """Transfers that leave their first page's data must start in a page, and end in a page of the same bank."""
    stride, slots = buffer.placement.page_stride, buffer.placement.slots
    first, last = start // stride, (start + size - 1) // stride
    if (unused := buffer.data_bytes[first] == 0).any():
        raise blame("out_of_range", int(unused.argmax()), f"is in an unused page slot of {buffer}")
    data_bytes = buffer.data_bytes.take(last, mode="clip") * (first // slots == last // slots)
    if (outside := data_bytes == 0).any():
        raise blame("out_of_range", int(outside.argmax()), f"runs past this bank's pages of {buffer}")
    if writing and (in_gap := start + size - last * stride > data_bytes).any():
        stray = int(in_gap.argmax())
        raise blame("out_of_range", stray, f"runs past a {data_bytes[stray]}-byte page of {buffer}")


def _join(accesses: list[Access]) -> Spans:
    starts, sizes = zip(*(access.spans for access in accesses), strict=True)
    return Spans(np.concatenate(starts), np.concatenate(sizes))


def _take(spans: Spans, positions: Array) -> Spans:
    return Spans(spans.start[positions], spans.size[positions])


def _kernel_of(accesses: list[Access], position: int) -> str:
    ends = np.cumsum([len(access.cores) for access in accesses])
    return accesses[int(np.searchsorted(ends, position, side="right"))].kernel
