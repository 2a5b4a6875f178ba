"""The edits that shrinking tries on one case, the boldest first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, combinations, islice, product
from math import prod
from operator import attrgetter
from typing import Any, TypeVar

from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.dtypes import PLAINEST_DTYPES, TYPES
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.fields import Shape, fields_of, swapped, with_extent
from tensor_conformance._diagnose.graph_reductions import edits_of_nodes, fewer_nodes
from tensor_conformance._diagnose.plainness import Edit, capping, lower, plainest_options, setting
from tensor_conformance._diagnose.value_reductions import from_the_other_end, value_reductions
from tensor_conformance._diagnose.vast_reductions import vast_reductions
from tensor_conformance._model.case import Case
from tensor_conformance._model.properties import is_dynamic
from tensor_conformance._model.supports import Supports
from tensor_conformance.layouts import Buffer, Family, Layout
from tensor_conformance.ops import Op
from tensor_conformance.ops._from_arguments import strategy_for
from tensor_conformance.ops._links import Composite
from tensor_conformance.ops._steered import plainer
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._breaches import broken_by, ways_to_break
from tensor_conformance.strategies._edits import assign, normalised, with_dims, with_inputs, with_op
from tensor_conformance.strategies._variables import DTYPE, Kind, Variable, argument, extent, of, value_of

T = TypeVar("T")

_KERNEL_GROUPS = (4, 16, 32)  # vectors and warps, which kernels have in any layout
_FEW_INPUTS = 8
_MOST_LOWERED = 32  # entries of one argument; a longer list loses entries first
_OTHER_ARGUMENTS = 12  # tried for each shape, of an op whose fields the suite cannot follow


def reductions(case: Case, rows: Sequence[Supports]) -> Iterator[Edit]:
    families = list(dict.fromkeys(f for row in rows for role in case._roles for f in row._for(role)._families))
    if case.broken:  # in case the valid call fails in the same way
        yield attrgetter("_valid")
        yield from _plainer_breaches(case)
    yield from vast_reductions(case)
    yield from _fewer_marks(case)
    if isinstance(case.op, Composite):
        yield from chain(fewer_nodes(case), edits_of_nodes(case, partial(reductions, rows=())))
        yield from chain(_smaller_allocations(case), _plainer_layouts(case, families), _plainer_options(case, rows))
        yield from (setting({DTYPE: name}) for name in PLAINEST_DTYPES)
        return
    periods = _periods(case)
    yield from (capping(1), capping(2))
    yield from chain(_fewer_parts(case), _smaller_allocations(case), _lower_extents(case, periods))
    yield setting(variables.unaliased(case))
    yield from chain(_plainer_options(case, rows), value_reductions(case, periods), _plainer_arguments(case, periods))
    if any(spec.values for spec in case._tensors):
        numbers = chain(_lower_extents(case, periods), _plainer_arguments(case, periods))
        yield from (partial(from_the_other_end, edit=edit) for edit in numbers)
    yield from _plainer_layouts(case, families)
    yield from (setting({DTYPE: name}) for name in PLAINEST_DTYPES)
    if not case.op._names_its_operands:
        yield from _rearrangements(case, families)
    if not case.op.takes_any_arguments:
        yield from _fresh_arguments(case, periods)


def _plainer_breaches(case: Case) -> Iterator[Edit]:
    assert case.broken
    for way in ways_to_break(case._valid):
        if way.breach.rule == case.broken.rule and way.breach.magnitude < case.broken.magnitude:
            yield partial(broken_by, way=way)


def without_some(items: tuple[T, ...]) -> Iterator[tuple[T, ...]]:
    """With a run of items left out, the longest runs first. The last item always stays."""
    length = len(items) - 1
    while length:
        for start in range(0, len(items) - 1, length):
            yield *items[:start], *items[min(start + length, len(items) - 1) :]
        length = (length + 1) // 2 if length > 1 else 0


def _periods(case: Case) -> list[int]:
    """Lowering a number by one of these keeps its phase, and so most likely the bug."""
    return sorted({*_KERNEL_GROUPS, *(size for spec in case._tensors for size in spec.layout.block_shape if size > 1)})


def _all_but(count: int, left_out: int) -> list[int]:
    return [number for number in range(count) if number != left_out]


def _fewer_marks(case: Case) -> Iterator[Edit]:
    """Without its constants and symbols, or without one."""
    if marks := variables.marks(case):
        yield from map(setting, [variables.unmarked(case), *({mark: False} for mark in marks)])


def _fewer_parts(case: Case) -> Iterator[Edit]:
    """Without a dim or an input. A signature has variables for those."""
    if case.op._names_its_operands:
        return
    rank, inputs = len(case._lead.shape), len(case.inputs)
    for dim in range(rank):
        yield partial(with_dims, dims=_all_but(rank, dim))
        if case.outputs[0].layout.has_gaps:
            for output_dim in range(len(case.outputs[0].shape)):
                yield partial(_without_dim_of_views, dim=dim, output_dim=output_dim)
        if not case.op.takes_any_arguments:
            yield from _guesses_without_dim(case, dim)
    if inputs > _FEW_INPUTS and inputs // 2 in case.op.input_counts:  # hundreds would take too long one by one
        for dropped in inputs // 2, inputs // 4, inputs // 8:
            yield from (
                partial(with_inputs, positions=kept) for kept in (range(inputs - dropped), range(dropped, inputs))
            )
    if inputs - 1 in case.op.input_counts:
        yield from (partial(with_inputs, positions=_all_but(inputs, position)) for position in range(inputs))
    for position in case._operands.listed:
        shape, variable = case._tensors[position].shape, of(position, Kind.SHAPE)
        yield from (setting({variable: shape[:dim] + shape[dim + 1 :]}) for dim in range(len(shape)))
        yield setting({variable: (prod(shape),)})


def _without_dim_of_views(case: Case, dim: int, output_dim: int) -> Case | None:
    """An output's strides keep their order only if they lose the right dim."""
    fewer = with_dims(case, _all_but(len(case._lead.shape), dim))
    kept = _all_but(len(case.outputs[0].shape), output_dim)
    if fewer is None or len(fewer.outputs[0].shape) != len(kept):
        return None
    pairs = enumerate(zip(case.outputs, fewer.outputs, strict=True), start=len(fewer.inputs))
    return assign(
        fewer, {of(at, Kind.LAYOUT): old.layout.refitted(old.shape, new.shape, kept) for at, (old, new) in pairs}
    )


def _guesses_without_dim(case: Case, dim: int) -> Iterator[Edit]:
    """Where an op does not say which of its fields are dims, any integer may be one, and any tuple a list of them."""
    shape = case._lead.shape

    def renumbered(number: int) -> int:
        return number - 1 if number > dim else number + 1 if number < dim - len(shape) else number

    def guesses(value: Any) -> list[Any]:
        if type(value) is int:
            return [value, renumbered(value)]
        if not isinstance(value, tuple):
            return [value]
        as_dims = [tuple(renumbered(n) for n in value if n != dim)] if all(type(n) is int for n in value) else []
        per_dim = [value[:dim] + value[dim + 1 :]] if len(value) == len(shape) else []
        return [*per_dim, *as_dims, value]

    fields = fields_of(case.op)
    for values in islice(product(*(dict.fromkeys(guesses(value)) for value in fields.values())), _OTHER_ARGUMENTS):
        yield partial(_on_shape, fields=dict(zip(fields, values, strict=True)), shape=shape[:dim] + shape[dim + 1 :])


def _on_shape(case: Case, fields: Mapping[str, Any], shape: Shape) -> Case | None:
    """With these fields, on a lead of this shape and the further inputs that the op then asks for."""
    shapes = replace(case.op, **fields).input_shapes(shape)
    return assign(case, {**variables.shaped(shapes), **{argument(field): fields[field] for field in fields}})


def _fresh_arguments(case: Case, periods: Sequence[int]) -> Iterator[Edit]:
    """The same or a smaller shape, with arguments from the op's own strategy. Strings shrink only in this way."""
    shape = case._lead.shape
    dropped = [shape[:dim] + shape[dim + 1 :] for dim in range(len(shape))]
    shorter = [with_extent(shape, dim, n) for dim, length in enumerate(shape) for n in lower(length, periods)]
    for smaller in dict.fromkeys([*dropped, *shorter, shape]):
        for op in _offered(type(case.op), smaller):
            yield partial(with_op, op=op, shapes=op.input_shapes(smaller))


@cached
def _offered(op_type: type[Op], shape: Shape) -> list[Op]:
    try:
        return list(dict.fromkeys(Fixed()._examples(strategy_for(op_type, shape), _OTHER_ARGUMENTS)))
    except BadInput:  # `arguments` need not take a shape that only an edit gives
        return []


def _smaller_allocations(case: Case) -> Iterator[Edit]:
    """None to spare; or just one, along one dim."""
    if not is_dynamic(case):
        return
    yield lambda step: assign(step, variables.static(step))
    dynamic = {at: spec.shape for at, spec in enumerate(case._tensors) if spec.allocated != spec.shape}
    for dim in range(-max(map(len, dynamic.values())), 0):
        alongs = {at: max(dim, -len(shape)) for at, shape in dynamic.items()}
        spare = {at: with_extent(shape, alongs[at], shape[alongs[at]] + 1) for at, shape in dynamic.items()}
        yield setting({of(position, Kind.ALLOCATION): shape for position, shape in spare.items()})


def _lower_extents(case: Case, periods: Sequence[int]) -> Iterator[Edit]:
    """The longest first."""
    for variable in sorted(variables.extents(case), key=lambda variable: -value_of(case, variable)):
        for length in lower(value_of(case, variable), periods):
            yield from (setting({variable: length}, fit) for fit in (True, False))


def _plainer_options(case: Case, rows: Sequence[Supports]) -> Iterator[Edit]:
    for variable, values in plainest_options(case, rows).items():
        yield from (setting({variable: value}) for value in values[: values.index(value_of(case, variable))])
    yield from (partial(with_op, op=op, shapes=shapes) for op, shapes in plainer(case.op, case._shapes))


def _plainer_arguments(case: Case, periods: Sequence[int]) -> Iterator[Edit]:
    op, rank = case.op, len(case._lead.shape)
    yield normalised
    for field in op.value_fields:
        yield from (setting({argument(field): value}) for value in (None, 1))
    for field, value in fields_of(op).items():
        if value is True:
            yield setting({argument(field): False})
        elif isinstance(value, tuple) and field not in (*op._options, *op.per_dim_fields):
            yield from _plainer_list(case, field)
    for variable in variables.integer_arguments(op):
        if (variable.place or 0) >= _MOST_LOWERED:
            continue
        is_like_an_extent = variable.field not in op.per_dim_fields + op.axis_fields and not op._names_its_operands
        for less in lower(number := value_of(case, variable), periods):
            yield setting({variable: less})
            if is_like_an_extent:
                for dim in range(rank):
                    yield partial(_lowered, by={variable: number - less, extent(dim, 0): abs(number - less)})
    # Offsets, lengths and extents along one dim hang together, and often shrink only together.
    for dim in range(-rank, 0):
        along = variables.arguments_along(op, dim)
        for group in (group for count in range(len(along)) for group in combinations(along, count + 1)):
            for by in (by for by in (*reversed(periods), 1) if all(value_of(case, one) >= by for one in group)):
                yield partial(_lowered, by=dict.fromkeys([*group, extent(dim, 0)], by))
                yield partial(_lowered, by=dict.fromkeys(group, by))


def _lowered(case: Case, by: Mapping[Variable, int]) -> Case | None:
    return assign(case, {variable: value_of(case, variable) - amount for variable, amount in by.items()})


def _plainer_list(case: Case, field: str) -> Iterator[Edit]:
    """In better order, if it is of dims; or with only some of its entries."""
    op, values = case.op, getattr(case.op, field)
    if field in op.axis_fields:
        yield from (setting({argument(field): swapped(values, *pair)}) for pair in combinations(range(len(values)), 2))
    # Lists of one length may belong together, as shifts and their dims do.
    in_step = [
        other for other, value in fields_of(op).items() if isinstance(value, tuple) and len(value) == len(values)
    ]
    for *kept, _ in without_some(tuple(range(len(values) + 1))):
        yield partial(_with_entries, fields=[field], kept=kept)
        yield partial(_with_entries, fields=in_step, kept=kept)
        yield partial(_with_pieces, field=field, kept=kept)


def _with_entries(case: Case, fields: Sequence[str], kept: Sequence[int]) -> Case | None:
    return assign(case, {argument(field): tuple(getattr(case.op, field)[at] for at in kept) for field in fields})


def _with_pieces(case: Case, field: str, kept: Sequence[int]) -> Case | None:
    """The entries are the lengths of pieces along the op's dim, and the input is shorter by those that go."""
    lengths = tuple(getattr(case.op, field)[position] for position in kept)
    (dim,) = (getattr(case.op, axis) for axis in case.op.axis_fields if axis != field)
    return assign(case, {argument(field): lengths, extent(dim): sum(lengths)})


def _plainer_layouts(case: Case, families: Sequence[Family]) -> Iterator[Edit]:
    """For all tensors, for each side, and for each by itself."""
    count, inputs = len(case._tensors), len(case.inputs)
    groups = [range(count), range(inputs, count), range(inputs), *(range(at, at + 1) for at in range(count))]
    plain = [family.example for family in families if not family.example.has_gaps]
    for group in dict.fromkeys(filter(None, groups)):
        spec = case._tensors[group[0]]
        for layout in *plain, *spec.layout.simpler(spec.shape):
            yield setting({of(position, Kind.LAYOUT): layout for position in group})


def _rearrangements(case: Case, families: Sequence[Family]) -> Iterator[Edit]:
    """Edits of several things at once, for a case that no one change can make smaller."""
    shape, rank = case._lead.shape, len(case._lead.shape)
    alike = [family.example for family in families if family.example.kind == case._lead.layout.kind]
    for dim, layout in product(range(rank), alike):
        yield partial(_without_dim_repacked, dim=dim, layout=layout)
    for a, b in combinations(range(rank), 2):
        yield partial(with_dims, dims=swapped(range(rank), a, b))
        # For a bug that needs so many elements, in whatever shape.
        yield partial(with_dims, dims=_all_but(rank, a), extents={b - 1: shape[a] * shape[b]})
    for name in PLAINEST_DTYPES:
        if rank and (factor := TYPES[name].dtype.itemsize // case.dtype.itemsize) > 1:
            yield partial(_widened, dtype=name, factor=factor)


def _without_dim_repacked(case: Case, dim: int, layout: Layout) -> Case | None:
    """A bug along the packed dim can lose the dims inside it only if the packing changes with them."""
    plain = assign(case, variables.all_in(case, Buffer()))  # the way there may lead through ranks that neither holds
    fewer = plain and with_dims(plain, _all_but(len(case._lead.shape), dim))
    return fewer and assign(fewer, variables.all_in(fewer, layout))


def _widened(case: Case, dtype: str, factor: int) -> Case | None:
    """A bug at a byte offset needs fewer elements of a wider dtype."""
    rows = {extent(-1, position): -(-shape[-1] // factor) for position, shape in enumerate(case._shapes) if shape}
    return assign(case, {DTYPE: dtype, **rows}, fit=True)
