"""Buffers, and the allocators of DRAM and L1."""

import bisect
import random
from functools import cached_property

import numpy as np
import numpy.typing as npt

from tensor_conformance.backends.tile._device.chip import DRAM_ROW_BYTES, FIRMWARE_BYTES, Array, Bytes, Chip, round_up
from tensor_conformance.backends.tile._device.errors import SanitizerError
from tensor_conformance.backends.tile._device.placement import FIRST_L1_NODE, NODE_SHIFT, OFFSET_MASK, Placement

# The unowned margin beside each buffer is up to this many alignments wide.
_MARGIN_ALIGNMENTS = 32
_DRAM_RESERVED_BYTES = 1 << 20


def poison(size: int, rng: random.Random) -> Bytes:
    """Fresh memory. It never holds 0 or 1, which could pass for zero padding or a bool."""
    return np.full(size, rng.randrange(2, 256), np.uint8)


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
        data = np.ascontiguousarray(storage).reshape(-1).view(np.uint8)
        expected = self.placement.page_grid[0] * self._row_bytes
        if data.size != expected:
            raise ValueError(f"buffer '{self.name}' holds {expected} bytes, not {data.size}")
        if data.size:
            rows = data.reshape(-1, self._row_bytes)
            for slots, columns, size in self._page_columns():
                self._slots[slots, :size] = rows[:, columns].reshape(*slots.shape, size)

    def read(self) -> npt.NDArray[np.generic]:
        """Download the storage."""
        rows = np.empty((self.placement.page_grid[0], self._row_bytes), np.uint8)
        if rows.size:
            parts = [self._slots[slots, :size].reshape(len(rows), -1) for slots, _, size in self._page_columns()]
            rows = parts[0] if len(parts) == 1 else np.hstack(parts)
        return rows.reshape(-1).view(self.placement.dtype)

    @cached_property
    def memory(self) -> Bytes:
        """Every slot of every bank, bank after bank. Page gaps and unused slots keep their poison."""
        placement = self.placement
        return poison(placement.banks * placement.slots * placement.page_stride, self._rng)

    @cached_property
    def data_bytes(self) -> Array:
        """For each slot, how many of its bytes belong to the tensor."""
        sizes = np.zeros(self.placement.banks * self.placement.slots, np.int64)
        if self.placement.pages:
            for slots, _, size in self._page_columns():
                sizes[slots] = size
        return sizes

    @property
    def _slots(self) -> Bytes:
        return self.memory.reshape(-1, self.placement.page_stride)

    @cached_property
    def _row_bytes(self) -> int:
        placement = self.placement
        if placement.tiled:
            return placement.page_grid[1] * placement.page_bytes
        return placement.shape[-1] * placement.element_bytes

    @cached_property
    def _slot_of_page(self) -> Array:
        bank, slot = self.placement.locate(np.arange(self.placement.pages))
        slots: Array = bank * self.placement.slots + slot
        return slots.reshape(self.placement.page_grid)

    def _page_columns(self) -> list[tuple[Array, slice, int]]:
        """The whole pages, then those of a ragged last shard: their slots, their part of a row and their size."""
        page_bytes = self.placement.page_bytes
        whole, rest = divmod(self._row_bytes, page_bytes)
        columns = [(self._slot_of_page[:, :whole], slice(whole * page_bytes), page_bytes)]
        if rest:
            columns.append((self._slot_of_page[:, whole:], slice(whole * page_bytes, None), rest))
        return columns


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


def describe_address(chip: Chip, noc_address: int) -> str:
    node, offset = int(noc_address) >> NODE_SHIFT, int(noc_address) & OFFSET_MASK
    if 0 <= node < chip.dram_banks:
        return f"DRAM bank {node} address {offset:#x}"
    if 0 <= node - FIRST_L1_NODE < chip.cores:
        return f"{chip.core_name(node - FIRST_L1_NODE)} L1 address {offset:#x}"
    return f"NoC node {node} (there is none) address {offset:#x}"
