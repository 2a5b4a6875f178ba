"""Dense cases past 32 bits. Each is a small case with some of its sizes grown."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from enum import Enum, auto
from functools import partial
from itertools import chain, islice
from math import ceil, prod

import numpy as np

from tensor_conformance._basics.dtypes import TYPES, Array, ElementType
from tensor_conformance._basics.fields import Shape
from tensor_conformance._check.dense import is_mostly_kept
from tensor_conformance._check.free_memory import allocating_at_most
from tensor_conformance._check.places import KEPT, Places
from tensor_conformance._check.plan import Plan
from tensor_conformance._model.addressing import strides_of
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import is_dense, largest_tensor
from tensor_conformance._model.properties import moves_nothing
from tensor_conformance.layouts import Buffer, Strided
from tensor_conformance.ops import Indexed, Op
from tensor_conformance.ops._base import lead_position
from tensor_conformance.ops._roles import Index, Offsets
from tensor_conformance.ops._signatures.op import Stated
from tensor_conformance.ops._values import Rule
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._edits import assign, or_none
from tensor_conformance.strategies._settings import Setting
from tensor_conformance.strategies._space import Space, without_bool
from tensor_conformance.strategies._variables import Changes, Kind, Variable, of, value_of
from tensor_conformance.strategies._vast_views import limits_for

_SIGNED, _UNSIGNED = 1 << 31, 1 << 32
# Millions of elements lie past a limit, so that one call is enough to tell even with one byte an element.
_EXCESS = 1 + 1 / 256
# Few long rows suit a reference that transposes and a kernel that loops in Python. The last row adds under 1%.
_ROWS, _COLUMNS = 132, 16
_MANY_ROWS = 4099  # of which one is short enough to move at no cost
_INDICES, _ROW = 6, 128  # a row of whole vectors, which a kernel may have a path for
_FEW_WRITTEN = 1 << 25  # elements of an output, in a case that is to cost little
_MOST_TOTAL = 6  # times the limit, in all tensors
_MOST_VALUES = 1 << 16  # of a listed operand
_OVERSHOOT, _MOST_BYTES_TO_EDIT = 1.25, 1 << 28
_MOST_STEP, _MOST_STEPS = 16, 24  # by which a size is multiplied, and how often
_WHOLE_EXCESSES = 1.05, 1.2, 1.5, 2.2  # of an input over the limit, for the ops that leave some of it out
_DRAWS, _TRIED = 24, 8  # small cases that are drawn, and that are grown before giving up
_MOST_LIGHT_SIZES, _MOST_AXES = 4, 2  # that are grown one at a time, and that indices point along


class Form(Enum):
    """Which extents of a tensor pass the limit together. A kernel may have widened only some of its products."""

    ALL = auto()
    LAST_TWO = auto()
    LAST = auto()


def light_cases(space: Space) -> Iterator[Case]:
    """A few rows at the far end of a vast tensor are moved, which takes next to no time or memory."""
    roles = space.op_type._declared_roles()
    if space.op_type._names_its_operands or any(isinstance(role, Index) for role in roles):
        yield from _with_one_long_size(space)
    else:
        yield from _with_far_arguments(space)


def heavy_cases(space: Space) -> Iterator[Case]:
    """Whole tensors are written. The most telling come first, since a run may have no time for the rest."""
    seeds = _seeds(space, Form.ALL)
    firsts = list(_each_operand_past(space, seeds, Form.ALL, _SIGNED))
    yield from firsts[:1]
    yield from islice(_each_operand_past(space, seeds, Form.ALL, _UNSIGNED), 1)
    yield from firsts[1:]
    ranks = [len(spec.shape) for seed in seeds[:1] for spec in seed._data_tensors]
    for form, least_rank in (Form.LAST_TWO, 3), (Form.LAST, 2):
        if max(ranks, default=0) >= least_rank:
            yield from islice(_each_operand_past(space, _seeds(space, form), form, _SIGNED), 1)
    # Past the limits in bytes alone. They are all that a small machine can hold.
    for limit in reversed(limits_for(_written_type(seeds[0])) if seeds else []):
        if limit < _SIGNED:
            yield from islice(_each_operand_past(space, seeds, Form.ALL, limit), 1)


def miniature(case: Case, scale: int) -> Case | None:
    """About so many times smaller."""
    for small in filter(None, (assign(case, changes, fit=True) for changes in _cuts(case, scale))):
        has_grown = any(
            prod(new.shape) > prod(old.shape) for new, old in zip(small._tensors, case._tensors, strict=False)
        )
        if largest_tensor(small) * scale <= 2 * largest_tensor(case) and not has_grown and not moves_nothing(small):
            return small
    return None


def _cuts(case: Case, scale: int) -> Iterator[Changes]:
    """Of each size by itself, the longest first; and then of all the long ones, which may bound each other."""
    sizes = [*variables.extents(case), *variables.integer_arguments(case.op)]
    values = {size: value_of(case, size) for size in sizes}
    for size in sorted(sizes, key=lambda size: -values[size])[:_TRIED]:
        yield {size: ceil(values[size] / scale**0.5)}  # for one that a shape has twice
        yield {size: ceil(values[size] / scale)}
    yield {size: value // scale for size, value in values.items() if value > _MANY_ROWS}


# Small cases to start from.


def _drawn(space: Space, purpose: str, shape_at: Callable[[int], Shape], rank: int, widest: bool = False) -> list[Case]:
    """In C order, at the rank nearest to this one. Those with the narrowest elements come first, or the widest."""
    settings = [s for s in space.settings if s.row.past_32_bits and not s.raw and not s.empty and _can_be_dense(s)]
    names = without_bool([name for s in settings for name in s.dtypes if not TYPES[name].is_packed])
    if not names or (issubclass(space.op_type, Stated) and space.op_type._signature.returned):
        return []  # only to learn such a size takes running the reference
    choices, sign = space.fixed_choices(purpose), -1 if widest else 1
    dtype = min(names, key=lambda name: sign * TYPES[name].bits)
    settings = [s for s in settings if dtype in s.dtypes]
    rank = min({s.rank for s in settings}, key=lambda other: (abs(other - rank), -other))
    settings, cases = [s for s in settings if s.rank == rank], []
    for _ in range(_DRAWS):
        setting = choices.pick(settings)
        case = space.build(choices, setting, shape_at(rank), size=None, dtype=dtype, inputs=space.usual_input_count)
        case = case and assign(
            case, {**variables.static(case), **variables.unaliased(case), **variables.unmarked(case)}
        )
        case = case and (assign(case, variables.all_in(case, Buffer())) or case)
        if case and not any(case._type_of(spec).is_packed for spec in case._tensors) and not moves_nothing(case):
            cases.append(case)
    return sorted(dict.fromkeys(cases), key=lambda case: (sign * _written_type(case).bits, -len(case._tensors)))


def _can_be_dense(setting: Setting) -> bool:
    layouts = setting.source.example, setting.target.example
    return all(layout == Buffer() or isinstance(layout, Strided) for layout in layouts)


def _written_type(case: Case) -> ElementType:
    """Of the output that is likely to take the most memory."""
    return case._type_of(max(case.outputs, key=lambda spec: len(spec.shape)))


def _seeds(space: Space, form: Form) -> list[Case]:
    """The quickest to run come first, but in one form the slowest: an op may have a kernel that transposes."""
    if space.op_type._names_its_operands:
        return _drawn(space, "dense", lambda rank: (2,) * rank, 3)[:_TRIED]
    seeds = _drawn(space, f"dense {form.name}", partial(_shape_in, form), _rank_for(form))
    return sorted(seeds, key=_cost, reverse=form is Form.LAST_TWO)[:_TRIED]


def _shape_in(form: Form, rank: int) -> Shape:
    if form is Form.ALL:
        return (_ROWS, *[2] * (rank - 2), _COLUMNS)[max(2 - rank, 0) :]
    return (*[1] * rank, _ROWS if form is Form.LAST_TWO else 1, _COLUMNS)[2:]


def _rank_for(form: Form) -> int:
    return 1 if form is Form.LAST else 3


def _cost(case: Case) -> tuple[bool, bool]:
    """Whole rows are the quickest to move. A plain copy comes last of those, as a kernel may skip it."""
    steps = np.diff(Places(Plan(case, 0)).sources[0].reshape(-1))
    return bool(np.count_nonzero(abs(steps) > 1) * 2 > steps.size), bool((steps == 1).all())


# Growing them.


def _grown(case: Case, sizes: Iterable[Variable], measure: Callable[[Case], int], limit: float) -> Case | None:
    """Each size in turn goes as far as it can, until the measure is past the limit."""
    goal = limit * _EXCESS
    for size in sizes:
        further = case
        for _ in range(_MOST_STEPS):
            if (lack := goal / max(measure(further), 1)) <= 1:
                return further
            # In steps, as a signature's functions must not be called for a list of billions of values.
            factor = min(lack, _MOST_STEP) if size.kind is Kind.ARGUMENT else lack
            longer = _multiplied(further, size, factor)
            if longer and measure(longer) > _OVERSHOOT * goal:  # a shape may have the size twice
                longer = _multiplied(further, size, factor**0.5)
            if longer is None or not _is_bearable(longer, limit):
                break
            further = longer
        case = further if measure(further) > measure(case) else case
    return None


def _multiplied(case: Case, size: Variable, factor: float) -> Case | None:
    """Someone's op may list a number for each place along a dim, which must not take this process's memory."""
    old = value_of(case, size)
    with suppress(MemoryError), allocating_at_most(_MOST_BYTES_TO_EDIT):
        longer = assign(case, {size: ceil(max(old, 1) * factor) + 1}, fit=True)
        return longer if longer and value_of(longer, size) > old else None
    return None


def _is_bearable(case: Case, limit: float) -> bool:
    counts = [prod(spec.shape) for spec in case._tensors]
    return sum(counts) <= _MOST_TOTAL * limit and all(counts[at] <= _MOST_VALUES for at in case._operands.listed)


def _last_row(position: int, case: Case) -> int:
    """Where it starts in that tensor: of its outermost dim that has several. In a vector, the last element."""
    shape = case._tensors[position].shape if position < len(case._tensors) else ()
    return prod(shape) - prod(shape) // next((extent for extent in shape if extent > 1), 1)


def _finished(space: Space, case: Case | None) -> Case | None:
    """With values that reach to the far end, if it is admitted. A row may have C order only as a view."""
    for position in case._operands.listed if case else ():
        case = case and (or_none(case, partial(_reaching, case, position)) or case)
    if case is None:
        return None
    views = variables.laid_out(Strided(strides_of(spec.shape, Buffer()) or ()) for spec in case._tensors)
    if not space.is_within_rows(case):
        allowed = ({variable: view} for variable, view in views.items())
        edits = (assign(case, changes) for changes in chain([views], allowed))
        case = next((edited for edited in edits if edited and space.is_within_rows(edited)), None)
    return case if case and is_dense(case) and space.admits(case) else None


def _reaching(case: Case, position: int) -> Case | None:
    role, rule = case._roles[position], case._operands.rule(position)
    if isinstance(role, Offsets):  # the last run is short, and so starts late
        return assign(case, {of(position, Kind.VALUES): _with_a_short_last_run(rule)})
    if isinstance(role, Index):
        values = (rule.fixed(seed, False) for seed in range(_TRIED))
        return assign(case, {of(position, Kind.VALUES): max(values, key=lambda found: found.max(initial=0))})
    return case


def _with_a_short_last_run(rule: Rule) -> Array:
    sums = rule.fixed(0, False)
    sums[..., -2:-1] = np.maximum(sums[..., -1:] - 1, 0)
    return rule.fitted(sums)


# Light cases.


def _with_one_long_size(space: Space) -> Iterator[Case]:
    """Such as the number of pages in a cache. With the others at their least, the indices themselves are large."""
    narrow = _drawn(space, "light", lambda rank: (*(5, 8, 2, 3, 1, 1, 1)[: max(rank - 1, 0)], _ROW)[:rank], 2)
    wide = _drawn(space, "light", lambda rank: (5, 3, 2, 4, 2, 2, 2, 3)[:rank], 2, widest=True)
    shortest = [assign(seed, variables.capped(seed, 1), fit=True) for seed in narrow]
    for seeds in narrow, wide, shortest:
        # A signature's indices always point along the same dims. Another op's may point along any.
        by_axes: dict[str, list[Case]] = {}
        for seed in filter(None, seeds):
            op = seed.op.normalized(seed._shapes)
            by_axes.setdefault(repr([getattr(op, field) for field in op.axis_fields]), []).append(seed)
        for _, alike in sorted(by_axes.items())[:_MOST_AXES]:
            found = (list(_along_each_size(space, _with_several_indices(seed))) for seed in alike[:_TRIED])
            yield from next(filter(None, found), ())


def _with_several_indices(case: Case) -> Case:
    for position in case._operands.listed:
        if case._tensors[position].shape and (size := variables.along(case, position, 0)):
            case = assign(case, {size: _INDICES}, fit=True) or case
    return case


def _along_each_size(space: Space, seed: Case) -> Iterator[Case]:
    sizes = [*variables.extents(seed), *variables.integer_arguments(seed.op)]
    signed = ((size, _grown(seed, [size], largest_tensor, _SIGNED)) for size in sizes)
    light = ((size, case) for size, case in signed if case and is_light(case))
    indices = [at for at in seed._operands.listed if isinstance(seed._roles[at], (Index, Offsets))]

    def has_larger_indices(case: Case) -> bool:
        return any(case._operands.rule(at).reach > seed._operands.rule(at).reach for at in indices)

    for size, case in sorted(islice(light, _MOST_LIGHT_SIZES), key=lambda found: not has_larger_indices(found[1])):
        is_indexed = has_larger_indices(case)
        if not is_indexed and not seed.op._names_its_operands:
            continue
        limits = limits_for(seed._type_of(max(case._tensors, key=lambda spec: prod(spec.shape))))
        for limit in limits if is_indexed else [_SIGNED, _UNSIGNED]:
            grown = _grown(seed, [size], largest_tensor, limit)
            typed = _in_each_index_dtype(space, grown, indices) if grown else []
            yield from filter(None, (_finished(space, one) for one in typed))


def _in_each_index_dtype(space: Space, case: Case, indices: Sequence[int]) -> list[Case | None]:
    """Narrower ones do not reach so far, and unsigned ones wrap no sooner."""
    options, edited = variables.options(case, space.rows), []
    for name in "int32", "int64":
        if dtypes := [of(at, Kind.DTYPE) for at in indices if name in options.get(of(at, Kind.DTYPE), ())]:
            edited.append(assign(case, dict.fromkeys(dtypes, name)))
    return edited or [case]


def is_light(case: Case) -> bool:
    """Whether it seems to write little."""
    outputs = enumerate(case.outputs, start=len(case.inputs))
    return all(prod(spec.shape) <= _FEW_WRITTEN or is_mostly_kept(case, position) for position, spec in outputs)


def _with_far_arguments(space: Space) -> Iterator[Case]:
    """Such as a slice's start. They are drawn for many short rows, which are then lengthened."""
    seeds = _drawn(space, "light", lambda rank: (_MANY_ROWS, *[1] * (rank - 2), 4)[:rank], 2)
    for limit in _SIGNED, _UNSIGNED:
        grown = (_lengthened(seed, limit) for seed in seeds if len(seed._lead.shape) > 1)
        yield from islice(filter(None, (_finished(space, case) for case in grown if case and is_light(case))), 1)


def _lengthened(seed: Case, limit: int) -> Case | None:
    plan = Plan(seed, 0)
    region, sources = plan.inputs[0], np.concatenate(Places(plan).sources, axis=None)
    slots = sources[(sources != KEPT) & (sources >= region.first) & (sources < region.last)] - region.first
    row = int(slots.max(initial=0)) // seed._lead.shape[-1]
    if 2 * row < _MANY_ROWS:
        return None
    return _grown(seed, [variables.extent(len(seed._lead.shape) - 1)], lambda case: row * case._lead.shape[-1], limit)


# Heavy cases.


def _each_operand_past(space: Space, seeds: Sequence[Case], form: Form, limit: int) -> Iterator[Case]:
    """One case for each operand with data that the cases so far leave short of the limit, the outputs first."""
    made: list[Case] = []
    for position in _positions(seeds[0]) if seeds else ():
        if any(_last_row(position, case) >= limit for case in made):
            continue
        grown = (_past(seed, position, form, limit) for seed in seeds if position < len(seed._tensors))
        found = (_finished(space, case) for case in chain(grown, _drawn_whole(space, position, form, limit)))
        for case in islice(filter(None, found), 1):
            made.append(case)
            yield case


def _drawn_whole(space: Space, position: int, form: Form, limit: int) -> Iterator[Case]:
    """For an output that does not grow with the input, as a slice's does not."""
    op_type = space.op_type
    if op_type._names_its_operands or op_type.infer_shapes is Op.infer_shapes or issubclass(op_type, Indexed):
        return

    def shape_at(rank: int, excess: float) -> Shape:
        outer = _shape_in(form, rank)[:-1]
        return (*outer, round(excess * limit / prod(outer)))[:rank]

    for excess in _WHOLE_EXCESSES:
        for case in _drawn(space, "whole", partial(shape_at, excess=excess), _rank_for(form)):
            if limit * _EXCESS <= _last_row(position, case) <= _OVERSHOOT * limit and _is_bearable(case, limit):
                yield case


def _positions(case: Case) -> list[int]:
    def order(position: int) -> tuple[bool, int]:
        return not case._roles[position].is_written, -len(case._tensors[position].shape)

    positions = [at for at, role in enumerate(case._roles) if not role.is_listed]
    return sorted(positions if case.op._names_its_operands else {0, len(case._tensors) - 1}, key=order)


def _past(seed: Case, position: int, form: Form, limit: int) -> Case | None:
    if seed.op._names_its_operands:
        sizes, leading = _sizes_of(seed, position), _sizes_of(seed, lead_position(seed.op))
        sizes = leading if set(leading) == set(sizes) else sizes  # the long rows of a transpose are those that it reads
        seed = _in_form(seed, sizes, form)
    else:
        sizes = [variables.extent(dim, 0 if seed._index else None) for dim in range(len(seed._lead.shape))]
    return _grown(seed, reversed(sizes), partial(_last_row, position), limit)


def _sizes_of(case: Case, position: int) -> list[Variable]:
    """Those in the shape of an operand of a signature, the outermost first."""
    sizes = variables.integer_arguments(case.op)
    names = dict.fromkeys(name for dim in case._roles[position].dims for name in dim.extent.names)
    return [size for name in names for size in sizes if size.field == name]


def _in_form(case: Case, sizes: Sequence[Variable], form: Form) -> Case:
    """Of a signature. Many runs of offsets let the last one be short."""
    case = assign(case, variables.capped(case, 2 if form is Form.ALL else 1)) or case
    rows = {Form.ALL: sizes[:1], Form.LAST_TWO: sizes[-2:-1], Form.LAST: []}[form] if sizes[1:] else []
    runs = [size for at, role in enumerate(case._roles) if isinstance(role, Offsets) for size in _sizes_of(case, at)]
    for size in (*rows, *runs) if rows else ():
        case = assign(case, {size: _ROWS}) or case
    return case
