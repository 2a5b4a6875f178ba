"""The cases that every run executes, whatever its seed."""

from collections.abc import Iterator
from functools import partial
from itertools import islice, product
from math import gcd, prod
from zlib import crc32

from tensor_conformance._case import Case
from tensor_conformance._dtypes import DTYPES
from tensor_conformance.layouts._paged import Paged
from tensor_conformance.ops._base import with_extent
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._families import Family
from tensor_conformance.strategies._op_edges import OP_EDGES, Recipe, addressed_differently
from tensor_conformance.strategies._source import Fixed, Plainest, Source
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variety import most_varied

_OPENING_SHAPES = ((2, 5, 3, 6), (2, 3, 2, 5, 2, 3), (3, 7, 9), (2, 2, 3, 2, 2, 2, 3, 2), (2, 8, 4, 12), (5, 38))
_PAGED_OPENING_SHAPES = ((2, 3, 5, 37), (2, 3, 2, 19, 5), (3, 35, 17), (17, 2, 49), (2, 2, 3, 2, 2, 3), (33, 70))
_CANDIDATES = 6  # built for each opening case
# Past 16-bit coordinates, the largest NoC packet, and the 2,048 texels that many devices allow an image.
_THIN_EXTENTS = (65541, 8213, 2053)
_THIN_STORAGE, _THIN_PAGES = 1 << 19, 1 << 13


def fixed_source(space: Space, purpose: str) -> Source:
    return Fixed(crc32(f"{space.op} {space.kind} {purpose}".encode()))


def opening(space: Space, count: int = 6) -> list[Case]:
    """A few cases with as many features as they can have. They run before all others, so a plain bug shows at once."""
    source, candidates = fixed_source(space, "opening"), []
    for number in range(count * _CANDIDATES):
        family = space.sources[number % len(space.sources)]
        shapes = _PAGED_OPENING_SHAPES if isinstance(family.example, Paged) else _OPENING_SHAPES
        shape = space.at_nearest_rank(family, source.pick(shapes))
        setting = space.choose(source, family, len(shape), raw=source.one_in(2))
        dtype = "float32" if "float32" in setting.dtypes and source.one_in(3) else None
        candidates.append(space.build(source, setting, shape, dtype=dtype))
    candidates += islice(edges(space), count * _CANDIDATES // 2)
    return list(most_varied(filter(None, candidates), count))


def aligned(space: Space) -> Iterator[Case]:
    """Whole vectors in every dim, for each element width: fast paths are chosen for just these."""
    source, family = fixed_source(space, "aligned"), space.sources[0]
    for shape in (16, 8), (4, 32, 64):
        setting = space.choose(source, family, len(space.at_nearest_rank(family, shape)), target=family)
        for dtype in {DTYPES[name].itemsize: name for name in setting.dtypes}.values():
            if case := space.build(source, setting, space.at_nearest_rank(family, shape), dtype=dtype):
                yield case


def thin(space: Space) -> Iterator[Case]:
    """One very long dim, at each of the last four places, as long as the rows and a modest size allow."""
    source = fixed_source(space, "thin")
    for dim in -1, -2, -3, -4:
        family = space.sources[(-1 - dim) % len(space.sources)]
        shape = space.at_nearest_rank(family, (1,) * max(-dim, 2))
        setting = space.choose(source, family, len(shape), target=family)
        dtype = source.pick([name for name in setting.dtypes if DTYPES[name].itemsize == 4] or setting.dtypes)
        for extent in _THIN_EXTENTS * 2 if len(shape) >= -dim else ():
            inputs = space.input_counts[:2][-1]
            case = space.build(source, setting, with_extent(shape, dim, extent), size=None, dtype=dtype, inputs=inputs)
            if case and _is_modest(case) and space.admits(case):
                yield case
                break


def _is_modest(case: Case) -> bool:
    pages = max(prod(spec.shape[:-1]) for spec in case._tensors) if isinstance(case.inputs[0].layout, Paged) else 0
    return case._largest() <= _THIN_STORAGE and pages <= _THIN_PAGES


def trivial(space: Space) -> Iterator[Case]:
    """The plainest cases that still move something, in each dtype: they test an adapter rather than a kernel."""
    plain = [setting for setting in space.settings if not setting.raw and not setting.empty]
    plain.sort(key=lambda setting: (abs(setting.rank - 2), setting.source != setting.target))
    for setting in plain[:8]:
        for dtype in sorted(setting.dtypes, key=lambda name: name != "float32"):
            shape, inputs = (1, 1, 1, 1, 1, 1, 2, 3)[8 - setting.rank :], space.input_counts[:2][-1]
            if case := space.build(Plainest(), setting, shape, dtype=dtype, inputs=inputs):
                yield case


def edges(space: Space) -> Iterator[Case]:
    """Every edge of the op in every layout, in an order that spreads the first few over the whole list."""
    recipes = list(_extent_edges(space))
    for family in space.sources:
        recipes += OP_EDGES.get(space.op, lambda space, family: iter(()))(space, family)
    stride = next(n for n in range(int(len(recipes) * 0.618), 2 * len(recipes) + 2) if gcd(n, len(recipes)) == 1)
    source = fixed_source(space, "edges")
    for number in range(len(recipes)):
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
