"""The layouts that a capability row stands for, in families that a builder can draw from."""

from dataclasses import dataclass, replace
from functools import cached_property

from tensor_conformance._fields import Shape
from tensor_conformance._supports import Supports
from tensor_conformance.layouts import Layout, Shard, Strided
from tensor_conformance.layouts._base import C, H, W
from tensor_conformance.layouts._paged import ORIENTATIONS, SCHEMES, TILE, Paged
from tensor_conformance.strategies._source import Source

_GRIDS = ((2, 1), (1, 2), (2, 2), (3, 2), (1, 3), (2, 4), (5, 3), (1, 1), (8, 7))


@dataclass(frozen=True)
class Family:
    """One layout. Subclasses stand for endlessly many, of which `example` is one."""

    example: Layout

    @cached_property
    def name(self) -> str:
        return family_name(self.example)

    @property
    def ranks(self) -> range:
        if isinstance(self.example, Strided):
            return range(len(self.example.strides), len(self.example.strides) + 1)
        return self.example._ranks

    @cached_property
    def is_tiled(self) -> bool:
        return TILE in self.example._block().values()

    @property
    def edge_dims(self) -> tuple[int, ...]:
        """The dims along which an extent or offset can be aligned or not."""
        lane_dim = self.example._lane_dim()
        return tuple(self.example._block()) or ((lane_dim,) if lane_dim in (H, C) else (W,))

    @property
    def edge_extents(self) -> tuple[int, ...]:
        if self.example._block() and not self.is_tiled:
            return 1, 2, 3, 4, 5, 8, 9
        return (1, 15, 16, 17, 31, 32, 33, 49, 64, 65) if self.is_tiled else (1, 4, 8, 15, 16, 17, 31, 32, 33, 65)

    def draw(self, source: Source, shape: Shape, *, written: bool) -> Layout:
        return self.example

    def samples(self, shape: Shape) -> list[Layout]:
        """The fixed few that a portable entry runs in."""
        return [self.example]


class AnyStrided(Family):
    @property
    def ranks(self) -> range:
        return Strided._ranks

    def draw(self, source: Source, shape: Shape, *, written: bool) -> Layout:
        rank = len(shape)
        order = source.some(range(rank)[::-1], rank) if source.below(3) else range(rank)[::-1]
        gaps = [0] * rank
        for _ in range(source.below(3) if rank else 0):
            gaps[source.below(rank)] = source.pick((1, 2, 3, 4))
        layout = Strided._nested(shape, order, gaps, source.pick((0, 1, 2, 3, 4, 5, 0, 16, 33)))
        if written or not rank or not source.one_in(8):
            return layout
        # A view may broadcast a dim, or overlap itself as a sliding window does.
        strides = list(layout.strides)
        strides[source.below(rank)] = source.below(2)
        return Strided(tuple(strides), layout.offset)

    def samples(self, shape: Shape) -> list[Layout]:
        dims = range(len(shape))
        padded_rows = Strided._nested(shape, dims[::-1], [dim == len(shape) - 2 for dim in dims], 3)
        return [padded_rows, Strided._nested(shape, dims, [dim == 0 for dim in dims], 1)]


class AnySharded(Family):
    def draw(self, source: Source, shape: Shape, *, written: bool) -> Layout:
        assert isinstance(self.example, Paged) and self.example.shard
        shard = Shard(self.example.shard.scheme, source.pick(_GRIDS), source.pick(ORIENTATIONS))
        return replace(self.example, shard=shard)


def family_name(layout: Layout) -> str:
    return layout.kind if layout._has_gaps else f"{layout.kind}({layout._variant()})"


def families(row: Supports) -> list[Family]:
    found: list[Family] = []
    for declared in row.layouts:
        kind = declared if isinstance(declared, type) else type(declared)
        if isinstance(declared, Layout):
            found.append(Family(declared))
        else:
            found += [AnyStrided(Strided(()))] if declared is Strided else map(Family, declared._variants())
        if row.sharded and issubclass(kind, Paged):
            found += [AnySharded(kind("l1", Shard(scheme, (2, 2)))) for scheme in SCHEMES]
    return list(dict.fromkeys(found))
