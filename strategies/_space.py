"""The cases that capability rows admit for one op, and how to build any of them without filtering."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

from tensor_conformance import ops
from tensor_conformance._case import Case, TensorSpec
from tensor_conformance._dtypes import DTYPES
from tensor_conformance._fields import Shape
from tensor_conformance._supports import Supports
from tensor_conformance.layouts import Layout
from tensor_conformance.layouts._paged import Paged
from tensor_conformance.ops._base import with_extent
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._families import AnyStrided, Family, families
from tensor_conformance.strategies._ops import STRATEGIES, Call, Frame
from tensor_conformance.strategies._source import Source

Admits = Callable[[Case], bool]

_RANK_WEIGHTS = (1, 2, 6, 8, 10, 5, 4, 3, 4)
# A bool case takes a dozen passes, and a large one twenty.
_DTYPE_WEIGHTS = {name: 1 if name == "bool" else 4 if name == "float32" else 2 for name in DTYPES}
_SIZE_DRAWS = (*[extents.SMALL] * 32, *[extents.LONG_ROW, extents.MANY_ROWS, extents.EMPTY] * 3, extents.LARGE)
# The most storage that a tensor should take, in elements; tiles multiply it by `_TILED_ROOM`.
_ROOM = {extents.EMPTY: 1 << 13, extents.SMALL: 1 << 13, extents.LONG_ROW: 1 << 15, extents.MANY_ROWS: 1 << 15}
_LARGE_ROOM, _TILED_ROOM = 1 << 19, 8
_MOST_ROWS = 1 << 12  # in paged layouts


class Setting(NamedTuple):
    """One way of meeting a row: everything about a case but its dtype, extents and arguments."""

    row: Supports
    source: Family  # of the first input
    target: Family  # of the first output
    rank: int
    raw: bool
    empty: bool
    output_ranks: tuple[int, ...]
    dtypes: tuple[str, ...]


class Space:
    """`kind` narrows it to the cases whose first input has that kind of layout. `admits` applies `where`."""

    def __init__(self, rows: Sequence[Supports], op: str, kind: str | None, admits: Admits | None = None) -> None:
        self.rows, self.op, self.kind = rows, op, kind
        self.admits = admits or (lambda case: any(row.admits(case) for row in rows))
        self.input_counts = range(1, ops._BY_NAME[op]._max_inputs + 1)
        self._families = {id(row): families(row) for row in rows if op in row.ops}

    def __bool__(self) -> bool:
        return any(self._settings())

    @cached_property
    def settings(self) -> list[Setting]:
        return list(self._settings())

    def _settings(self) -> Iterator[Setting]:
        return (setting for row in self.rows if self.op in row.ops for setting in self._settings_of(row))

    def _settings_of(self, row: Supports) -> Iterator[Setting]:
        forms = list(product((False, True)[: 1 + row.raw_arguments], (False, True)[: 1 + row.empty]))
        available = self._families[id(row)]
        for source in (family for family in available if self.kind in (None, family.example.kind)):
            for target in available if row.mixed_layouts else [source]:
                dtypes = tuple(name for name in row.dtypes if _holds(source, name) and _holds(target, name))
                allowed = _ranks(row, target)
                for rank, (raw, empty) in product(_ranks(row, source) if dtypes else (), forms):
                    ranks = tuple(r for r in STRATEGIES[self.op].output_ranks(rank, raw, empty) if r in allowed)
                    if ranks:
                        yield Setting(row, source, target, rank, raw, empty, ranks, dtypes)

    @cached_property
    def sources(self) -> list[Family]:
        return list(self._by_source)

    @cached_property
    def _by_source(self) -> dict[Family, dict[int, list[Setting]]]:
        index: dict[Family, dict[int, list[Setting]]] = {}
        for setting in self.settings:
            index.setdefault(setting.source, {}).setdefault(setting.rank, []).append(setting)
        return index

    @cached_property
    def families(self) -> list[Family]:
        """Of any tensor."""
        return list(dict.fromkeys(family for of_row in self._families.values() for family in of_row))

    def at_nearest_rank(self, source: Family, shape: Shape) -> Shape:
        """The shape with leading dims dropped, or ones put in front, until the rows allow its rank."""
        rank = min(self.ranks(source), key=lambda rank: abs(rank - len(shape)))
        return (*[1] * rank, *shape)[len(shape) :]

    def ranks(self, source: Family) -> list[int]:
        return sorted(self._by_source[source])

    def draw(self, source: Source, size: str | None = None) -> Case | None:
        """Any case of the space. Its features are switched on or off for the case as a whole."""
        family = source.pick(self.sources)
        rank = source.pick([rank for rank in self.ranks(family) for _ in range(_RANK_WEIGHTS[rank])])
        size = size or source.pick(_SIZE_DRAWS)
        setting = self.choose(source, family, rank, raw=source.one_in(3), empty=size == extents.EMPTY)
        if rank < extents.min_rank(size) or (size == extents.EMPTY) != setting.empty:
            size = extents.SMALL
        return self.build(source, setting, extents.shape(source, rank, size), size=size)

    def choose(
        self,
        source: Source,
        family: Family,
        rank: int,
        *,
        raw: bool = False,
        empty: bool = False,
        target: Family | None = None,
    ) -> Setting:
        """A setting that is as near to the wishes as the rows allow."""
        options = self._by_source[family][rank]
        options = [s for s in options if s.target == target] or options
        options = [s for s in options if s.empty == empty] or options
        return self._pick(source, [s for s in options if s.raw == raw] or options)

    def _pick(self, source: Source, options: Sequence[Setting]) -> Setting:
        if source.below(2) == 0:
            options = [s for s in options if s.target == s.source] or options
        # A row for one dtype must not take as many cases as a row for twelve.
        return source.pick([s for s in options for _ in range(1 + len(s.dtypes) // 3)])

    def build(
        self,
        source: Source,
        setting: Setting,
        shape: Shape,
        *,
        size: str | None = extents.SMALL,
        dtype: str | None = None,
        inputs: int | None = None,
    ) -> Case | None:
        """A case on about this shape, cut down to the room for its `size`, if it has one."""
        dtype = dtype or _draw_dtype(source, setting, is_large=size == extents.LARGE)
        inputs = inputs or source.pick([*self.input_counts, *self.input_counts[1:3], *self.input_counts[1:3]])
        frame = Frame(shape, setting.row, DTYPES[dtype], setting.output_ranks, inputs, setting.raw, setting.empty)
        call = STRATEGIES[self.op].build(source, frame)
        return self._laid_out(source, setting, _within_room(call, setting, size) if size else call, dtype)

    def place(self, source: Source, family: Family, call: Call, target: Family | None = None) -> Case | None:
        """A case of exactly this op on these shapes, if the rows admit one."""
        op, shapes = call
        output_rank = len(op._checked_output_shapes(shapes)[0])
        options = [
            setting
            for setting in self._by_source[family].get(len(shapes[0]), ())
            if output_rank in setting.output_ranks and target in (None, setting.target)
            if not setting.raw and not setting.empty
        ]
        if not options:
            return None
        setting = self._pick(source, options)
        return self._laid_out(source, setting, call, _draw_dtype(source, setting))

    def _laid_out(self, source: Source, setting: Setting, call: Call, dtype: str) -> Case | None:
        op, shapes = call
        outputs = op._checked_output_shapes(shapes)
        first = setting.source.draw(source, shapes[0], written=False)
        each_its_own = setting.row.mixed_layouts and len(shapes) + len(outputs) > 2 and source.one_in(4)

        def layout(family: Family, shape: Shape, *, written: bool, is_first: bool = False) -> Layout:
            if each_its_own and not is_first:
                others = self._families[id(setting.row)]
                fitting = [
                    f for f in others if len(shape) in f.ranks and _holds(f, dtype) and f.is_tiled <= family.is_tiled
                ]
                family = source.pick(fitting)
            if not setting.row.mixed_layouts and not isinstance(family, AnyStrided):
                return first
            return family.draw(source, shape, written=written)

        inputs = [TensorSpec(shapes[0], first)]
        inputs += [TensorSpec(shape, layout(setting.source, shape, written=False)) for shape in shapes[1:]]
        layouts = [layout(setting.target, shape, written=True, is_first=not i) for i, shape in enumerate(outputs)]
        try:
            for output_layout, shape in zip(layouts, outputs, strict=True):
                output_layout._check_writable(shape)
        except ValueError:
            return None  # a row may name one fixed Strided layout, which holds only some shapes
        return Case(op, dtype, inputs, layouts)


def _ranks(row: Supports, family: Family) -> range:
    return range(max(row.min_rank, family.ranks.start), min(row.max_rank + 1, family.ranks.stop))


def _holds(family: Family, dtype: str) -> bool:
    return dtype in (family.example._dtypes or DTYPES)


def _draw_dtype(source: Source, setting: Setting, is_large: bool = False) -> str:
    names = [name for name in setting.dtypes if not (is_large and name == "bool")] or list(setting.dtypes)
    names.sort(key=lambda name: name != "float32")
    return source.pick([name for name in names for _ in range(_DTYPE_WEIGHTS[name])])


def _within_room(call: Call, setting: Setting, size: str) -> Call:
    """Cuts dims down until the tensors fit: short ones first, since the long ones are what the case is about."""
    is_tiled = setting.source.is_tiled or setting.target.is_tiled
    room = _LARGE_ROOM if size == extents.LARGE else _ROOM[size] * (_TILED_ROOM if is_tiled else 1)

    is_paged = isinstance(setting.source.example, Paged)

    def footprint(family: Family, shape: Shape) -> int:
        # A kernel may work in its input's tiles to the end, and pays for each row however short it is.
        tiled = next((f.example for f in (family, setting.source) if f.is_tiled and shape), None)
        rows = prod(shape[:-1]) * room // _MOST_ROWS if is_paged else 0
        return max(tiled.storage_size(shape) if tiled else prod(shape), rows)

    def storage(op: ops.Op, shapes: list[Shape]) -> int:
        sides = (setting.source, shapes), (setting.target, op._output_shapes(shapes))
        return max(sum(footprint(family, shape) for shape in side) for family, side in sides)

    op, shapes = call
    while (used := storage(op, shapes)) > room:
        longest = [max(extents_of_dim) for extents_of_dim in zip(*shapes, strict=True)]
        few_left = sum(extent > 1 for extent in longest) <= 3
        order = sorted(range(len(longest)), key=lambda d: _cutting_order(longest[d], few_left))
        for dim in (dim for dim in order if longest[dim] > 1):
            smaller = [with_extent(shape, dim, (shape[dim] + 1) // 2) for shape in shapes]
            fitted = op._fitted(smaller)
            stays_filled = setting.empty or all(map(prod, fitted._output_shapes(smaller)))
            if stays_filled and (setting.raw or not fitted._is_raw(smaller)) and storage(fitted, smaller) < used:
                op, shapes = fitted, smaller
                break
        else:
            break
    return op, shapes


def _cutting_order(extent: int, few_left: bool) -> tuple[int, int]:
    if extent > 9:
        return 2, extent
    return (0, -extent) if extent > 2 else (3 if few_left else 1, 0)
