"""The layouts of tile-kernel devices, which cut a tensor into pages."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tensor_conformance._fields import MAX_RANK, Shape, integers, one_of, refuse, settle
from tensor_conformance.layouts._base import Digits, H, Layout, W, blocks, plain_digits

TILE = 32
FACE = 16
MEMORIES = ("dram", "l1")
SCHEMES = ("height", "width", "block")
ORIENTATIONS = ("row_major", "col_major")


@dataclass(frozen=True)
class Shard:
    """Spreads a tensor over the L1 of `grid` = (x, y) cores, in equal parts of which the last may be ragged."""

    scheme: str
    grid: tuple[int, ...]
    orientation: str = "row_major"

    def __post_init__(self) -> None:
        one_of("scheme", self.scheme, SCHEMES)
        one_of("orientation", self.orientation, ORIENTATIONS)
        settle(self, grid=integers("grid", self.grid, minimum=1))
        if len(self.grid) != 2:
            refuse("grid", f"{list(self.grid)} is not a pair (x, y)")


@dataclass(frozen=True)
class Paged(Layout):
    """`memory` and `shard` tell the device where pages go. They do not change `storage`."""

    memory: str = "dram"
    shard: Shard | None = None

    _ranks = range(1, MAX_RANK + 1)

    def __post_init__(self) -> None:
        one_of("memory", self.memory, MEMORIES)
        if self.shard is not None and not isinstance(self.shard, Shard):
            refuse("shard", f"{self.shard!r} is not a Shard")
        if self.shard is not None and self.memory != "l1":
            refuse("memory", "a sharded tensor lives in 'l1'")

    @classmethod
    def _variants(cls) -> list[Self]:
        return [cls(memory) for memory in MEMORIES]

    def _variant(self) -> str:
        return f"{self.shard.scheme}_sharded" if self.shard else self.memory

    def _simpler(self, shape: Shape) -> list[Layout]:
        if self.shard is None:
            return []
        x, y = self.shard.grid
        shards = [replace(self.shard, grid=grid) for grid in [(1, y), (x, 1), (x - 1, y), (x, y - 1)] if min(grid)]
        shards.append(replace(self.shard, orientation=ORIENTATIONS[0]))
        return [replace(self, shard=shard) for shard in shards]

    def __str__(self) -> str:
        if self.shard is None:
            return super().__str__()
        return f"{self.kind}({self._variant()} on {self.shard.grid[0]}x{self.shard.grid[1]}, {self.shard.orientation})"


@dataclass(frozen=True)
class RowMajor(Paged):
    """One page a row. Storage is C order."""

    kind = "row_major"

    def _digits(self, shape: Shape) -> Digits:
        return plain_digits(shape)

    def _locate(self, shape: Shape, slot: int) -> tuple[object, str]:
        page, column = divmod(slot, shape[-1])
        return slot, f"page {page} element {column}"


@dataclass(frozen=True)
class Tiled(Paged):
    """One page a 32x32 tile of four 16x16 faces. The last two dims are padded for every outer index."""

    kind = "tiled"
    _unit = "tile"

    def _block(self) -> dict[int, int]:
        return {W: TILE, H: TILE}

    def _digits(self, shape: Shape) -> Digits:
        tiles = [(H, blocks(shape, H, TILE)), (W, blocks(shape, W, TILE))]
        return [*plain_digits(shape)[:-2], *tiles, (H, TILE // FACE), (W, TILE // FACE), (H, FACE), (W, FACE)]

    def _locate(self, shape: Shape, slot: int) -> tuple[object, str]:
        tile, inside = divmod(slot, TILE * TILE)
        face, row, column = np.unravel_index(inside, (4, FACE, FACE))
        return tile, f"tile {tile} face {face} row {row} column {column}"
