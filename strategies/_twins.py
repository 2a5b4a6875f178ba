"""Twins: cases that differ from another in one thing."""

from collections.abc import Callable
from dataclasses import replace

from tensor_conformance._case import Case, TensorSpec
from tensor_conformance._dtypes import DTYPES
from tensor_conformance.ops._base import with_extent
from tensor_conformance.strategies import _edits as edits
from tensor_conformance.strategies import _extents as extents
from tensor_conformance.strategies._families import Family, family_name
from tensor_conformance.strategies._ops import STRATEGIES, Frame
from tensor_conformance.strategies._ops.frame import pad_value
from tensor_conformance.strategies._source import Source
from tensor_conformance.strategies._space import Space

Edit = Callable[[Source, Space, Case], Case | None]

_ATTEMPTS = 6
_MOST_GROWTH = 4


def twin_of(source: Source, space: Space, case: Case, edit: Edit) -> Case | None:
    for _ in range(_ATTEMPTS):
        twin = edit(source, space, case)
        if (
            twin
            and twin != case
            and twin._largest() <= _MOST_GROWTH * max(case._largest(), 1024)
            and space.admits(twin)
        ):
            return twin
    return None


def _other_arguments(source: Source, space: Space, case: Case) -> Case | None:
    """Drawn afresh for the same inputs."""
    shape = case.inputs[0].shape
    raw, ranks = source.one_in(3), (len(case.outputs[0].shape),)
    strategy = STRATEGIES[space.op]
    if 0 in shape or ranks[0] not in strategy.output_ranks(len(shape), raw, False):
        return None
    frame = Frame(shape, source.pick(space.settings).row, case.dtype, ranks, len(case.inputs), raw)
    op, shapes = strategy.build(source, frame)
    return edits.rebuilt(case, op=op) or edits.rebuilt(case, op=op, shapes=shapes, fit=False)


def _one_argument(source: Source, space: Space, case: Case) -> Case | None:
    arguments = list(edits.integer_arguments(case.op))
    if not arguments:
        return None
    field, position, number = source.pick(arguments)
    return edits.with_integer(case, field, position, number + source.pick((1, -1, 1, -1, 2, 4, -4)))


def _same_shapes(source: Source, space: Space, case: Case) -> Case | None:
    """Other arguments for the very same tensors, which a key that is made of shapes cannot tell apart."""
    op, twin = case.op, None
    if op._value_fields and getattr(op, op._value_fields[0]) is not None and source.one_in(2):
        return edits.rebuilt(case, op=replace(op, **{op._value_fields[0]: pad_value(source, case.dtype)}))
    arguments = list(edits.integer_arguments(op))
    for _ in range(_ATTEMPTS if arguments else 0):
        field, position, number = source.pick(arguments)
        shift = source.pick((1, -1))
        twin = edits.with_integer(case, field, position, number + shift)
        if twin and twin.outputs != case.outputs:  # make up for it with a second argument
            field, position, number = source.pick(list(edits.integer_arguments(twin.op)))
            twin = edits.with_integer(twin, field, position, number + source.pick((shift, -shift)))
        twin = twin or _other_arguments(source, space, case)
        if twin and twin != case and twin._tensors == case._tensors:
            break
    return twin


def _other_rank(source: Source, space: Space, case: Case) -> Case | None:
    shape = case.inputs[0].shape
    dims = list(range(len(shape)))
    if not dims:
        return edits.rebuilt(case, shapes=[(1,)] * len(case.inputs)) or _redrawn(source, space, case)
    dim = source.pick([0, *dims])
    if source.one_in(2 if shape[dim] == 1 else 4):
        return edits.with_dims(case, dims[:dim] + dims[dim + 1 :])
    return edits.with_dims(case, [*dims[: dim + 1], *dims[dim:]], {dim: source.pick((1, 1, 2))})


def _redrawn(source: Source, space: Space, case: Case) -> Case | None:
    other = space.draw(source, extents.SMALL)
    return other and edits.with_dtype(other, case.dtype)


def _other_dtype(source: Source, space: Space, case: Case) -> Case | None:
    return edits.with_dtype(case, DTYPES[source.pick(source.pick(space.settings).dtypes)])


def _relaid(source: Source, case: Case, family: Family, positions: range) -> Case | None:
    layouts = [spec.layout for spec in case._tensors]
    for position in positions:
        layouts[position] = family.draw(source, case._tensors[position].shape, written=position >= len(case.inputs))
    return edits.rebuilt(case, layouts=layouts)


def _any_family(source: Source, space: Space, like: TensorSpec) -> Family:
    same_kind = [family for family in space.families if family.example.kind == like.layout.kind]
    return source.pick(same_kind if same_kind and source.one_in(2) else space.families)


def _other_input_layout(source: Source, space: Space, case: Case) -> Case | None:
    # Where layouts cannot be mixed, they can only change together.
    count = len(case._tensors) if source.one_in(3) else len(case.inputs)
    return _relaid(source, case, _any_family(source, space, case.inputs[0]), range(count))


def _other_output_layout(source: Source, space: Space, case: Case) -> Case | None:
    return _relaid(
        source, case, _any_family(source, space, case.outputs[0]), range(len(case.inputs), len(case._tensors))
    )


def _like_input_layout(source: Source, space: Space, case: Case) -> Case | None:
    return _varied_within_family(source, space, case, 0)


def _like_output_layout(source: Source, space: Space, case: Case) -> Case | None:
    return _varied_within_family(source, space, case, len(case.inputs))


def _varied_within_family(source: Source, space: Space, case: Case, position: int) -> Case | None:
    """Only other strides, another base offset or another shard grid."""
    name = family_name(case._tensors[position].layout)
    family = next((family for family in space.families if family.name == name), None)
    return _relaid(source, case, family, range(position, position + 1)) if family else None


def _equal_size(source: Source, space: Space, case: Case) -> Case | None:
    """Two extents swapped, or a factor moved from one to the other."""
    shape = case.inputs[0].shape
    if len(shape) < 2:
        return None
    a, b = source.some(range(len(shape)), 2)
    factor = source.pick((0, 0, 2, 3, shape[a]))
    if factor and shape[a] % factor == 0:
        shapes = [with_extent(with_extent(s, a, s[a] // factor), b, s[b] * factor) for s in case._shapes]
    else:
        shapes = [with_extent(with_extent(s, a, s[b]), b, s[a]) for s in case._shapes]
    return edits.rebuilt(case, shapes=shapes, fit=False) or edits.rebuilt(case, shapes=shapes)


def _other_extent(source: Source, space: Space, case: Case) -> Case | None:
    """Mostly by so little that the padded shape stays the same."""
    shape = case.inputs[0].shape
    if not shape:
        return None
    dim = extents.inner_dim(source, len(shape))
    extent = max(shape[dim] + source.pick((1, -1, 1, -1, 2, 3, 4, 32)), 1)
    only_input = source.below(len(case.inputs))
    return (
        edits.resized(case, dim, extent, only_input=only_input, fit=False)
        or edits.resized(case, dim, extent, fit=False)
        or edits.resized(case, dim, extent)
    )


def _other_input_count(source: Source, space: Space, case: Case) -> Case | None:
    count = len(case.inputs) + source.pick((1, -1))
    return edits.rebuilt(case, shapes=(case._shapes * 2)[:count]) if count in space.input_counts else None


EDITS: list[Edit] = [
    _same_shapes,
    _other_arguments,
    _one_argument,
    _like_input_layout,
    _like_output_layout,
    _other_rank,
    _other_dtype,
    _other_input_layout,
    _other_output_layout,
    _equal_size,
    _other_extent,
    _other_input_count,
]
