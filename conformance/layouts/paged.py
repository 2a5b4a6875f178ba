"""The layouts of tile-kernel devices, which cut a tensor into pages."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import MAX_RANK, Shape, integers, one_of, refuse, settle
from tensor_conformance.layouts._base import Family, H, Layout, W
from tensor_conformance.layouts._nested import Digits, Nested, blocks, plain_digits

if TYPE_CHECKING:
    from tensor_conformance._model.supports import Supports

TILE = 32
FACE = 16
MEMORIES = ("dram", "l1")
SCHEMES = ("height", "width", "block")
ORIENTATIONS = ("row_major", "col_major")
# Lines, squares, grids that divide nothing evenly, one core, and all the workers of a Wormhole chip.
_GRIDS = ((2, 1), (1, 2), (2, 2), (3, 2), (1, 3), (2, 4), (5, 3), (1, 1), (8, 7))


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
class Paged(Nested):
    """`memory` and `shard` tell the device where pages go. They do not change `storage`."""

    memory: str = "dram"
    shard: Shard | None = None

    ranks = range(1, MAX_RANK + 1)
    is_paged = True

    def __post_init__(self) -> None:
        one_of("memory", self.memory, MEMORIES)
        if self.shard is not None and not isinstance(self.shard, Shard):
            refuse("shard", f"{self.shard!r} is not a Shard")
        if self.shard is not None and self.memory != "l1":
            refuse("memory", "a sharded tensor lives in 'l1'")

    @classmethod
    def variants(cls) -> list[Self]:
        return [cls(memory) for memory in MEMORIES]

    @classmethod
    def families(cls, declared: Layout | type[Layout], row: "Supports") -> list[Family]:
        sharded = [_AnyGrid(cls("l1", Shard(scheme, (2, 2)))) for scheme in SCHEMES if row.sharded]
        return [*super().families(declared, row), *sharded]

    def is_within(self, row: "Supports") -> bool:
        if self.shard is None:
            return super().is_within(row)
        return self in row.layouts or (row.sharded and any(type(self) in (x, type(x)) for x in row.layouts))

    def complexity(self) -> int:
        if self.shard is None:
            return super().complexity()
        return len(MEMORIES) + sum(self.shard.grid) + ORIENTATIONS.index(self.shard.orientation)

    def family_name(self) -> str:
        return f"{self.kind}({self.variant_name()})"

    def variant_name(self) -> str:
        return f"{self.shard.scheme}_sharded" if self.shard else self.memory

    def simpler(self, shape: Shape) -> list[Layout]:
        if self.shard is None:
            return []
        x, y = self.shard.grid
        shards = [replace(self.shard, grid=grid) for grid in [(1, y), (x, 1), (x - 1, y), (x, y - 1)] if min(grid)]
        shards.append(replace(self.shard, orientation=ORIENTATIONS[0]))
        return [replace(self, shard=shard) for shard in shards]

    def __str__(self) -> str:
        if self.shard is None:
            return super().__str__()
        return (
            f"{self.kind}({self.variant_name()} on {self.shard.grid[0]}x{self.shard.grid[1]}, {self.shard.orientation})"
        )


@dataclass(frozen=True)
class _AnyGrid(Family):
    example: Paged

    def draw(self, choices: Choices, shape: Shape, *, written: bool) -> Layout:
        assert self.example.shard
        shard = Shard(self.example.shard.scheme, choices.pick(_GRIDS), choices.pick(ORIENTATIONS))
        return replace(self.example, shard=shard)


@dataclass(frozen=True)
class RowMajor(Paged):
    """One page a row. Storage is C order."""

    kind = "row_major"

    def _digits(self, shape: Shape) -> Digits:
        return plain_digits(shape)

    def locate(self, shape: Shape, slot: int) -> tuple[object, str]:
        page, column = divmod(slot, shape[-1])
        return slot, f"page {page} element {column}"


@dataclass(frozen=True)
class Tiled(Paged):
    """One page a 32x32 tile of four 16x16 faces. The last two dims are padded for every outer index."""

    kind = "tiled"
    block_name = "tile"
    block_shape = (TILE, TILE)

    def _digits(self, shape: Shape) -> Digits:
        tiles = [(H, blocks(shape, H, TILE)), (W, blocks(shape, W, TILE))]
        return [*plain_digits(shape)[:-2], *tiles, (H, TILE // FACE), (W, TILE // FACE), (H, FACE), (W, FACE)]

    def locate(self, shape: Shape, slot: int) -> tuple[object, str]:
        tile, inside = divmod(slot, TILE * TILE)
        face, row, column = np.unravel_index(inside, (4, FACE, FACE))
        return tile, f"tile {tile} face {face} row {row} column {column}"
