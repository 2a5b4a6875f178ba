"""How a tensor is cut into pages, and where in the banks each page lives."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from tensor_conformance import layouts
from tensor_conformance.backends.tile._device.chip import (
    L1_ALIGNMENT,
    TILE,
    Array,
    Chip,
    Ints,
    ceil_div,
    round_up,
)

# A NoC address is a node number above a 32-bit offset. DRAM banks come first, then each core's L1.
NODE_SHIFT = 32
OFFSET_MASK = 2**NODE_SHIFT - 1
FIRST_L1_NODE = 256
CACHED_PLACEMENTS = 32  # more than most calls have tensors, and the next call mostly has the same


@dataclass(frozen=True)
class Placement:
    """Everything about a buffer but its address: a kernel's compile-time view of a tensor."""

    chip: Chip
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    layout: layouts.RowMajor | layouts.Tiled

    @cached_property
    def tiled(self) -> bool:
        return isinstance(self.layout, layouts.Tiled)

    @cached_property
    def in_dram(self) -> bool:
        return self.layout.memory == "dram"

    @cached_property
    def element_bytes(self) -> int:
        return self.dtype.itemsize

    @cached_property
    def page_columns(self) -> int:
        """Elements across one page: a tile, a whole row, or one shard's part of a row."""
        return TILE if self.tiled else max(1, ceil_div(self.shape[-1], self._shard_cuts[1]))

    @cached_property
    def page_bytes(self) -> int:
        return self.page_columns * (TILE if self.tiled else 1) * self.element_bytes

    @cached_property
    def page_stride(self) -> int:
        return round_up(self.page_bytes, self.read_alignment)

    @cached_property
    def read_alignment(self) -> int:
        return self.chip.dram_alignment if self.in_dram else L1_ALIGNMENT

    @cached_property
    def page_grid(self) -> tuple[int, int]:
        """Pages down and across the matrix that has the last dim as its width."""
        *outer, height, width = (1, *self.shape)
        down = math.prod(outer) * (ceil_div(height, TILE) if self.tiled else height)
        return down, ceil_div(width, self.page_columns)

    @cached_property
    def pages(self) -> int:
        return math.prod(self.page_grid)

    @cached_property
    def first_node(self) -> int:
        return 0 if self.in_dram else FIRST_L1_NODE

    @cached_property
    def banks(self) -> int:
        return self.chip.dram_banks if self.in_dram else self.chip.cores

    @cached_property
    def slots(self) -> int:
        """Page slots in each bank. Edge shards keep their full size."""
        return ceil_div(self.pages, self.banks) if self.layout.shard is None else math.prod(self._shard_shape)

    @cached_property
    def bank_bytes(self) -> int:
        return round_up(self.slots * self.page_stride, self.chip.dram_alignment)

    def locate(self, page: Ints) -> tuple[Ints, Ints]:
        """The bank of a page, and its slot there."""
        if self.layout.shard is None:
            slot = page // self.banks
            return page - slot * self.banks, slot
        shard_height, shard_width = self._shard_shape
        across = self.page_grid[1]
        row, column = divmod(page, across)
        shard = row // shard_height * ceil_div(across, shard_width) + column // shard_width
        slot = row % shard_height * shard_width + column % shard_width
        # A page that no shard holds gets a slot past the end, so that the sanitizer sees it.
        stray = (page < 0) | (page >= self.pages)
        return self._shard_cores.take(shard, mode="clip"), slot + stray * self.slots

    def noc_address(self, base: Ints, page: Ints, offset: Ints = 0) -> Ints:
        """The NoC address of byte `offset` of a page, in the buffer at `base`."""
        if not isinstance(page, int):  # an index from `load` may be too narrow to hold an address
            page = np.asarray(page).astype(np.int64, casting="same_kind", copy=False)
        bank, slot = self.locate(page)
        return ((bank + self.first_node) << NODE_SHIFT) + slot * self.page_stride + (base + offset)

    @cached_property
    def _shard_cuts(self) -> tuple[int, int]:
        """Into how many parts the height and the width are cut."""
        shard = self.layout.shard
        if shard is None:
            return 1, 1
        x, y = shard.grid
        if shard.scheme == "block":
            return (y, x) if shard.orientation == "row_major" else (x, y)
        return (x * y, 1) if shard.scheme == "height" else (1, x * y)

    @cached_property
    def _shard_shape(self) -> tuple[int, int]:
        """A shard's height and width in pages."""
        (down, across), (height_cuts, width_cuts) = self.page_grid, self._shard_cuts
        return max(1, ceil_div(down, height_cuts)), max(1, ceil_div(across, width_cuts))

    @cached_property
    def _shard_cores(self) -> Array:
        """The core that holds each shard."""
        shard = self.layout.shard
        assert shard is not None
        x, y = shard.grid
        cores = np.arange(x)[:, None] * self.chip.grid[1] + np.arange(y)
        return (cores.T if shard.orientation == "row_major" else cores).ravel()


# One instance works out each of its figures once.
place = lru_cache(CACHED_PLACEMENTS)(Placement)
