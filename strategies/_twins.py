"""Twins: cases that differ from another in one thing."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.dtypes import TYPES
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.fields import fields_of, swapped, with_extent
from tensor_conformance._basics.size_classes import SMALL
from tensor_conformance._model.case import Case, TensorSpec
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._model.properties import aliasing_in, has_raw_arguments
from tensor_conformance.layouts import Family
from tensor_conformance.ops import Chain, Frame, Indexed, Overlapping, _pad_value
from tensor_conformance.ops._from_arguments import strategy_for
from tensor_conformance.ops._links import links_of, takes_edits
from tensor_conformance.ops._steered import in_place_on
from tensor_conformance.strategies import _edits as edits
from tensor_conformance.strategies import _links as links
from tensor_conformance.strategies._laying_out import with_one_given_twice
from tensor_conformance.strategies._settings import ALIASING, FORM, INDEX_DTYPE
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import DTYPE, Kind, of, options

Edit = Callable[[Choices, Space, Case], Case | None]

_ATTEMPTS = 6  # most edits have an even chance of giving a possible case
_MOST_GROWTH, _ALWAYS_SMALL = 4, 1024  # a twin may be so many times the size of its case, or of this many elements
_NUDGES = (1, -1, 1, -1, 2, 4, -4)  # of an argument: mostly to a neighbour, else to the same phase in the next vector
_GROWTHS = (1, -1, 1, -1, 2, 3, 4, 32)  # of an extent: mostly so little that the padded shape stays the same


def room_for_twins(case: Case) -> int:
    return _MOST_GROWTH * max(elements_held(case), _ALWAYS_SMALL)


def twin_of(choices: Choices, space: Space, case: Case, edit: Edit) -> Case | None:
    room = room_for_twins(case)
    for _ in range(_ATTEMPTS):
        twin = as_offered(choices, case, edit(choices, space, case))
        if twin and twin != case and elements_held(twin) <= room and space.admits(twin):
            return twin
    return None


def as_offered(choices: Choices, case: Case, edited: Case | None) -> Case | None:
    """The edited case with arguments that the op's own strategy gives for its shape: the same ones, if they come up.

    A reference often accepts more than its op's author meant, such as a negative dim, and kernels need not.
    """
    if edited is None or takes_edits(case.op) or (edited.op, edited._shapes) == (case.op, case._shapes):
        return edited
    if isinstance(case.op, Chain):
        return None
    shape, op = edited._lead.shape, None
    for _ in range(_ATTEMPTS):
        try:
            op = choices.example(strategy_for(type(case.op), shape))
        except BadInput:  # `arguments` need not take a shape that only an edit gives
            return None
        if op is None or op == edited.op:
            break
    return None if op is None else edits.with_op(edited, op, shape)


def _other_arguments(choices: Choices, space: Space, case: Case) -> Case | None:
    """Drawn afresh for the same inputs."""
    shape, raw, output_rank = case._lead.shape, choices.one_in(3), len(case.outputs[0].shape)
    if 0 in shape or output_rank not in case.op.output_ranks(len(shape), raw, False):
        return None
    frame = Frame(shape, choices.pick(space.settings).row, case.dtype, [output_rank], len(case.inputs), raw)
    call = case.op.draw(choices, replace(frame, aliasing=aliasing_in(case)))
    return call and (edits.rebuilt(case, op=call[0]) or edits.rebuilt(case, op=call[0], shapes=call[1], fit=False))


def _one_argument(choices: Choices, space: Space, case: Case) -> Case | None:
    arguments = list(edits.integer_arguments(case.op))
    if not arguments:
        return None
    field, position, number = choices.pick(arguments)
    return edits.with_integer(case, field, position, number + choices.pick(_NUDGES))


def _same_shapes(choices: Choices, space: Space, case: Case) -> Case | None:
    """Other arguments for the very same tensors, which a key that is made of shapes cannot tell apart."""
    op, twin = case.op, None
    if op.value_fields and getattr(op, op.value_fields[0]) is not None and choices.one_in(2):
        return edits.rebuilt(case, op=replace(op, **{op.value_fields[0]: _pad_value.draw(choices, case.dtype)}))
    arguments = list(edits.integer_arguments(op))
    for _ in range(_ATTEMPTS if arguments else 0):
        field, position, number = choices.pick(arguments)
        shift = choices.pick((1, -1))
        twin = edits.with_integer(case, field, position, number + shift)
        if twin and twin.outputs != case.outputs:  # make up for it with a second argument
            field, position, number = choices.pick(list(edits.integer_arguments(twin.op)))
            twin = edits.with_integer(twin, field, position, number + choices.pick((shift, -shift)))
        twin = twin or _other_arguments(choices, space, case)
        if twin and twin != case and twin._tensors == case._tensors:
            break
    return twin


def _other_rank(choices: Choices, space: Space, case: Case) -> Case | None:
    """A dim dropped, or a short one added beside it."""
    shape = case._lead.shape
    dims = list(range(len(shape)))
    if not dims:
        return edits.rebuilt(case, shapes=[(1,)] * len(case.inputs)) or _redrawn(choices, space, case)
    dim = choices.pick([0, *dims])
    if choices.one_in(2 if shape[dim] == 1 else 4):
        return edits.with_dims(case, dims[:dim] + dims[dim + 1 :])
    return edits.with_dims(case, [*dims[: dim + 1], *dims[dim:]], {dim: choices.pick((1, 1, 2))})


def _redrawn(choices: Choices, space: Space, case: Case) -> Case | None:
    other = space.draw(choices, SMALL)
    return other and edits.with_dtype(other, case.dtype)


def _other_dtype(choices: Choices, space: Space, case: Case) -> Case | None:
    return edits.with_dtype(case, TYPES[choices.pick(choices.pick(space.settings).dtypes)].dtype)


def _relaid(choices: Choices, case: Case, family: Family, positions: range) -> Case | None:
    layouts = [spec.layout for spec in case._tensors]
    for position in positions:
        if len(case._tensors[position].shape) not in family.ranks:
            return None
        layouts[position] = family.draw(choices, case._tensors[position].shape, written=position >= len(case.inputs))
    return edits.rebuilt(case, layouts=layouts)


def _any_family(choices: Choices, space: Space, like: TensorSpec) -> Family:
    same_kind = [family for family in space.families if family.example.kind == like.layout.kind]
    return choices.pick(same_kind if same_kind and choices.one_in(2) else space.families)


def _other_input_layout(choices: Choices, space: Space, case: Case) -> Case | None:
    # Where layouts cannot be mixed, they can only change together.
    count = len(case._tensors) if choices.one_in(3) else len(case.inputs)
    return _relaid(choices, case, _any_family(choices, space, case._lead), range(count))


def _other_output_layout(choices: Choices, space: Space, case: Case) -> Case | None:
    return _relaid(
        choices, case, _any_family(choices, space, case.outputs[0]), range(len(case.inputs), len(case._tensors))
    )


def _like_input_layout(choices: Choices, space: Space, case: Case) -> Case | None:
    return _varied_within_family(choices, space, case, 0)


def _like_output_layout(choices: Choices, space: Space, case: Case) -> Case | None:
    return _varied_within_family(choices, space, case, len(case.inputs))


def _varied_within_family(choices: Choices, space: Space, case: Case, position: int) -> Case | None:
    """Only other strides, another base offset or another shard grid."""
    name = case._tensors[position].layout.family_name()
    family = next((family for family in space.families if family.name == name), None)
    return _relaid(choices, case, family, range(position, position + 1)) if family else None


def _equal_size(choices: Choices, space: Space, case: Case) -> Case | None:
    """Two extents swapped, or a factor moved from one to the other."""
    shape = case._lead.shape
    if len(shape) < 2 or any(len(other) != len(shape) for other in case._shapes):
        return None
    a, b = choices.some(range(len(shape)), 2)
    factor = choices.pick((None, None, 2, 3, shape[a]))
    if factor and shape[a] % factor == 0:
        shapes = [with_extent(with_extent(s, a, s[a] // factor), b, s[b] * factor) for s in case._shapes]
    else:
        shapes = [swapped(s, a, b) for s in case._shapes]
    return edits.rebuilt(case, shapes=shapes, fit=False) or edits.rebuilt(case, shapes=shapes)


def _other_extent(choices: Choices, space: Space, case: Case) -> Case | None:
    shape = case._lead.shape
    if not shape:
        return None
    dim = choices.inner_dim(len(shape))
    extent = max(shape[dim] + choices.pick(_GROWTHS), 1)
    only_input = choices.below(len(case.inputs))
    return (
        edits.resized(case, dim, extent, only_input=only_input, fit=False)
        or edits.resized(case, dim, extent, fit=False)
        or edits.resized(case, dim, extent)
    )


def _other_input_count(choices: Choices, space: Space, case: Case) -> Case | None:
    count = len(case.inputs) + choices.pick((1, -1))
    return edits.rebuilt(case, shapes=(case._shapes * 2)[:count]) if count in space.op_type.input_counts else None


def _other_indices(choices: Choices, space: Space, case: Case) -> Case | None:
    if not case._operands.listed:
        return None
    position = choices.pick(case._operands.listed)
    try:
        values = case._operands.rule(position).drawn(choices, has_raw_arguments(case))
    except ValueError:
        return None
    return case if values is None else edits.assign(case, {of(position, Kind.VALUES): values})


def _other_option(choices: Choices, space: Space, case: Case) -> Case | None:
    found = [item for item in options(case, space.rows).items() if item[0] != DTYPE]
    if not found:
        return None
    variable, values = choices.pick(found)
    return edits.assign(case, {variable: choices.pick(values)})


def _other_index_dtype(choices: Choices, space: Space, case: Case) -> Case | None:
    dtype = TYPES[choices.pick(choices.pick(space.rows).index_dtypes)].dtype
    return edits.with_index(case, replace(case.inputs[1], dtype=dtype))


def _other_index_count(choices: Choices, space: Space, case: Case) -> Case | None:
    shape = case.inputs[1].shape
    dim = choices.below(len(shape))
    longer = with_extent(shape, dim, max(shape[dim] + choices.pick(_GROWTHS), 1)) if shape else (2,)
    return edits.rebuilt(case, shapes=[case._lead.shape, longer])


def _other_form(choices: Choices, space: Space, case: Case) -> Case | None:
    """Where one field holds it, as in all the built-in ops."""
    form = choices.pick(choices.pick(space.settings).features.get(FORM, [""]))
    fields = [field for field, value in fields_of(case.op).items() if value == case.op.form_name()]
    return edits.with_changes(case, {fields[0]: form}) if fields else None


def _other_aliasing(choices: Choices, space: Space, case: Case) -> Case | None:
    if aliasing_in(case) != "none":
        return edits.unaliased(case)
    if not isinstance(case.op, Overlapping):
        return edits.with_specs(case, [*with_one_given_twice(choices, case.inputs), *case.outputs])
    in_place = edits.rebuilt(case, op=in_place_on(case.op, case._lead.shape))
    return in_place and edits.with_specs(in_place, [case.inputs[0], replace(case.inputs[0], same_as=0)])


def _other_link(choices: Choices, space: Space, case: Case) -> Case | None:
    return with_edited_link(choices, space, case, (_same_shapes, _one_argument, _other_arguments))


def with_edited_link(choices: Choices, space: Space, case: Case, link_edits: Sequence[Edit]) -> Case | None:
    """One of these edits, made to one op of a chain."""
    position = choices.below(len(links_of(case.op)))
    link = links.as_cases(case)[position]
    edited = choices.pick(link_edits)(choices, space, link)
    return edited and links.with_link(case, position, edited)


def edits_for(space: Space) -> list[Edit]:
    """Each changes one thing that a case of this space can have."""
    features = {
        name for settings in space.by_source.values() for name, values in settings.features.items() if values[1:]
    }
    own = [edit for feature, edit in _OF_FEATURES.items() if feature in features]
    if issubclass(space.op_type, Indexed):
        own += _other_indices, _other_index_count
    elif space.op_type._names_its_operands:
        own = [_other_indices, _other_indices, _other_option, _other_option]
    if any(row.knobs for row in space.rows):
        own.append(_other_option)
    return [*own, *[_other_link] * 2 * (space.op_type is Chain), *_OF_ANY_OP]


_OF_FEATURES: dict[str, Edit] = {FORM: _other_form, ALIASING: _other_aliasing, INDEX_DTYPE: _other_index_dtype}
_OF_ANY_OP: list[Edit] = [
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
