"""The cases that every run executes, whatever its seed."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from math import gcd
from zlib import crc32

from tensor_conformance._case import Case
from tensor_conformance.layouts._paged import Paged
from tensor_conformance.ops._base import with_extent
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._families import Family
from tensor_conformance.strategies._op_edges import OP_EDGES, Recipe, addressed_differently
from tensor_conformance.strategies._source import Fixed, Plainest, Source
from tensor_conformance.strategies._space import Space

_OPENING_DTYPES = ("float32", "int8", "bfloat16", "int64", "float16", "int32")
_OPENING_SHAPE = (2, 2, 2, 2, 2, 5, 3, 6)


def fixed_source(space: Space, purpose: str) -> Source:
    return Fixed(crc32(f"{space.op} {space.kind} {purpose}".encode()))


def opening(space: Space) -> Iterator[Case]:
    """A few unlike cases with nothing aligned. They run first for every op and layout, so a plain bug shows at once."""
    source = fixed_source(space, "opening")
    for number, wanted_dtype in enumerate(_OPENING_DTYPES):
        family = space.sources[number % len(space.sources)]
        ranks = space.ranks(family)
        rank = min(ranks, key=lambda rank: abs(rank - (4, 6, 4, 3, 8, 2)[number]))
        setting = space.choose(source, family, rank, raw=number % 2 == 1)
        shape = _OPENING_SHAPE[len(_OPENING_SHAPE) - rank :]
        if rank > 1 and isinstance(family.example, Paged):
            shape = (*shape[:-2], *((3, 37), (19, 5), (35, 18))[number % 3])
        elif rank > 1 and number > 2:
            shape = (*shape[:-2], 7, 9)
        dtype = wanted_dtype if wanted_dtype in setting.dtypes else None
        inputs = space.input_counts[: 2 + number % 4][-1]
        if case := space.build(source, setting, shape, dtype=dtype, inputs=inputs):
            yield case


def trivial(space: Space) -> Iterator[Case]:
    """The plainest cases that still move something, in each dtype: they test an adapter rather than a kernel."""
    plain = [setting for setting in space.settings if not setting.raw and not setting.empty]
    plain.sort(key=lambda setting: (abs(setting.rank - 2), setting.source != setting.target))
    for setting in plain[:8]:
        for dtype in sorted(setting.dtypes, key=lambda name: name != "float32"):
            shape, inputs = (1, 1, 1, 1, 1, 1, 2, 3)[8 - setting.rank :], space.input_counts[:2][-1]
            if case := space.build(Plainest(), setting, shape, dtype=dtype, inputs=inputs):
                yield case


def edges(space: Space, share: float = 1) -> Iterator[Case]:
    """Every edge of the op in every layout, in an order that spreads any first `share` of them over the whole list."""
    recipes = list(_extent_edges(space))
    for family in space.sources:
        recipes += OP_EDGES.get(space.op, lambda space, family: iter(()))(space, family)
    stride = next(n for n in range(int(len(recipes) * 0.618), 2 * len(recipes) + 2) if gcd(n, len(recipes)) == 1)
    source = fixed_source(space, "edges")
    for number in range(round(len(recipes) * share)):
        if case := recipes[number * stride % len(recipes)](source):
            yield case


def _extent_edges(space: Space) -> Iterator[Recipe]:
    def build(family: Family, dim: int, extent: int, source: Source) -> Case | None:
        ranks = [rank for rank in space.ranks(family) if rank >= -dim]
        if not ranks:
            return None
        rank = source.pick([rank for rank in ranks if rank <= 4] or ranks[:1])
        shape = with_extent(extents.distinct_shape(source, rank), dim, extent)
        return space.build(source, space.choose(source, family, rank), shape)

    for family in addressed_differently(space):
        for dim, extent in product(family.edge_dims, family.edge_extents):
            yield partial(build, family, dim, extent)
