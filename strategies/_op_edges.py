"""The edges that belong to one op: permutations, lane offsets, slice bounds, pad values and layout conversions."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain, permutations, product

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
from tensor_conformance.strategies._ops.extract import INT32_MAX, INT64_MAX
from tensor_conformance.strategies._ops.frame import pad_value, special_pad_values
from tensor_conformance.strategies._source import Source
from tensor_conformance.strategies._space import Space

# Builds a case only when it is wanted, since the quick profile takes few of them.
Recipe = Callable[[Source], Case | None]


def addressed_differently(space: Space) -> list[Family]:
    """Memory and sharding move whole pages, so one variant of a paged layout shows all its edges."""
    return space.sources[:1] if isinstance(space.sources[0].example, Paged) else space.sources


def _placed(space: Space, family: Family, call: Call, target: Family | None = None) -> Recipe:
    def build(source: Source) -> Case | None:
        # The other variants of a paged layout take turns.
        chosen = source.pick(space.sources) if isinstance(family.example, Paged) and not target else family
        return space.place(source, chosen, call, target) or space.place(source, family, call)

    return build


def _permute_edges(space: Space, family: Family) -> Iterator[Recipe]:
    if family not in addressed_differently(space):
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
    if family not in addressed_differently(space):
        return
    is_paged, has_lanes = isinstance(family.example, Paged), bool(family.example._block())
    for dim in family.edge_dims:
        offsets = (0, 1, 7, 16, 17, 32, 47) if is_paged else (0, 1, 2, 3)
        lengths = (1, 15, 16, 33) if is_paged else range(1, 9) if has_lanes else (1, 2, 3, 4, 17)
        batches = (1, 2) if family.example._unit == "texel" else (2,)
        pairs = product(offsets, offsets if both_offsets else (0,), lengths, batches)
        for number, (first, second, length, batch) in enumerate(pairs):
            if is_paged and both_offsets and (number + number // len(lengths)) % 2:
                continue  # each pair of offsets meets half of the lengths
            shape = space.at_nearest_rank(family, (batch, 3, 5) if is_paged else (batch, 2, 3, 2))
            if len(shape) >= -dim:
                past_first_texel = 4 * (number // 3 % 2) * (not is_paged)
                yield shape, len(shape) + dim, first + past_first_texel, second, length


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


def _slice_bound_edges(space: Space, family: Family) -> Iterator[Recipe]:
    """Every pair of the ways to write a bound, in both directions."""

    def build(start: int | None, stop: int | None, step: int, source: Source) -> Case | None:
        shape = space.at_nearest_rank(family, (2, 5))
        whole = space.place(source, family, (ops.Slice((0,) * len(shape), shape, (1,) * len(shape)), [shape]), family)
        changes = {
            "starts": (*[0] * len(shape), start)[1:],
            "stops": (*shape[:-1], stop),
            "steps": (*[1] * len(shape), step)[1:],
        }
        case = whole and edits.with_changes(whole, changes)
        return case if case and any(row.admits(case) for row in space.rows) else None

    bounds = None, 1, -2, 5, -6, INT32_MAX, INT64_MAX, -INT64_MAX - 1
    if family == space.sources[0]:
        yield from (partial(build, *cut) for cut in product(bounds, bounds, (1, -1)))


def _pieces(space: Space, family: Family) -> Iterator[tuple[Shape, int, list[int]]]:
    for shape, dim, start, _, length in _runs(space, family, both_offsets=False):
        yield shape, dim, [size for size in (start, length, (start + length) % 3) if size]


def _split_edges(space: Space, family: Family) -> Iterator[Recipe]:
    for shape, dim, sizes in _pieces(space, family):
        yield _placed(space, family, (ops.Split(dim, tuple(sizes)), [with_extent(shape, dim, sum(sizes))]), family)


def _concat_edges(space: Space, family: Family) -> Iterator[Recipe]:
    for shape, dim, sizes in _pieces(space, family):
        yield _placed(space, family, (ops.Concat(dim), [with_extent(shape, dim, size) for size in sizes]), family)


def _pad_edges(space: Space, family: Family) -> Iterator[Recipe]:
    """The special values as pad values, for floats and for integers."""

    def build(dtype: str, value: object, source: Source) -> Case | None:
        shape = space.at_nearest_rank(family, (2, 3))
        case = space.place(source, family, (ops.Pad((1,) * len(shape), shape, 1), [shape]), family)
        return edits.rebuilt(case, op=ops.Pad((1,) * len(shape), shape, value), dtype=DTYPES[dtype]) if case else None

    declared = {name for setting in space.settings if setting.source == family for name in setting.dtypes}
    for dtype in ("float32", "float16", "int64") if family == space.sources[0] else ():
        yield from (
            partial(build, dtype, value) for value in special_pad_values(DTYPES[dtype])[:7] if dtype in declared
        )


def _clone_edges(space: Space, family: Family) -> Iterator[Recipe]:
    """A conversion has a path for each pair of layouts, and often another for long rows of each dtype."""

    def long_row(target: Family, dtype: str, source: Source) -> Case | None:
        shape = space.at_nearest_rank(family, (3, extents.LONG + source.between(1, 40)))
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


OP_EDGES: dict[str, Callable[[Space, Family], Iterator[Recipe]]] = {
    "permute": _permute_edges,
    "copy_offset": _copy_offset_edges,
    "slice": lambda space, family: chain(_slice_edges(space, family), _slice_bound_edges(space, family)),
    "split": _split_edges,
    "concat": _concat_edges,
    "pad": _pad_edges,
    "clone": _clone_edges,
}
