"""The edits that shrinking tries on one case, the boldest first."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import combinations, islice, product
from math import prod
from typing import Any, TypeVar

from tensor_conformance import layouts
from tensor_conformance._basics.caching import cached
from tensor_conformance._basics.choices import Fixed
from tensor_conformance._basics.dtypes import DType
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.fields import Shape, fields_of, swapped, with_extent
from tensor_conformance._diagnose.chain_reductions import edits_of_links, fewer_links
from tensor_conformance._diagnose.plainness import PLAINEST_DTYPES, Edit, lower, plainest_options
from tensor_conformance._diagnose.value_reductions import from_the_other_end, value_reductions
from tensor_conformance._diagnose.vast_reductions import vast_reductions
from tensor_conformance._model.case import Case
from tensor_conformance._model.properties import aliasing_in
from tensor_conformance._model.supports import Supports
from tensor_conformance.layouts import Family
from tensor_conformance.ops import Chain, Convert, DepthToSpace, Op, Pad, SpaceToDepth
from tensor_conformance.ops._from_arguments import strategy_for
from tensor_conformance.strategies import _edits as edits
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._variables import Kind, Variable, argument, of, value_of

T = TypeVar("T")

_KERNEL_GROUPS = (4, 16, 32)  # vectors and warps, which kernels have in any layout
_MOST_LOWERED = 32  # entries of one argument; a longer list loses entries first
_OTHER_ARGUMENTS = 12  # tried for each shape, of an op whose fields the suite cannot follow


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


def reductions(case: Case, rows: Sequence[Supports]) -> Iterator[Edit]:
    families = list(dict.fromkeys(f for row in rows for role in case._roles for f in row._for(role)._families))
    yield from vast_reductions(case)
    if isinstance(case.op, Chain):
        yield from fewer_links(case)
        yield from edits_of_links(case, partial(reductions, rows=()))
        yield edits.static
        yield from _layout_edits(case, families)
        yield from _plainer_options(case, rows)
        return
    periods = _periods(case)
    for count in (1, 2):
        yield partial(edits.capped, most=count)
    yield from _fewer_parts(case)
    yield edits.static
    dynamic_rank = max((len(spec.shape) for spec in case._tensors if spec.allocated != spec.shape), default=0)
    yield from (partial(_with_little_spare, dim=dim) for dim in range(-dynamic_rank, 0))
    cuts = list(_extent_edits(case, periods))
    yield from cuts
    if aliasing_in(case) != "none":
        yield edits.unaliased
    yield from _plainer_options(case, rows)
    yield from value_reductions(case, periods)
    yield from _argument_edits(case, periods)
    if any(spec.values for spec in case._tensors):
        yield from (partial(from_the_other_end, edit=edit) for edit in (*cuts, *_argument_edits(case, periods)))
    yield from _layout_edits(case, families)
    for dtype in PLAINEST_DTYPES:
        yield partial(edits.with_dtype, dtype=dtype)
    if not case.op._names_its_operands:
        yield from _rearrangements(case, families)
    if not case.op.takes_any_arguments:
        yield from _fresh_argument_edits(case, periods)


def setting(changes: Mapping[Variable, Any], fit: bool = True) -> Edit:
    return partial(edits.assign, changes=changes, fit=fit)


def _fewer_parts(case: Case) -> Iterator[Edit]:
    """Without a dim or an input. A signature has variables for those."""
    if case.op._names_its_operands:
        return
    rank = len(case._lead.shape)
    for dim in range(rank):
        yield partial(edits.with_dims, dims=[d for d in range(rank) if d != dim])
        if case.outputs[0].layout.has_gaps:
            for output_dim in range(len(case.outputs[0].shape)):
                yield partial(_without_dim_of_views, dim=dim, output_dim=output_dim)
        if not case.op.takes_any_arguments:
            yield from _guesses_without_dim(case, dim)
    if len(case.inputs) - 1 in case.op.input_counts:
        yield from (partial(_without_input, position=position) for position in range(len(case.inputs)))
    for position in case._operands.listed:
        shape, variable = case._tensors[position].shape, of(position, Kind.SHAPE)
        yield from (setting({variable: shape[:dim] + shape[dim + 1 :]}) for dim in range(len(shape)))
        yield setting({variable: (prod(shape),)})


def _extent_edits(case: Case, periods: Sequence[int]) -> Iterator[Edit]:
    """The longest first."""
    for variable in sorted(variables.extents(case), key=lambda variable: -value_of(case, variable)):
        for extent in lower(value_of(case, variable), periods):
            yield setting({variable: extent})
            yield setting({variable: extent}, fit=False)


def _plainer_options(case: Case, rows: Sequence[Supports]) -> Iterator[Edit]:
    for variable, values in plainest_options(case, rows).items():
        yield from (setting({variable: value}) for value in values[: values.index(value_of(case, variable))])
    if isinstance(case.op, Pad):
        yield setting({argument("mode"): "constant", argument("value"): 1})
    if isinstance(case.op, Convert):
        yield from (setting({argument("to"): dtype.name}) for dtype in PLAINEST_DTYPES if dtype != case.dtype)
    if isinstance(op := case.op, (DepthToSpace, SpaceToDepth)):
        for smaller in (replace(op, block=block) for block in range(1, min(op.block, _MOST_LOWERED))):
            yield partial(edits.with_op, op=smaller, shape=smaller._of_blocks(op._blocks_in(case._lead.shape)))


def _rearrangements(case: Case, families: Sequence[Family]) -> Iterator[Edit]:
    """Edits that are no smaller in themselves, and let others follow."""
    rank = len(case._lead.shape)
    alike = [family.example for family in families if family.example.kind == case._lead.layout.kind]
    for dim, layout in product(range(rank), alike):
        yield partial(_without_dim_repacked, dim=dim, layout=layout)
    for a, b in combinations(range(rank), 2):
        yield partial(edits.with_dims, dims=swapped(range(rank), a, b))
        yield partial(_merged, into=b, gone=a)
    # A bug at a byte offset needs fewer elements of a wider dtype.
    for dtype in (dtype for dtype in PLAINEST_DTYPES if dtype.itemsize > case.dtype.itemsize and rank):
        yield partial(_widened, dtype=dtype)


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
        if op := edits.with_arguments(case.op, **dict(zip(fields, values, strict=True))):
            yield partial(edits.with_op, op=op, shape=shape[:dim] + shape[dim + 1 :])


def _fresh_argument_edits(case: Case, periods: Sequence[int]) -> Iterator[Edit]:
    """The same or a smaller shape, with arguments from the op's own strategy. Strings shrink only in this way."""
    shape = case._lead.shape
    dropped = [shape[:dim] + shape[dim + 1 :] for dim in range(len(shape))]
    shorter = [with_extent(shape, dim, n) for dim, extent in enumerate(shape) for n in lower(extent, periods)]
    for smaller in dict.fromkeys([*dropped, *shorter, shape]):
        for op in _offered(type(case.op), smaller):
            yield partial(edits.with_op, op=op, shape=smaller)


@cached
def _offered(op_type: type[Op], shape: Shape) -> list[Op]:
    try:
        return list(dict.fromkeys(Fixed()._examples(strategy_for(op_type, shape), _OTHER_ARGUMENTS)))
    except BadInput:  # `arguments` need not take a shape that only an edit gives
        return []


def _argument_edits(case: Case, periods: Sequence[int]) -> Iterator[Edit]:
    op, rank = case.op, len(case._lead.shape)
    yield edits.normalised
    for field in op.value_fields:
        yield from (partial(_with_argument, field=field, value=value) for value in (None, 1))
    for field, values in fields_of(op).items():
        if values is True:
            yield partial(_with_argument, field=field, value=False)
        if not isinstance(values, tuple) or field in op._options:
            continue
        if field in op.axis_fields:
            swaps = (swapped(values, a, b) for a, b in combinations(range(len(values)), 2))
            yield from (partial(_with_argument, field=field, value=value) for value in swaps)
        for kept in without_some(tuple(range(len(values) + 1))) if field not in op.per_dim_fields else ():
            yield partial(_with_fewer, field=field, kept=kept[:-1], input_too=False)
            yield partial(_with_fewer_in_step, kept=kept[:-1], length=len(values))
            yield partial(_with_fewer, field=field, kept=kept[:-1], input_too=True)
    for field, position, number in edits.integer_arguments(op):
        for less in lower(number, periods) if (position or 0) < _MOST_LOWERED else ():
            yield partial(edits.with_integer, field=field, position=position, number=less)
            if field in op.per_dim_fields + op.axis_fields or op._names_its_operands:
                continue
            for dim in range(rank):
                yield partial(_lowered_with_input, field=field, position=position, dim=dim, by=number - less)
    # Offsets, lengths and extents along one dim hang together, and often shrink only together.
    fields = op.per_dim_fields
    for dim in range(-rank, 0) if fields else ():
        for group in (group for count in range(1, len(fields) + 1) for group in combinations(fields, count)):
            for by in *reversed(periods), 1:
                yield partial(_lowered_together, fields=group, dim=dim, by=by, input_too=True)
                yield partial(_lowered_together, fields=group, dim=dim, by=by, input_too=False)


def _layout_edits(case: Case, families: Sequence[Family]) -> Iterator[Edit]:
    count, inputs = len(case._tensors), len(case.inputs)
    groups = dict.fromkeys(
        [range(count), range(inputs, count), range(inputs), *(range(i, i + 1) for i in range(count))]
    )
    for group in filter(None, groups):
        spec = case._tensors[group[0]]
        plain = [family.example for family in families if not family.example.has_gaps]
        for layout in *plain, *spec.layout.simpler(spec.shape):
            yield partial(_with_layout, group=group, layout=layout)


def _with_little_spare(case: Case, dim: int) -> Case | None:
    """Each dynamic tensor is allocated just one longer, along this dim or else its first."""
    sizes = []
    for spec in case._tensors:
        along = max(dim, -len(spec.shape))
        sizes.append(
            spec.shape if spec.allocated == spec.shape else with_extent(spec.shape, along, spec.shape[along] + 1)
        )
    return edits.allocated_at(case, sizes)


def _merged(case: Case, into: int, gone: int) -> Case | None:
    """For a bug that needs so many elements, in whatever shape."""
    shape = case._lead.shape
    dims = [dim for dim in range(len(shape)) if dim != gone]
    return edits.with_dims(case, dims, {dims.index(into): shape[into] * shape[gone]})


def _widened(case: Case, dtype: DType) -> Case | None:
    factor, wider = max(dtype.itemsize // case.dtype.itemsize, 1), edits.with_dtype(case, dtype)
    shapes = [shape and with_extent(shape, -1, -(-shape[-1] // factor)) for shape in case._shapes]
    return edits.rebuilt(wider, shapes=shapes) if wider else None


def _without_input(case: Case, position: int) -> Case | None:
    """Inputs that were one tensor stay so."""
    kept = [(n if spec.same_as is None else spec.same_as, spec) for n, spec in enumerate(case.inputs) if n != position]
    originals = [original for original, _ in kept]
    fewer = edits.rebuilt(case, shapes=[spec.shape for _, spec in kept])
    inputs = [
        replace(spec, same_as=originals.index(original) if original in originals[:n] else None)
        for n, (original, spec) in enumerate(kept)
    ]
    return fewer and edits.with_specs(fewer, [*inputs, *fewer.outputs])


def _with_layout(case: Case, group: range, layout: layouts.Layout) -> Case | None:
    return edits.rebuilt(case, layouts=[layout if i in group else spec.layout for i, spec in enumerate(case._tensors)])


def _with_argument(case: Case, field: str, value: Any) -> Case | None:
    return edits.with_changes(case, {field: value})


def _with_fewer(case: Case, field: str, kept: Sequence[int], input_too: bool) -> Case | None:
    """Only some of an argument's entries. With `input_too`, they are pieces, and the input is shorter by the rest."""
    values = tuple(getattr(case.op, field)[position] for position in kept)
    if not input_too:
        return edits.with_changes(case, {field: values})
    dims = [getattr(case.op, axis) for axis in case.op.axis_fields if axis != field]
    if len(dims) != 1 or not all(type(number) is int for number in (*dims, *values)):
        return None
    return edits.with_changes(case, {field: values}, [with_extent(case._lead.shape, dims[0], sum(values))])


def _with_fewer_in_step(case: Case, kept: Sequence[int], length: int) -> Case | None:
    """Only some entries of all the arguments of this length, which may belong together as a roll's do."""
    lists = {field: v for field, v in fields_of(case.op).items() if isinstance(v, tuple) and len(v) == length}
    changes = {field: tuple(values[position] for position in kept) for field, values in lists.items()}
    return edits.with_changes(case, changes) if len(changes) > 1 else None


def _without_dim_of_views(case: Case, dim: int, output_dim: int) -> Case | None:
    """An output's strides keep their order only if they lose the right dim."""
    fewer = edits.with_dims(case, [d for d in range(len(case._lead.shape)) if d != dim])
    kept = [d for d in range(len(case.outputs[0].shape)) if d != output_dim]
    if fewer is None or len(fewer.outputs[0].shape) != len(kept) or len(fewer.outputs) != len(case.outputs):
        return None
    pairs = zip(case.outputs, fewer.outputs, strict=True)
    outputs = [replace(new, layout=old.layout.refitted(old.shape, new.shape, kept)) for old, new in pairs]
    return edits.with_specs(fewer, [*fewer.inputs, *outputs])


def _without_dim_repacked(case: Case, dim: int, layout: layouts.Layout) -> Case | None:
    """A bug along the packed dim can lose the dims inside it only if the packing changes with them."""
    plain = edits.rebuilt(case, layouts=[layouts.Buffer()])  # the way there may lead through ranks that neither holds
    fewer = plain and edits.with_dims(plain, [d for d in range(len(case._lead.shape)) if d != dim])
    return fewer and edits.rebuilt(fewer, layouts=[layout])


def _lowered_with_input(case: Case, field: str, position: int | None, dim: int, by: int) -> Case | None:
    value, shape = getattr(case.op, field), case._lead.shape
    lowered = value - by if position is None else with_extent(value, position, value[position] - by)
    return edits.with_changes(
        case, {field: lowered}, [with_extent(shape, dim, shape[dim] - abs(by)), *_index_shapes(case)]
    )


def _lowered_together(case: Case, fields: Sequence[str], dim: int, by: int, input_too: bool) -> Case | None:
    values, shape = {field: getattr(case.op, field) for field in fields}, case._lead.shape
    if any(value[dim] is None or value[dim] < by for value in values.values()):
        return None
    changes = {field: with_extent(value, dim, value[dim] - by) for field, value in values.items()}
    return edits.with_changes(
        case, changes, [with_extent(shape, dim, shape[dim] - by * input_too), *_index_shapes(case)]
    )


def _index_shapes(case: Case) -> list[Shape]:
    return [case._index.shape] if case._index else []
