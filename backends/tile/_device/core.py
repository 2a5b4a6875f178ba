"""What a kernel can do: the interface that both the sanitizing run and the cost model implement."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from tensor_conformance.backends.tile._device.chip import Array, Bytes, Chip, Ints
from tensor_conformance.backends.tile._device.placement import FIRST_L1_NODE, NODE_SHIFT
from tensor_conformance.backends.tile._device.program import Gang

TileOp: TypeAlias = Literal["tilize", "untilize", "transpose"]


class Core(ABC):
    """A kernel's handle on the processor that it runs on.

    Addresses, sizes and `where` may be arrays, which broadcast: one call then stands for one transfer an element.
    Transfers with no bytes, or where `where` is false, are skipped. One call stays in one buffer at each end.
    They go over NoC 0 from the reader kernel and over NoC 1 from the writer kernel, unless `noc` says otherwise.
    """

    def __init__(self, chip: Chip, gang: Gang, *, lockstep: bool) -> None:
        self.chip = chip
        self.args = gang.args
        self._cores = gang.cores
        self._members = np.arange(len(gang.cores)) if lockstep else np.int64(0)

    def units(self, start: str = "start", count: str = "count") -> Iterator[Ints]:
        """This core's units of work, from two of its runtime arguments."""
        first = self.args[start]
        return (first + step for step in range(self.args[count]))

    def noc_address(self, address: Ints) -> Ints:
        """The NoC address of a byte of this core's own L1."""
        return ((FIRST_L1_NODE + self._cores[self._members]) << NODE_SHIFT) + address

    @abstractmethod
    def read(self, source: Ints, target: Ints, size: Ints, *, where: Ints = True, noc: Ints = None) -> None:
        """Start copying from a NoC address into this core's L1."""

    @abstractmethod
    def write(self, source: Ints, target: Ints, size: Ints, *, where: Ints = True, noc: Ints = None) -> None:
        """Start copying from this core's L1 to a NoC address."""

    @abstractmethod
    def read_barrier(self) -> None:
        """Wait until this kernel's reads have landed."""

    @abstractmethod
    def write_barrier(self) -> None:
        """Wait until this kernel's writes are complete."""

    @abstractmethod
    def writes_flushed(self) -> None:
        """Wait until this kernel's writes have left the core, so that their sources may change."""

    @abstractmethod
    def reserve(self, buffer: str, pages: int = 1) -> Awaitable[int]:
        """Wait for free pages in a circular buffer, and return the address of the first."""

    @abstractmethod
    def push(self, buffer: str, pages: int = 1) -> None:
        """Hand reserved pages to the consumer."""

    @abstractmethod
    def wait(self, buffer: str, pages: int = 1) -> Awaitable[int]:
        """Wait for pushed pages in a circular buffer, and return the address of the first."""

    @abstractmethod
    def pop(self, buffer: str, pages: int = 1) -> None:
        """Hand pages back to the producer."""

    @abstractmethod
    def scratch(self, buffer: str) -> int:
        """The address of a `Scratch`."""

    @abstractmethod
    def copy(self, source: Ints, target: Ints, size: Ints, *, where: Ints = True) -> None:
        """Copy within this core's L1 by processor: at once, at any alignment, and slowly."""

    @abstractmethod
    def fill(self, target: Ints, word: int, size: Ints, *, where: Ints = True) -> None:
        """Store a 32-bit word over and over, by processor. The byte at address a gets the word's byte a mod 4."""

    @abstractmethod
    def load(self, source: int, size: int) -> Bytes:
        """Look at bytes of this core's L1. In lock step there is one column a core."""

    def tilize(self, source: int, target: int, dtype: np.dtype[Any], *, tiles: int = 1, dest32: bool = False) -> None:
        """Turn 32 rows of `32 * tiles` elements into tiles.

        4-byte elements lose their low 13 bits unless `dest32` unpacks them straight into a 32-bit destination register.
        """
        self._compute("tilize", source, target, np.dtype(dtype), tiles, dest32)

    def untilize(self, source: int, target: int, dtype: np.dtype[Any], *, tiles: int = 1, dest32: bool = False) -> None:
        """Turn tiles into 32 rows of `32 * tiles` elements."""
        self._compute("untilize", source, target, np.dtype(dtype), tiles, dest32)

    def transpose(
        self, source: int, target: int, dtype: np.dtype[Any], *, tiles: int = 1, dest32: bool = False
    ) -> None:
        """Transpose each tile, padding included."""
        self._compute("transpose", source, target, np.dtype(dtype), tiles, dest32)

    @abstractmethod
    def _compute(self, op: TileOp, source: int, target: int, dtype: np.dtype[Any], tiles: int, dest32: bool) -> None:
        """Pass tiles through the unpacker, the registers and the packer."""

    def _table(self, source: Ints, target: Ints, size: Ints, where: Ints) -> Array:
        """A call's transfers in the order of issue, as four rows: source, target, size and member of the gang."""
        table = np.empty((4, *np.broadcast(source, target, size, where, self._members).shape), np.int64)
        table[0], table[1], table[2], table[3] = source, target, size, self._members
        if where is not True:
            table[2] *= np.asarray(where, bool)
        table = table.reshape(4, -1)
        return table if table[2].all() else table.take(table[2].nonzero()[0], axis=1)
