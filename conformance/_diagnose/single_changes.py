"""Cases that differ from one in a single thing, the likeliest causes first."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, product, zip_longest

from tensor_conformance._basics.dtypes import TYPES, ElementType
from tensor_conformance._model.case import Case
from tensor_conformance._model.nodes import node_cases
from tensor_conformance.ops._links import Composite
from tensor_conformance.strategies import _variables as variables
from tensor_conformance.strategies._breaches import broken_by, ways_to_break
from tensor_conformance.strategies._edits import assign, with_dims
from tensor_conformance.strategies._parts import with_node
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._variables import DTYPE, Changes, Kind, extent, of, value_of

_GROWTHS = (1, 2, 3, 15)  # from an extent of 1: each phase of a vector, and a whole one of bytes
_MOST_ARGUMENTS = 12  # a longer list is of indices or pieces, which are all alike


def single_changes(space: Space, case: Case) -> Iterator[Case | None]:
    """None stands for a change that is impossible, so that the steps of a sequence get theirs in step.

    Dtypes and layouts choose the kernel, so one of each comes first. Then they take turns with the rest.
    """
    options = variables.options(case, space.rows)
    dtypes = ({DTYPE: name} for name in _most_unlike(case._type, options.pop(DTYPE, [])))
    others = ({variable: value} for variable, values in options.items() for value in values)
    made = partial(map, partial(assign, case))
    rest = chain(_other_breaches(case), made(others), _other_ranks(case), made(_other_numbers(case)), _of_nodes(case))
    return chain.from_iterable(zip_longest(made(dtypes), made(_other_layouts(space, case)), rest))


def _other_breaches(case: Case) -> Iterator[Case | None]:
    """Of an invalid case: none, and one of each sort."""
    if case.broken:
        yield (valid := case._valid)
        yield from (broken_by(valid, way) for way in {way.sort: way for way in ways_to_break(valid)}.values())


def _most_unlike(first: ElementType, names: Sequence[str]) -> Iterator[str]:
    """Each is the most unlike those before it."""
    left, tried = [element for name, element in TYPES.items() if name in names], [first]

    def novelty(element: ElementType) -> tuple[bool, bool, bool]:
        is_new_size = all(element.bits != other.bits for other in tried)
        is_new_class = all(element.category != other.category for other in tried)
        return element.category != "bool", is_new_size, is_new_class  # bool is slow, and seldom has its own kernel

    while left := [element for element in left if element not in tried]:
        tried.append(max(left, key=novelty))
        yield tried[-1].name


def _other_layouts(space: Space, case: Case) -> Iterator[Changes]:
    """Of all tensors, of each side, and of each that names its own. One of each kind comes before their variants."""
    count, inputs = len(case._tensors), len(case.inputs)
    first_of_kind = {family.example.kind: family for family in reversed(space.families)}.values()
    families = sorted(space.families, key=lambda family: family not in first_of_kind)
    alone = [[position] for position, role in enumerate(case._roles) if role.has_own_layouts]
    for positions, family in product([range(count), range(inputs), range(inputs, count), *alone], families):
        yield {of(position, Kind.LAYOUT): family.samples(case._tensors[position].shape)[0] for position in positions}


def _other_ranks(case: Case) -> Iterator[Case | None]:
    dims = list(range(len(case._lead.shape)))
    if not dims:
        yield from (assign(case, variables.shaped([(length,)] * len(case.inputs))) for length in (1, 2))
        return
    yield with_dims(case, [0, *dims], {0: 2})
    yield with_dims(case, [*dims, dims[-1]], {len(dims): 2})
    yield with_dims(case, dims[1:])


def _of_nodes(case: Case) -> Iterator[Case | None]:
    for position, node in enumerate(node_cases(case) if isinstance(case.op, Composite) else []):
        alone = [extent(dim, at) for at, shape in enumerate(node._shapes) for dim in range(len(shape)) if at]
        longer = ({of(at, Kind.SHAPE): (2, *shape)} for at, shape in enumerate(node._shapes) if at)
        changes = chain(longer, ({size: 1 + (value_of(node, size) == 1)} for size in alone), _other_numbers(node))
        yield from (with_node(case, position, assign(node, change)) for change in changes)


def _other_numbers(case: Case) -> Iterator[Changes]:
    arguments = variables.integer_arguments(case.op)[-_MOST_ARGUMENTS:]
    sizes = arguments if case.op._names_its_operands else [extent(dim) for dim in range(len(case._lead.shape))]
    for variable, by in [*((size, by) for by in _GROWTHS for size in reversed(sizes)), *product(arguments, (1, -1))]:
        yield {variable: value_of(case, variable) + by}
