"""Buffers, and the allocators of DRAM and L1."""

import bisect
import copy
import random
import weakref
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from tensor_conformance.backends.tile._device.chip import DRAM_ROW_BYTES, FIRMWARE_BYTES, Array, Bytes, Chip, round_up
from tensor_conformance.backends.tile._device.errors import SanitizerError
from tensor_conformance.backends.tile._device.placement import (
    CACHED_PLACEMENTS,
    FIRST_L1_NODE,
    NODE_SHIFT,
    OFFSET_MASK,
    Placement,
)

# The unowned margin beside each buffer is up to this many alignments wide.
_MARGIN_ALIGNMENTS = 32
_DRAM_RESERVED_BYTES = 1 << 20
_MOST_CACHED_PAGES = 1 << 14  # at 16 bytes a page, the table of a tensor of millions of rows must go with its buffer


def poison(rng: random.Random) -> int:
    """A byte for fresh memory. It is never 0 or 1, which could pass for zero padding or a bool."""
    return rng.randrange(2, 256)


class _Pages(NamedTuple):
    """Where a tensor's pages lie in a buffer's memory."""

    row_bytes: int  # of one row of pages
    # The whole pages, then those of a ragged last shard: their slots, their part of a row and their size.
    columns: list[tuple[Array, slice, int]]
    data_bytes: Array  # by slot
    banks: Array  # those that hold any


def _pages_of(placement: Placement) -> _Pages:
    page_bytes, data_bytes = placement.page_bytes, np.zeros(placement.banks * placement.slots, np.int64)
    tiles_bytes, plain_bytes = placement.page_grid[1] * page_bytes, placement.shape[-1] * placement.element_bytes
    row_bytes = tiles_bytes if placement.tiled else plain_bytes
    if not placement.pages:
        return _Pages(row_bytes, [], data_bytes, np.arange(0))
    bank, slot = placement.locate(np.arange(placement.pages))
    slot_of_page = np.reshape(bank * placement.slots + slot, placement.page_grid)
    whole, rest = divmod(row_bytes, page_bytes)
    columns = [(slot_of_page[:, :whole], slice(whole * page_bytes), page_bytes)]
    if rest:
        columns.append((slot_of_page[:, whole:], slice(whole * page_bytes, None), rest))
    for slots, _, size in columns:
        data_bytes[slots] = size
    return _Pages(row_bytes, columns, data_bytes, np.flatnonzero(np.bincount(bank)))


_cached_pages_of = lru_cache(CACHED_PLACEMENTS)(_pages_of)


class Buffer:
    """A tensor's pages, at the same `address` in every bank. Made by `Device.allocate`.

    While `read_only` is set, a kernel's write to the buffer is an error.
    """

    def __init__(self, name: str, placement: Placement, address: int, rng: random.Random) -> None:
        self.name = name
        self.placement = placement
        self.address = address
        self.read_only = False
        self._rng = rng

    def __str__(self) -> str:
        return f"buffer '{self.name}' ({self.address:#x} to {self.address + self.placement.bank_bytes:#x} in each bank)"

    def write(self, storage: npt.NDArray[np.generic]) -> None:
        """Upload a tensor's storage: its pages in order, as opaque bytes."""
        data, pages = np.ascontiguousarray(storage).reshape(-1).view(np.uint8), self._pages
        expected = self.placement.page_grid[0] * pages.row_bytes
        if data.size != expected:
            raise ValueError(f"buffer '{self.name}' holds {expected} bytes, not {data.size}")
        if data.size:
            rows = data.reshape(-1, pages.row_bytes)
            for slots, columns, size in pages.columns:
                self._slots[slots, :size] = rows[:, columns].reshape(*slots.shape, size)

    def read(self) -> npt.NDArray[np.generic]:
        """Download the storage."""
        rows = np.empty((self.placement.page_grid[0], self._pages.row_bytes), np.uint8)
        if rows.size:
            parts = [self._slots[slots, :size].reshape(len(rows), -1) for slots, _, size in self._pages.columns]
            rows = parts[0] if len(parts) == 1 else np.hstack(parts)
        return rows.reshape(-1).view(self.placement.dtype)

    @cached_property
    def memory(self) -> Bytes:
        """Every slot of every bank, bank after bank. Page gaps keep their poison.

        Most banks of a small tensor hold no page. The sanitizer lets no kernel read those, so they need no poison.
        """
        placement = self.placement
        banks = np.empty((placement.banks, placement.slots * placement.page_stride), np.uint8)
        banks[self._pages.banks] = poison(self._rng)
        return banks.reshape(-1)

    @property
    def data_bytes(self) -> Array:
        """For each slot, how many of its bytes belong to the tensor."""
        return self._pages.data_bytes

    def _forget_data(self) -> None:
        """Give the host's memory back. The buffer stays allocated, and holds poison again."""
        for name in ("memory", "_pages"):
            vars(self).pop(name, None)

    def _copy(self, rng: random.Random) -> "Buffer":
        twin = copy.copy(self)
        twin._rng = rng
        if "memory" in vars(self):
            twin.memory = self.memory.copy()
        return twin

    @property
    def _slots(self) -> Bytes:
        return self.memory.reshape(-1, self.placement.page_stride)

    @cached_property
    def _pages(self) -> _Pages:
        return (_cached_pages_of if self.placement.pages <= _MOST_CACHED_PAGES else _pages_of)(self.placement)


class Allocator:
    """First fit, from the bottom of DRAM or the top of L1, with a random margin so that addresses differ."""

    def __init__(self, chip: Chip, rng: random.Random, *, dram: bool) -> None:
        self._chip = chip
        self._rng = rng
        self._dram = dram
        self._low = _DRAM_RESERVED_BYTES if dram else FIRMWARE_BYTES
        self._high = chip.dram_bank_bytes if dram else chip.l1_bytes
        self.buffers: list[Buffer] = []  # by address

    def allocate(self, name: str, placement: Placement) -> Buffer:
        # DRAM buffers start on a row, so that a program's cost does not depend on its addresses.
        alignment = DRAM_ROW_BYTES if self._dram else self._chip.dram_alignment
        margin = self._rng.randint(1, _MARGIN_ALIGNMENTS) * alignment
        size = placement.bank_bytes
        lows = [self._low, *(buffer.address + buffer.placement.bank_bytes for buffer in self.buffers)]
        highs = [*(buffer.address for buffer in self.buffers), self._high]
        holes = [(low, high) for low, high in zip(lows, highs, strict=True) if high - low >= size + 2 * margin]
        if not holes:
            largest = max(high - low for low, high in zip(lows, highs, strict=True))
            raise SanitizerError(
                "out_of_memory",
                f"{'DRAM' if self._dram else 'L1'} exhausted: buffer '{name}' needs {size} bytes in each bank, "
                f"and the largest free range has {largest}",
            )
        address = round_up(holes[0][0], alignment) + margin if self._dram else holes[-1][1] - margin - size
        buffer = Buffer(name, placement, address, self._rng)
        bisect.insort(self.buffers, buffer, key=lambda other: other.address)
        return buffer

    def find(self, offset: int) -> Buffer | None:
        """The last buffer that starts at or before an offset in a bank."""
        position = bisect.bisect_right(self.buffers, offset, key=lambda buffer: buffer.address)
        return self.buffers[position - 1] if position else None


class Memory:
    """A device's DRAM and L1."""

    def __init__(self, chip: Chip, rng: random.Random) -> None:
        self.chip = chip
        self.dram = Allocator(chip, rng, dram=True)
        self.l1 = Allocator(chip, rng, dram=False)

    def allocator(self, placement: Placement) -> Allocator:
        return self.dram if placement.in_dram else self.l1

    def allocate(self, name: str, placement: Placement) -> Buffer:
        buffer = self.allocator(placement).allocate(name, placement)
        buffer.address = address = Address(buffer.address)
        address.memory = weakref.ref(self)
        return buffer

    def snapshot(self) -> "Memory":
        """A copy on which a program can run without a trace here."""
        rng = random.Random(0)
        twin = Memory(self.chip, rng)
        for buffer in self.dram.buffers + self.l1.buffers:
            twin.allocator(buffer.placement).buffers.append(buffer._copy(rng))
        return twin


class Address(int):
    """A buffer's base. As an argument, it tells a program which device it is for."""

    memory: weakref.ref[Memory]  # weak, or each buffer would be in a cycle and outlive its device

    def __reduce__(self) -> tuple[Any, ...]:
        return int, (int(self),)


def describe_address(chip: Chip, noc_address: int) -> str:
    node, offset = int(noc_address) >> NODE_SHIFT, int(noc_address) & OFFSET_MASK
    if 0 <= node < chip.dram_banks:
        return f"DRAM bank {node} address {offset:#x}"
    if 0 <= node - FIRST_L1_NODE < chip.cores:
        return f"{chip.core_name(node - FIRST_L1_NODE)} L1 address {offset:#x}"
    return f"NoC node {node} (there is none) address {offset:#x}"
