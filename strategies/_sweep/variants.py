"""What a sweep holds fixed while it goes through the shapes: a dtype, the layouts and the knobs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from itertools import count, product
from typing import Any, NamedTuple

from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.dtypes import TYPES, ElementType
from tensor_conformance._basics.fields import Shape
from tensor_conformance._basics.sizes import one_of_each_width, rounded_up
from tensor_conformance._model.case import Case, shares_a_dtype
from tensor_conformance._model.operands import allowed_dtypes, free_dims
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.tensor_spec import TensorSpec
from tensor_conformance.layouts import Buffer, Family, Layout, Strided
from tensor_conformance.ops._base import Call, Op, lead_position, lead_role
from tensor_conformance.ops._roles import Role
from tensor_conformance.strategies._byte_edges import is_any_forward_view
from tensor_conformance.strategies._settings import Setting
from tensor_conformance.strategies._space import Space, without_bool


class _Pitch(NamedTuple):
    gaps: Sequence[int]  # the least after each row, by the operand's position
    multiple_of: int = 1


# The first has gaps that differ, so that mixed-up pitches show. A `where` may ask for equal or aligned ones.
_PITCHES = _Pitch((3, 5, 1, 2)), _Pitch((3,)), _Pitch((1, 17), 16), _Pitch((1,), 128)
_DENSE = _Pitch((0,))


@dataclass(frozen=True, eq=False)
class Variant:
    space: Space
    source: Family
    element: ElementType
    is_pitched: bool
    knobs: dict[str, Any]
    is_first: bool = False
    owed_tiles: tuple[Shape, ...] = ()  # which no earlier variant has for the same row

    @cached_property
    def settings(self) -> dict[int, list[Setting]]:
        """By rank, in order: one for each row. The output has the input's layout where a row allows that."""
        found = {}
        for rank in self.space.ranks(self.source):
            options = [
                setting
                for setting in self.space.by_source[self.source].by_rank[rank]
                if self.element.name in setting.dtypes and not setting.raw and not setting.empty
                if all(value in setting.row.knobs.get(name, [value]) for name, value in self.knobs.items())
            ]
            by_row: dict[int, Setting] = {}
            for setting in sorted(options, key=lambda setting: not setting.keeps_layout):
                by_row.setdefault(id(setting.row), setting)
            if by_row:
                found[rank] = list(by_row.values())
        return found

    @cached_property
    def tiles(self) -> list[Shape]:
        return list(dict.fromkeys(tuple(row.tile) for row in self.rows if row.tile))

    @property
    def has_empty_cases(self) -> bool:
        return self.is_first and not self.is_pitched and any(row.empty for row in self.rows)

    @cached_property
    def rows(self) -> list[Supports]:
        return list({id(s.row): s.row for settings in self.settings.values() for s in settings}.values())

    def __str__(self) -> str:
        example = self.source.example
        layout = "pitched" if self.is_pitched else "dense" if _is_plain(self.source) else str(example)
        return " ".join([layout, self.element.name, *(f"{name}={value}" for name, value in self.knobs.items())])

    def case_of(self, call: Call) -> Case | None:
        """None where the rows do not admit it."""
        op, inputs = call
        try:
            shapes = [*inputs, *op.infer_shapes(inputs)]
        except ValueError:
            return None
        for setting, pitch in product(self.settings.get(len(shapes[lead_position(op)]), ()), self._pitches):
            if case := self._case_at(setting, pitch, call, shapes):
                self._pitches.insert(0, self._pitches.pop(self._pitches.index(pitch)))
                return case
        return None

    @cached_property
    def _pitches(self) -> list[_Pitch]:
        """The one that was last admitted comes first."""
        has_where = any(row.where for row in self.rows)
        return list(_PITCHES[: None if has_where else 1]) if self.is_pitched else [_DENSE]

    def _case_at(self, setting: Setting, pitch: _Pitch, call: Call, shapes: Sequence[Shape]) -> Case | None:
        op, inputs = call
        try:
            roles = op._roles(len(inputs), len(shapes) - len(inputs))
            tensor = partial(self._tensor, op, setting, pitch)
            specs = list(map(tensor, roles, shapes, count()))
            knobs = {name: self.knobs.get(name, values[0]) for name, values in setting.row.knobs.items()}
            if op._derived_fields:  # the outputs' shapes are known only once the reference has run
                op = Case(op, self.element.dtype, specs[: len(inputs)]).op
                tensor = partial(self._tensor, op, setting, pitch)
                specs = list(map(tensor, roles, [*inputs, *op.infer_shapes(inputs)], count()))
            case = Case(op, self.element.dtype, specs[: len(inputs)], outputs=specs[len(inputs) :], knobs=knobs)
            case = setting.row._aligned(case)
        except ValueError:  # a layout may hold only some shapes
            return None
        return case if self.space.admits(case) else None

    def _tensor(self, op: Op, setting: Setting, pitch: _Pitch, role: Role, shape: Shape, position: int) -> TensorSpec:
        family, dtype = setting.target if role.is_written else setting.source, None
        if role.is_indexing:
            dtype = max(setting.row.index_dtypes, key=lambda name: min(TYPES[name].bits, 32))
        elif role.dtype:
            is_the_cases = role is lead_role(type(op)) and not shares_a_dtype(type(op))
            dtype = self.element.name if is_the_cases else next(iter(allowed_dtypes(op, role)), None)
        if role.is_beside or op._names_its_operands:
            family = self._own_family(setting, role, len(shape), dtype or self.element.name)
        if not is_any_forward_view(family):
            return _spec(
                shape, family.example if type(family) is Family else family.draw(Fixed(), shape, written=True), dtype
            )
        view = _with_gaps(shape, pitch.gaps[position % len(pitch.gaps)], pitch.multiple_of, _free_in(op, role))
        return _spec(shape, view, dtype)

    def _own_family(self, setting: Setting, role: Role, rank: int, dtype: str) -> Family:
        """Of an operand that need not have the layout of the others."""
        if role.is_beside and not role.has_own_layouts:
            families = setting.row._index_families(self.source.example, rank, dtype)
        else:
            families = [f for f in setting.row._for(role)._families if rank in f.ranks and f._holds(dtype)]
        if role is lead_role(self.space.op_type):
            return self.source
        views = [family for family in families if self.is_pitched and is_any_forward_view(family)]
        return next(iter([*views, *(f for f in families if f == self.source), *families]), Family(Buffer()))


def variants_of(space: Space) -> list[Variant]:
    """Those of the space's kind of layout: each element width and each value of each knob, in every row."""
    variants: list[Variant] = []
    tiled: set[int] = set()  # the rows whose tile some variant owes
    for source, is_pitched in _sources(space):
        for dtype, knobs in product(_dtypes(space, source), _knobs(space)):
            variant = Variant(space, source, TYPES[dtype], is_pitched, knobs)
            if variant.settings:
                owed = {id(row): tuple(row.tile) for row in variant.rows if row.tile and id(row) not in tiled}
                tiled.update(owed)
                variants.append(replace(variant, is_first=not variants, owed_tiles=tuple(owed.values())))
    return variants


def _dtypes(space: Space, source: Family) -> list[str]:
    """One of each width for each row. Those nearest to 32 bits come first, as they need the fewest passes."""
    chosen: list[str] = []
    for row in space.rows:
        own = [name for name in space.by_source[source].dtypes if name in row._dtypes_of(space.op_type)]
        widths = {TYPES[name].bits for name in chosen if name in own}
        chosen += [name for name in one_of_each_width(without_bool(own)) if TYPES[name].bits not in widths]
    return sorted(chosen, key=lambda name: abs(TYPES[name].bits - 32))


def _sources(space: Space) -> Iterator[tuple[Family, bool]]:
    """Each with whether its rows are pitched. Dense and pitched tensors both come up wherever the rows allow them."""
    lead = lead_role(space.op_type)
    of_lead = [family for row in space.rows for family in row._for(lead)._families]
    for source in space.sources:
        if is_any_forward_view(source):
            yield source, True
            if Family(Buffer()) not in of_lead:
                yield source, False
        elif not source.example.runs_backwards or type(source) is Family:
            yield source, False
            has_views = any(map(is_any_forward_view, space.families)) and not any(map(is_any_forward_view, of_lead))
            if has_views and space.op_type._names_its_operands and source == space.sources[0]:
                yield source, True


def _knobs(space: Space) -> list[dict[str, Any]]:
    """As few combinations as have each value of each row."""
    combinations: list[dict[str, Any]] = []
    for row in space.rows:
        for turn in range(max(map(len, row.knobs.values()), default=0)):
            knobs = {name: values[turn % len(values)] for name, values in row.knobs.items()}
            combinations += [] if knobs in combinations else [knobs]
    return combinations or [{}]


def _is_plain(family: Family) -> bool:
    return family.example == Buffer() or is_any_forward_view(family)


@lru_cache(maxsize=1024)  # the calls of one shape come together
def _spec(shape: Shape, layout: Layout, dtype: str | None) -> TensorSpec:
    return TensorSpec(shape, layout, dtype=dtype)


def _free_in(op: Op, role: Role) -> tuple[bool, ...] | None:
    free = free_dims(op, role)
    return None if free is None else tuple(free)


@lru_cache(maxsize=1024)
def _with_gaps(shape: Shape, gap: int, multiple_of: int, free: Sequence[bool] | None) -> Strided:
    """In C order, with a gap before each step along a dim whose stride is free. A row has none within it."""
    strides, span = [0] * len(shape), 1
    for dim in reversed(range(len(shape))):
        has_gap = dim < len(shape) - 1 and (free is None or free[dim])
        strides[dim] = rounded_up(span + gap, multiple_of) if has_gap else span
        span = strides[dim] * max(shape[dim], 1)
    return Strided(tuple(strides))
