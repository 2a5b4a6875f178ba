"""Twins: cases that differ from another in one thing."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.errors import BadInput
from tensor_conformance._basics.fields import Shape, swapped, with_extent
from tensor_conformance._basics.sizes import SMALL
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held
from tensor_conformance._model.nodes import node_cases
from tensor_conformance._model.properties import aliasing_in, has_raw_arguments
from tensor_conformance.layouts import Family, Layout
from tensor_conformance.ops import Frame, _pad_value
from tensor_conformance.ops._from_arguments import strategy_for
from tensor_conformance.ops._links import Composite, links_of, takes_edits
from tensor_conformance.ops._steered import in_place_on
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._edits import assign, or_none, with_dims, with_inputs, with_op
from tensor_conformance.strategies._laying_out import with_one_given_twice
from tensor_conformance.strategies._parts import with_node
from tensor_conformance.strategies._settings import ALIASING
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import DTYPE, Kind, Variable, argument, extent, of, value_of

Edit = Callable[[Choices, Space, Case], Case | None]

_ATTEMPTS = 6  # most edits have an even chance of giving a possible case
_MOST_GROWTH, _ALWAYS_SMALL = 4, 1024  # a twin may be so many times the size of its case, or of this many elements
_NUDGES = (1, -1, 1, -1, 2, 4, -4)  # of an argument: mostly to a neighbour, else to the same phase in the next vector
_GROWTHS = (1, -1, 1, -1, 2, 3, 4, 32)  # of an extent: mostly so little that the padded shape stays the same


def edits_for(space: Space, case: Case) -> list[Edit]:
    """One for each thing that a backend might leave out of a cache's key."""
    edits: list[Edit] = [partial(_other_option, option) for option in variables.options(case, space.rows)]
    edits += [partial(_other_values, position) for position in case._operands.listed]
    if case.op._names_its_operands:
        edits += [partial(_nudged, size) for size in variables.integer_arguments(case.op)]
        edits += [partial(_like_layout, position) for position in range(len(case._tensors))]
    else:
        edits += [partial(_other_extent, position) for position in case._operands.listed]
        edits += [_same_shapes, _one_argument, partial(_like_layout, 0), partial(_like_layout, len(case.inputs))]
    if any(len(settings.features.get(ALIASING, ())) > 1 for settings in space.by_source.values()):
        edits.append(_other_aliasing)
    if isinstance(case.op, Composite):
        edits += [_other_link, _other_link]  # the links are most of what it has
    if len(space.op_type.input_counts) > 1:
        edits.append(_other_input_count)
    of_the_tensors = _other_rank, _other_input_layout, _other_output_layout, _equal_size, partial(_other_extent, None)
    return [*edits, _other_arguments, *of_the_tensors]


def room_for_twins(case: Case) -> int:
    return _MOST_GROWTH * max(elements_held(case), _ALWAYS_SMALL)


def twin_of(choices: Choices, space: Space, case: Case, edit: Edit) -> Case | None:
    room = room_for_twins(case)
    for _ in range(_ATTEMPTS):
        twin = as_offered(choices, case, or_none(case, partial(edit, choices, space, case)))
        if twin and twin != case and elements_held(twin) <= room and space.admits(twin):
            return twin
    return None


def as_offered(choices: Choices, case: Case, edited: Case | None) -> Case | None:
    """The edited case with arguments that the op's own strategy gives for its shape: the same ones, if they come up.

    A reference often accepts more than its op's author meant, such as a negative dim, and kernels need not.
    """
    if edited is None or takes_edits(case.op) or (edited.op, edited._shapes) == (case.op, case._shapes):
        return edited
    if isinstance(case.op, Composite):
        return None
    shape, op = edited._lead.shape, None
    for _ in range(_ATTEMPTS):
        try:
            op = choices.example(strategy_for(type(case.op), shape))
        except BadInput:  # `arguments` need not take a shape that only an edit gives
            return None
        if op is None or op == edited.op:
            break
    return None if op is None else with_op(edited, op, op.input_shapes(shape))


def _other_option(variable: Variable, choices: Choices, space: Space, case: Case) -> Case | None:
    others = [value for value in variables.options(case, space.rows)[variable] if value != value_of(case, variable)]
    return assign(case, {variable: choices.pick(others)})


def _other_values(position: int, choices: Choices, space: Space, case: Case) -> Case | None:
    if position not in case._operands.listed:
        return None
    values = case._operands.rule(position).drawn(choices, has_raw_arguments(case))
    return None if values is None else assign(case, {of(position, Kind.VALUES): values})


def _nudged(variable: Variable, choices: Choices, space: Space, case: Case, by: int = 0) -> Case | None:
    return assign(case, {variable: value_of(case, variable) + (by or choices.pick(_NUDGES))})


def _one_argument(choices: Choices, space: Space, case: Case, by: int = 0) -> Case | None:
    arguments = variables.integer_arguments(case.op)
    return _nudged(choices.pick(arguments), choices, space, case, by) if arguments else None


def _other_arguments(choices: Choices, space: Space, case: Case) -> Case | None:
    """Drawn afresh for the same inputs."""
    shape, raw, output_rank = case._lead.shape, choices.one_in(3), len(case.outputs[0].shape)
    if 0 in shape or output_rank not in case.op.output_ranks(len(shape), raw, False):
        return None
    frame = Frame(shape, choices.pick(space.settings).row, case.dtype, [output_rank], len(case.inputs), raw)
    call = case.op.draw(choices, replace(frame, aliasing=aliasing_in(case)))
    return call and (with_op(case, call[0]) or with_op(case, *call))


def _same_shapes(choices: Choices, space: Space, case: Case) -> Case | None:
    """Other arguments for the very same tensors, which a key that is made of shapes cannot tell apart."""
    fields, twin = case.op.value_fields, None
    if fields and getattr(case.op, fields[0]) is not None and choices.one_in(2):
        return assign(case, {argument(fields[0]): _pad_value.draw(choices, case.dtype)})
    for _ in range(_ATTEMPTS if variables.integer_arguments(case.op) else 0):
        twin = _one_argument(choices, space, case, choices.pick((1, -1)))
        if twin and twin.outputs != case.outputs:  # make up for it with a second argument
            twin = _one_argument(choices, space, twin, choices.pick((1, -1)))
        twin = twin or _other_arguments(choices, space, case)
        if twin and twin != case and twin._tensors == case._tensors:
            break
    return twin


def _other_rank(choices: Choices, space: Space, case: Case) -> Case | None:
    """A dim dropped, or a short one added beside it."""
    shape = case._lead.shape
    dims = list(range(len(shape)))
    if not dims:
        return assign(case, variables.shaped([(1,)] * len(case.inputs))) or _redrawn(choices, space, case)
    dim = choices.pick([0, *dims])
    if choices.one_in(2 if shape[dim] == 1 else 4):
        return with_dims(case, dims[:dim] + dims[dim + 1 :])
    return with_dims(case, [*dims[: dim + 1], *dims[dim:]], {dim: choices.pick((1, 1, 2))})


def _redrawn(choices: Choices, space: Space, case: Case) -> Case | None:
    other = space.draw(choices, SMALL)
    return other and assign(other, {DTYPE: case._type.name})


def _relaid(choices: Choices, case: Case, family: Family, positions: Sequence[int]) -> Case | None:
    shapes = {position: case._tensors[position].shape for position in positions}
    if any(len(shape) not in family.ranks for shape in shapes.values()):
        return None
    drawn = {at: family.draw(choices, shape, written=at >= len(case.inputs)) for at, shape in shapes.items()}
    return assign(case, {of(position, Kind.LAYOUT): layout for position, layout in drawn.items()})


def _any_family(choices: Choices, space: Space, like: Layout) -> Family:
    same_kind = [family for family in space.families if family.example.kind == like.kind]
    return choices.pick(same_kind if same_kind and choices.one_in(2) else space.families)


def _other_input_layout(choices: Choices, space: Space, case: Case) -> Case | None:
    # Where layouts cannot be mixed, they can only change together.
    count = len(case._tensors) if choices.one_in(3) else len(case.inputs)
    return _relaid(choices, case, _any_family(choices, space, case._lead.layout), range(count))


def _other_output_layout(choices: Choices, space: Space, case: Case) -> Case | None:
    family = _any_family(choices, space, case.outputs[0].layout)
    return _relaid(choices, case, family, range(len(case.inputs), len(case._tensors)))


def _like_layout(position: int, choices: Choices, space: Space, case: Case) -> Case | None:
    """Only other strides, another base offset or another shard grid; or any layout that an operand names itself."""
    role, name = case._roles[position], case._tensors[position].layout.family_name()
    if role.has_own_layouts:
        return _relaid(choices, case, choices.pick(choices.pick(space.rows)._for(role)._families), [position])
    family = next((family for family in space.families if family.name == name), None)
    return _relaid(choices, case, family, [position]) if family else None


def _equal_size(choices: Choices, space: Space, case: Case) -> Case | None:
    """Two extents swapped, or a factor moved from one to the other."""
    shape = case._lead.shape
    if len(shape) < 2:
        return None
    a, b = choices.some(range(len(shape)), 2)
    factor = choices.pick((None, None, 2, 3, shape[a]))

    def changed(own: Shape) -> Shape:
        if factor and shape[a] % factor == 0:
            return with_extent(with_extent(own, a, own[a] // factor), b, own[b] * factor)
        return swapped(own, a, b)

    return assign(case, variables.shaped(changed(own) if len(own) == len(shape) else own for own in case._shapes))


def _other_extent(position: int | None, choices: Choices, space: Space, case: Case) -> Case | None:
    """Of that input; or else of any one alone if that can be, and otherwise of all."""
    shape = case._lead.shape if position is None else case.inputs[position].shape
    if not shape:
        return None if position is None else assign(case, {of(position, Kind.SHAPE): (2,)})
    dim = choices.inner_dim(len(shape))
    length = max(shape[dim] + choices.pick(_GROWTHS), 1)
    if position is not None:
        return assign(case, {extent(dim, position): length})
    alone = assign(case, {extent(dim, choices.below(len(case.inputs))): length}, fit=False)
    return alone or assign(case, {extent(dim): length})


def _other_input_count(choices: Choices, space: Space, case: Case) -> Case | None:
    positions = range(len(case.inputs))
    return with_inputs(case, choices.pick(([*positions, 0], positions[:-1])))


def _other_aliasing(choices: Choices, space: Space, case: Case) -> Case | None:
    if aliasing_in(case) != "none":
        return assign(case, variables.unaliased(case))
    if len(case.inputs) > 1:
        inputs = enumerate(with_one_given_twice(choices, case.inputs))
        return assign(case, {of(position, Kind.ALIAS): spec.same_as for position, spec in inputs})
    in_place = with_op(case, in_place_on(case.op, case._lead.shape))
    return in_place and assign(in_place, {of(1, Kind.ALIAS): 0})


def _other_link(choices: Choices, space: Space, case: Case) -> Case | None:
    return with_edited_link(choices, space, case, (_same_shapes, _one_argument, _other_arguments))


def with_edited_link(choices: Choices, space: Space, case: Case, link_edits: Sequence[Edit]) -> Case | None:
    """One of these edits, made to one node of a chain or a graph."""
    position = choices.below(len(links_of(case.op)))
    return with_node(case, position, choices.pick(link_edits)(choices, space, node_cases(case)[position]))
