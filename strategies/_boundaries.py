"""The cases that every run executes, whatever its seed."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import permutations, product
from math import gcd
from zlib import crc32

from tensor_conformance import ops
from tensor_conformance._case import Case
from tensor_conformance._dtypes import DTYPES
from tensor_conformance._fields import Shape
from tensor_conformance.layouts._paged import Paged
from tensor_conformance.ops._base import with_extent
from tensor_conformance.strategies import _edits as edits
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._families import AnySharded, Family
from tensor_conformance.strategies._ops import Call
from tensor_conformance.strategies._ops.frame import pad_value
from tensor_conformance.strategies._source import Fixed, Plainest, Source
from tensor_conformance.strategies._space import Space

# Builds a case only when it is wanted, since the quick profile takes few of them.
Recipe = Callable[[Source], Case | None]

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
        recipes += _OWN_EDGES.get(space.op, lambda space, family: iter(()))(space, family)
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

    for family in _addressed_differently(space):
        for dim, extent in product(family.edge_dims, family.edge_extents):
            yield partial(build, family, dim, extent)


def _addressed_differently(space: Space) -> list[Family]:
    """Memory and sharding move whole pages, so one variant of a paged layout shows all its edges."""
    return space.sources[:1] if isinstance(space.sources[0].example, Paged) else space.sources


def _placed(space: Space, family: Family, call: Call, target: Family | None = None) -> Recipe:
    def build(source: Source) -> Case | None:
        # The other variants of a paged layout take turns.
        chosen = source.pick(space.sources) if isinstance(family.example, Paged) and not target else family
        return space.place(source, chosen, call, target) or space.place(source, family, call)

    return build


def _permute_edges(space: Space, family: Family) -> Iterator[Recipe]:
    if family not in _addressed_differently(space):
        return

    def permuted(dims: Shape, shape: Shape) -> Recipe:
        def build(source: Source) -> Case | None:
            case = _placed(space, family, (ops.Permute(dims), [shape]))(source)
            padded = case and edits.rebuilt(case, op=ops.Permute(dims, pad_value(source, case.dtype)))
            return padded if padded and source.one_in(2) and any(row.admits(padded) for row in space.rows) else case

        return build

    for rank in (rank for rank in space.ranks(family) if rank <= 5):
        for number, dims in enumerate(permutations(range(rank))):
            sizes = (2, 3, 5, 6, 4)[:rank]
            yield permuted(dims, sizes[number % max(rank, 1) :] + sizes[: number % max(rank, 1)])
            # Up to rank 3, and where both come from outside, these are all the ways to fill the two inner dims.
            if dims != tuple(range(rank)) and (rank < 4 or dims in ((2, 3, 0, 1), (3, 2, 1, 0))):
                for dim in sorted({rank + d for d in family.edge_dims if rank + d >= 0} | {*dims[-2:]}):
                    yield from (permuted(dims, with_extent(sizes, dim, extent)) for extent in family.edge_extents)


def _runs(space: Space, family: Family, both_offsets: bool) -> Iterator[tuple[Shape, int, int, int, int]]:
    """(shape, dim, one offset, another, length): every pair of lane offsets with every length phase and batch count."""
    if family not in _addressed_differently(space):
        return
    is_paged, has_lanes = isinstance(family.example, Paged), bool(family.example._block())
    for dim in family.edge_dims:
        offsets = (0, 1, 7, 16, 17, 32, 47) if is_paged else (0, 1, 2, 3)
        lengths = (1, 15, 16, 33) if is_paged else range(1, 9) if has_lanes else (1, 2, 3, 4, 17)
        batches = (1, 2) if has_lanes and not is_paged else (2,)
        pairs = product(offsets, offsets if both_offsets else (0,), lengths, batches)
        for number, (first, second, length, batch) in enumerate(pairs):
            if is_paged and both_offsets and (number + number // len(lengths)) % 2:
                continue  # each pair of offsets meets half of the lengths
            shape = _at_nearest_rank(space, family, (batch, 3, 5) if is_paged else (batch, 2, 3, 2))
            if len(shape) >= -dim:
                past_first_texel = 4 * (number // 3 % 2) * (not is_paged)
                yield shape, len(shape) + dim, first + past_first_texel, second, length


def _at_nearest_rank(space: Space, family: Family, shape: Shape) -> Shape:
    rank = min(space.ranks(family), key=lambda rank: abs(rank - len(shape)))
    return (*[1] * rank, *shape)[len(shape) :]


def _copy_offset_edges(space: Space, family: Family) -> Iterator[Recipe]:
    for shape, dim, source_offset, offset, length in _runs(space, family, both_offsets=True):
        origin = (0,) * len(shape)
        op = ops.CopyOffset(
            with_extent(shape, dim, length),
            with_extent(origin, dim, source_offset),
            with_extent(origin, dim, offset),
            with_extent(shape, dim, offset + length + (length + source_offset) % 3),
        )
        yield _placed(space, family, (op, [with_extent(shape, dim, source_offset + length + offset % 2)]), family)


def _slice_edges(space: Space, family: Family) -> Iterator[Recipe]:
    for shape, dim, start, _, length in _runs(space, family, both_offsets=False):
        origin = (0,) * len(shape)
        op = ops.Slice(with_extent(origin, dim, start), with_extent(shape, dim, start + length), (1,) * len(shape))
        yield _placed(space, family, (op, [with_extent(shape, dim, start + length + length % 3)]), family)


def _pieces(space: Space, family: Family) -> Iterator[tuple[Shape, int, list[int]]]:
    for shape, dim, start, _, length in _runs(space, family, both_offsets=False):
        yield shape, dim, [size for size in (start, length, (start + length) % 3) if size]


def _split_edges(space: Space, family: Family) -> Iterator[Recipe]:
    for shape, dim, sizes in _pieces(space, family):
        yield _placed(space, family, (ops.Split(dim, tuple(sizes)), [with_extent(shape, dim, sum(sizes))]), family)


def _concat_edges(space: Space, family: Family) -> Iterator[Recipe]:
    for shape, dim, sizes in _pieces(space, family):
        yield _placed(space, family, (ops.Concat(dim), [with_extent(shape, dim, size) for size in sizes]), family)


def _clone_edges(space: Space, family: Family) -> Iterator[Recipe]:
    """A conversion has a path for each pair of layouts, and often another for long rows of each dtype."""

    def long_row(target: Family, dtype: str, source: Source) -> Case | None:
        shape = _at_nearest_rank(space, family, (3, extents.LONG + source.between(1, 40)))
        case = space.place(source, family, (ops.Clone(), [shape]), target)
        return case and edits.rebuilt(case, dtype=DTYPES[dtype])

    settings = [s for s in space.settings if s.source == family and not isinstance(s.target, AnySharded)]
    for target in dict.fromkeys(setting.target for setting in settings):
        for shape in (2, 1, 1, 1), (1, 1, 2), (2, 1, 2), (2, 5, 3, 6):
            yield _placed(space, family, (ops.Clone(), [shape]), target)
    if family == space.sources[0]:
        one_of_each_kind = {setting.target.example.kind: setting for setting in settings}
        for setting in one_of_each_kind.values():
            dtypes = dict.fromkeys(name for s in settings if s.target == setting.target for name in s.dtypes)
            yield from (partial(long_row, setting.target, dtype) for dtype in dtypes)


_OWN_EDGES: dict[str, Callable[[Space, Family], Iterator[Recipe]]] = {
    "permute": _permute_edges,
    "copy_offset": _copy_offset_edges,
    "slice": _slice_edges,
    "split": _split_edges,
    "concat": _concat_edges,
    "clone": _clone_edges,
}
