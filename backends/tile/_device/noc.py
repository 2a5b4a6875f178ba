"""The far end of transfers: which bytes of which buffer they touch, and whether cores collide there."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
import numpy.typing as npt

from tensor_conformance.backends.tile._device.chip import Array
from tensor_conformance.backends.tile._device.errors import Check, SanitizerError
from tensor_conformance.backends.tile._device.memory import Buffer, Memory, describe_address
from tensor_conformance.backends.tile._device.placement import FIRST_L1_NODE, NODE_SHIFT, OFFSET_MASK
from tensor_conformance.backends.tile._device.spans import Spans, disjoint, first_overlap

# Builds the error for one transfer of a call, given its position and what is wrong with it.
Blame: TypeAlias = Callable[[Check, int, str], SanitizerError]

# One transfer's range in a buffer's memory, and who made it. A buffer's are kept in one block: as small arrays,
# the millions of a large tensor would leave the process a heap that it cannot give back.
_ACCESS = np.dtype([("start", np.int64), ("size", np.int32), ("core", np.int16), ("kernel", np.int16)])
_Accesses: TypeAlias = npt.NDArray[np.void]


class Noc:
    """The network during one program."""

    def __init__(self, memory: Memory) -> None:
        self._chip = memory.chip
        self._memory = memory
        self._reads: dict[Buffer, bytearray] = defaultdict(bytearray)
        self._writes: dict[Buffer, bytearray] = defaultdict(bytearray)
        self._kernels: dict[str, int] = {}  # numbers their names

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

    def record(self, buffer: Buffer, spans: Spans, cores: Array, kernel: str, *, writing: bool) -> None:
        if not buffer.read_only:
            accesses = np.empty(len(cores), _ACCESS)
            accesses["start"], accesses["size"], accesses["core"] = spans.start, spans.size, cores
            accesses["kernel"] = self._kernels.setdefault(kernel, len(self._kernels))
            (self._writes if writing else self._reads)[buffer] += accesses.tobytes()

    def check_races(self) -> None:
        """Nothing orders two cores within a program, so bytes that one writes belong to it alone."""
        for buffer, recorded in self._writes.items():
            writes = np.frombuffer(recorded, _ACCESS)
            if not disjoint(_spans(writes)):
                self._check_pairs(buffer, writes, writes, "writes")
            if buffer in self._reads:
                self._check_pairs(buffer, writes, np.frombuffer(self._reads[buffer], _ACCESS), "reads")

    def _check_pairs(self, buffer: Buffer, writes: _Accesses, others: _Accesses, verb: str) -> None:
        for core in np.unique(writes["core"]):
            ours, theirs = writes[writes["core"] == core], others[others["core"] != core]
            found = first_overlap(_spans(ours), _spans(theirs)) if theirs.size else None
            if found is not None:
                one, other = ours[found[0]], theirs[found[1]]
                where = self._describe(buffer, max(one["start"], other["start"]))
                raise SanitizerError(
                    "race", f"{self._who(one)}, writes bytes that {self._who(other)}, also {verb}: {where} in {buffer}"
                )

    def _who(self, access: np.void) -> str:
        return f"{self._chip.core_name(access['core'])}, {list(self._kernels)[access['kernel']]}"

    def _describe(self, buffer: Buffer, start: int) -> str:
        placement = buffer.placement
        bank, offset = divmod(int(start), placement.slots * placement.page_stride)
        return describe_address(self._chip, ((placement.first_node + bank) << NODE_SHIFT) + buffer.address + offset)


def _check_last_pages(buffer: Buffer, start: Array, size: Array, blame: Blame, *, writing: bool) -> None:
    """Transfers that leave their first page's data must start and end in pages of one bank; writes, in their data."""
    stride, slots = buffer.placement.page_stride, buffer.placement.slots
    first, last = start // stride, (start + size - 1) // stride
    if (unused := buffer.data_bytes[first] == 0).any():
        raise blame("out_of_range", int(unused.argmax()), f"is in an unused page slot of {buffer}")
    if writing and (in_gap := start - first * stride >= buffer.data_bytes[first]).any():
        stray = int(in_gap.argmax())
        raise blame("out_of_range", stray, f"starts past a {buffer.data_bytes[first[stray]]}-byte page of {buffer}")
    data_bytes = buffer.data_bytes.take(last, mode="clip") * (first // slots == last // slots)
    if (outside := data_bytes == 0).any():
        raise blame("out_of_range", int(outside.argmax()), f"runs past this bank's pages of {buffer}")
    if writing and (in_gap := start + size - last * stride > data_bytes).any():
        stray = int(in_gap.argmax())
        raise blame("out_of_range", stray, f"runs past a {data_bytes[stray]}-byte page of {buffer}")


def _spans(accesses: _Accesses) -> Spans:
    return Spans(accesses["start"], accesses["size"])
