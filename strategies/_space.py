"""The cases that capability rows admit for one op, and how to build any of them without filtering."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from itertools import groupby
from math import prod
from zlib import crc32

from tensor_conformance._basics.choices import Choices, Fixed
from tensor_conformance._basics.deadline import require_time
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.fields import Shape
from tensor_conformance._basics.sizes import EMPTY, LARGE, LONG_ROW, MANY_ROWS, SMALL, least_rank
from tensor_conformance._model.case import Case
from tensor_conformance._model.supports import Supports
from tensor_conformance._model.vocabulary import Vocabulary
from tensor_conformance.layouts import Family
from tensor_conformance.ops import Frame
from tensor_conformance.ops._base import Call, lead_position, lead_role
from tensor_conformance.ops._edges import at_nearest_rank
from tensor_conformance.ops._links import takes_edits
from tensor_conformance.ops._retyping import Retyping, goes
from tensor_conformance.ops._roles import Index
from tensor_conformance.ops._steered import suited
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._edits import assign
from tensor_conformance.strategies._laying_out import laid_out
from tensor_conformance.strategies._programs import told_ahead
from tensor_conformance.strategies._room import ROOM, within_room
from tensor_conformance.strategies._settings import (
    ALIASING,
    ALLOCATION,
    FORM,
    PLAIN,
    PROGRAM,
    Setting,
    SourceSettings,
    settings_from,
)
from tensor_conformance.strategies._variables import allocated, extent

Admits = Callable[[Case], bool]

_RANK_WEIGHTS = (1, 2, 6, 8, 10, 5, 4, 3, 4)  # most kernels are written for ranks 2 to 4, and metadata runs out at 8
# The plainest dtype is the likeliest, and bool the least likely: a case of it takes a dozen passes.
_DTYPE_WEIGHTS, _USUAL_DTYPE_WEIGHT = {"float32": 4, "bool": 1}, 2
_SIZE_DRAWS = (*[SMALL] * 32, *[LONG_ROW, MANY_ROWS, EMPTY] * 3, LARGE)  # in inverse proportion to their cost, roughly
_SPARE_EXTENTS = (1, 1, 2, 4)  # within the same vector, and into the next
_FEW_INPUTS = 8
_DTYPES_A_SHARE = 3  # a row for one dtype must not take as many cases as a row for twelve


class Space:
    """`kind` narrows it to the cases whose first input has that kind of layout. `admits` applies `where`."""

    def __init__(self, rows: Sequence[Supports], op: str, kind: str | None, admits: Admits | None = None) -> None:
        self.rows, self.op, self.kind = [row for row in rows if op in row._ops_with_cases], op, kind
        self.op_type = Vocabulary.of(rows).op_types[op]
        self.may_refuse = bool(admits) or any(row.where for row in self.rows)  # what its rows' keywords admit
        self.admits = admits or (lambda case: any(row.admits(case) for row in self.rows))

    def __bool__(self) -> bool:
        return any(self._settings())

    def narrowed_to(self, settings: list[Setting]) -> "Space":
        narrowed = Space(self.rows, self.op, self.kind, self.admits)
        narrowed.settings = settings
        return narrowed

    def steer(self, choices: Choices, case: Case) -> Case:
        """A case that `where` admits in place of this one, in a space that knows how."""
        return case

    def is_within_rows(self, case: Case) -> bool:
        """Whatever `where` says."""
        return any(row._keywords_admit(case) for row in self.rows)

    def fixed_choices(self, purpose: str) -> Choices:
        """A stream of its own for each part of an enumeration, so that a change to one leaves the others alone."""
        return Fixed(crc32(f"{self.op} {self.kind} {purpose}".encode()))

    @property
    def few_input_counts(self) -> range:
        """Those that small cases have, and that coverage counts."""
        return self.op_type.input_counts[:_FEW_INPUTS]

    @property
    def usual_input_count(self) -> int:
        """Two where it can have several: the least that joins anything."""
        return self.op_type.input_counts[:2][-1]

    @cached_property
    def settings(self) -> list[Setting]:
        return list(self._settings())

    def _settings(self) -> Iterator[Setting]:
        for row in self.rows:
            for source in row._for(lead_role(self.op_type))._families:
                if self.kind in (None, source.example.kind):
                    yield from settings_from(self.op_type, row, source)

    @cached_property
    def sources(self) -> list[Family]:
        """The families that the first input can have."""
        return list(self.by_source)

    @cached_property
    def by_source(self) -> dict[Family, SourceSettings]:
        index: dict[Family, list[Setting]] = {}
        for source, settings in groupby(self.settings, lambda setting: setting.source):
            index.setdefault(source, []).extend(settings)
        return {source: SourceSettings(settings) for source, settings in index.items()}

    @cached_property
    def families(self) -> list[Family]:
        """Of any tensor."""
        rows = (row._for(role) for row in self.rows for role in self.op_type._declared_roles())
        return list(dict.fromkeys(family for row in rows for family in row._families))

    def ranks(self, source: Family) -> list[int]:
        """That a first input of this family can have."""
        return self.by_source[source].ranks

    def at_nearest_rank(self, source: Family, shape: Shape) -> Shape:
        """The shape with leading dims dropped, or ones put in front, until it has one of `ranks(source)`."""
        return at_nearest_rank(shape, self.ranks(source))

    def draw(self, choices: Choices, size: str | None = None) -> Case | None:
        """Any case of the space. Its features are switched on or off for the case as a whole."""
        source = choices.pick(self.sources)
        rank = choices.pick([rank for rank in self.ranks(source) for _ in range(_RANK_WEIGHTS[rank])])
        size = size or choices.pick(_SIZE_DRAWS)
        setting = self.choose(choices, source, rank, raw=choices.one_in(3), empty=size == EMPTY)
        if rank < least_rank(size) or (size == EMPTY) != setting.empty:
            size = SMALL
        aim(choices, setting)
        return self.build(choices, setting, extents.shape(choices, rank, size), size=size)

    def choose(
        self,
        choices: Choices,
        source: Family,
        rank: int,
        *,
        raw: bool = False,
        empty: bool = False,
        target: Family | None = None,
        dtype: str | None = None,
    ) -> Setting:
        """A setting that is as near to these wishes as any capability row comes."""
        options = self.by_source[source].by_rank[rank]
        if dtype:
            options = [s for s in options if dtype in s.dtypes] or options
        if target:
            options = [s for s in options if s.target == target] or options
        options = [s for s in options if s.empty == empty] or options
        return _pick(choices, [s for s in options if s.raw == raw] or options)

    def build(
        self,
        choices: Choices,
        setting: Setting,
        shape: Shape,
        *,
        size: str | None = SMALL,
        dtype: str | None = None,
        inputs: int | None = None,
        features: Mapping[str, str] | None = None,
    ) -> Case | None:
        """A case on about this shape, cut down to the room for its `size`, if it has one."""
        require_time()
        aim(choices, setting)
        dtype = dtype or _draw_dtype(choices, setting, is_large=size == LARGE)
        counts = self.few_input_counts
        inputs = inputs or choices.pick([*counts, *counts[1:3], *counts[1:3]])  # mostly two or three
        features = features or self.draw_features(choices, setting, dtype)
        frame = self.frame(setting, shape, dtype, inputs, features, ROOM[size] if size else None)
        call = self.op_type.draw(choices, frame)
        if call and size and not self.op_type._names_its_operands:  # a signature keeps to its own room
            layouts = setting.source.example, setting.target.example
            call = within_room(call, *layouts, size, lambda smaller: self._refitted(choices, frame, smaller))
        case = call and self.finished(choices, setting, call, dtype, features)
        return self.steer(choices, case) if case and size else case  # one without a size is there to meet a limit

    def frame(
        self, setting: Setting, shape: Shape, dtype: str, inputs: int, features: Mapping[str, str], room: int | None
    ) -> Frame:
        aliasing = features.get(ALIASING, "none")
        inputs = max(inputs, 2) if aliasing == "inputs" else inputs
        wanted = setting.output_ranks, inputs, setting.raw, setting.empty, features.get(FORM), aliasing
        return Frame(shape, setting.row, TYPES[dtype].dtype, *wanted, room=room)

    def finished(
        self, choices: Choices, setting: Setting, call: Call, dtype: str, features: Mapping[str, str]
    ) -> Case | None:
        """The call with its layouts, indices and allocations."""
        case = laid_out(choices, setting, call, dtype, features)
        if case and features.get(ALLOCATION) == "dynamic":
            return _in_larger_allocations(choices, case)
        return case and told_ahead(choices, setting.row, case, features.get(PROGRAM))

    def draw_features(self, choices: Choices, setting: Setting, dtype: str) -> dict[str, str]:
        open_values = dict(setting.features)
        if issubclass(self.op_type, Retyping):  # to its own dtype only where there is no other
            fitting = [name for name in open_values[FORM] if goes(self.op_type, dtype, name)]
            open_values[FORM] = tuple(name for name in fitting if name != dtype) or (dtype,)
        if ALLOCATION in open_values:  # mostly as it was allocated
            open_values[ALLOCATION] = ("static", "static", *open_values[ALLOCATION])
        if PLAIN in open_values.get(PROGRAM, ()):  # mostly, since a constant may keep a kernel from running at all
            open_values[PROGRAM] = (PLAIN, PLAIN, *open_values[PROGRAM])
        return {feature: choices.pick(values) for feature, values in open_values.items()}

    def _refitted(self, choices: Choices, frame: Frame, call: Call) -> Call | None:
        """A like call for inputs that were made smaller, as raw and as empty as the frame asks."""
        op, shapes = call
        if not takes_edits(op) or frame.aliasing in ("in_place", "overlap"):
            return op.draw(choices, replace(frame, shape=tuple(max(extent, 1) for extent in shapes[0])))
        try:
            shapes = suited(op, shapes)
            op = op.fitted(shapes)
            is_filled = all(map(prod, op.output_shapes(shapes)))
        except ValueError:
            return None
        return (op, shapes) if (frame.empty or is_filled) and (frame.raw or not op.is_raw(shapes)) else None

    def place(
        self,
        choices: Choices,
        source: Family,
        call: Call,
        target: Family | None = None,
        dtype: str | None = None,
        aliasing: str = "none",
    ) -> Case | None:
        """A case of exactly this op on these shapes, if some capability row has the ranks, layouts and dtype."""
        op, shapes = call
        outputs = op.output_shapes(shapes)
        lead_rank, output_rank = len([*shapes, *outputs][lead_position(op)]), len(outputs[0])
        options = [
            setting
            for setting in self.by_source[source].by_rank.get(lead_rank, ())
            if not setting.raw and not setting.empty and (dtype is None or dtype in setting.dtypes)
            if output_rank in setting.output_ranks or op._names_its_operands
            if target is None or setting.target == target
            if aliasing in setting.features.get(ALIASING, ["none"]) and op.is_within(setting.row)
        ]
        if not options:
            return None
        setting = _pick(choices, options)
        if (
            any(isinstance(role, Index) for role in op._declared_roles())
            and setting.row.raw_arguments
            and choices.one_in(3)
        ):
            setting = setting._replace(raw=True)  # for negative indices
        case = laid_out(choices, setting, call, dtype or _draw_dtype(choices, setting), {ALIASING: aliasing})
        return case and self.steer(choices, case)


def aim(choices: Choices, setting: Setting) -> None:
    """Has extents and offsets fall near the edges of this setting's blocks too."""
    choices._aim_at([*setting.source.example.block_shape, *setting.target.example.block_shape])


def _in_larger_allocations(choices: Choices, case: Case) -> Case:
    """As if it had been allocated for a larger input. As it is, where its layouts cannot be."""
    dim = choices.inner_dim(len(case._lead.shape))
    larger = assign(case, {extent(dim): case._lead.shape[dim] + choices.pick(_SPARE_EXTENTS)})
    if larger is None or [len(spec.shape) for spec in larger._tensors] != [len(spec.shape) for spec in case._tensors]:
        return case
    pairs = zip(case._tensors, larger._tensors, strict=True)
    return assign(case, allocated(tuple(map(max, small.shape, large.shape)) for small, large in pairs)) or case


def _pick(choices: Choices, options: Sequence[Setting]) -> Setting:
    if choices.below(2) == 0:  # the common way, with the most paths of its own
        options = [s for s in options if s.keeps_layout] or options
    return choices.pick([s for s in options for _ in range(1 + len(s.dtypes) // _DTYPES_A_SHARE)])


def without_bool(dtypes: Sequence[str]) -> Sequence[str]:
    """For a case that is costly already, unless there is no other dtype."""
    return [name for name in dtypes if name != "bool"] or dtypes


def _draw_dtype(choices: Choices, setting: Setting, is_large: bool = False) -> str:
    return choices.pick(_weighted(setting.dtypes, is_large))


@cache
def _weighted(dtypes: tuple[str, ...], is_large: bool) -> list[str]:
    names = sorted(without_bool(dtypes) if is_large else dtypes, key=lambda name: name != "float32")
    return [name for name in names for _ in range(_DTYPE_WEIGHTS.get(name, _USUAL_DTYPE_WEIGHT))]
