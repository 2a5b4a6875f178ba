"""Varies a case of one op by a few edits, and leaves the rest of it as it is."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from tensor_conformance._basics.choices import Choices
from tensor_conformance._basics.fields import with_extent
from tensor_conformance._model.case import Case
from tensor_conformance.layouts import Strided
from tensor_conformance.ops._links import Composite
from tensor_conformance.strategies._edits import or_none
from tensor_conformance.strategies._invalid_cases import with_a_rule_broken
from tensor_conformance.strategies._neighbours import arguments, extents, views
from tensor_conformance.strategies._neighbours.size import LEAN, room_beside, size_of
from tensor_conformance.strategies._neighbours.twins import Edit, as_offered, edits_for, with_edited_link
from tensor_conformance.strategies._parts import Part, Parts
from tensor_conformance.strategies._space import Space

_SWEPT_EXTENTS, _AT_RANDOM = 2, 7  # variations in one turn, beside one of a swept argument
# Mostly one, which is likeliest to stay on the path. A condition of two parts may need two at once.
_EDIT_COUNTS = (1, 1, 1, 1, 2, 2, 3, 4)
_ATTEMPTS = 6  # at each edit, since some have nothing to change in a given case
_SHRINKING = 3  # one in so many edits of a large case tries to make it smaller
# Listed as often as fast paths ask about them.
OF_EXTENTS: list[Edit] = [*[extents.one_extent] * 6, *[extents.product_in_bytes, extents.equal_extents] * 2]
OF_ARGUMENTS: list[Edit] = [
    *[arguments.one_argument, arguments.several_entries] * 2,
    arguments.uniform_inner_dims,
    arguments.dims_left_alone,
    arguments.output_extent,
]
_OF_VIEWS: list[Edit] = [views.one_view] * 8


class Mutator:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._edits = [*OF_EXTENTS, extents.same_bytes, extents.smaller]
        if any(Strided in row._all_layouts for row in space.rows):
            self._edits += _OF_VIEWS
        if any(row.dynamic_shapes for row in space.rows):
            self._edits.append(extents.larger_allocation)
        if any(row._takes_invalid_calls for row in space.rows):
            self._edits.append(with_a_rule_broken)

    def variations(self, choices: Choices, case: Case, turn: int) -> Iterator[Case | None]:
        """Other cases that the backend admits, and None for each try that gave none. `turn` moves the sweeps on."""
        for number in range(turn * _SWEPT_EXTENTS, (turn + 1) * _SWEPT_EXTENTS):
            yield self._admitted(choices, case, extents.swept(choices, case, number))
        yield self._admitted(choices, case, arguments.swept(choices, case, turn))
        for _ in range(_AT_RANDOM):
            yield self.variation(choices, case)

    def variation(self, choices: Choices, case: Case) -> Case | None:
        return self._admitted(choices, case, self._varied(choices, case))

    def _varied(self, choices: Choices, case: Case) -> Case:
        room, edited = room_beside(case), case
        for _ in range(choices.pick(_EDIT_COUNTS)):
            edited = self._edited(choices, edited, room)
        return edited

    def _admitted(self, choices: Choices, case: Case, edited: Case | None) -> Case | None:
        offered = as_offered(choices, case, edited)
        is_possible = offered and offered != case and size_of(offered) <= room_beside(case)
        return offered if offered and is_possible and self._space.admits(offered) else None

    def _edited(self, choices: Choices, case: Case, room: int) -> Case:
        is_to_shrink = size_of(case) > LEAN and choices.one_in(_SHRINKING)
        options: list[Edit] = [extents.smaller]
        if not is_to_shrink:
            options = [
                *edits_for(self._space, case),
                *self._edits,
                *(_OF_LINKS if isinstance(case.op, Composite) else OF_ARGUMENTS),
            ]
        for _ in range(_ATTEMPTS):
            edited = or_none(case, partial(choices.pick(options), choices, self._space, case))
            if edited and edited != case and size_of(edited) <= room and self._space.is_within_rows(edited):
                return edited
        return case


def _one_link(choices: Choices, space: Space, case: Case) -> Case | None:
    return with_edited_link(choices, space, case, [*OF_ARGUMENTS, *[extents.one_extent] * 3])


def _other_links(choices: Choices, space: Space, case: Case) -> Case | None:
    """One node is left out, or put in again after another, or both."""
    whole = Parts.of(case)
    node, own = part = choices.pick(whole.parts)
    is_moved, is_repeated = choices.pick(((True, False), (False, True), (True, True)))
    if is_repeated:
        after = choices.below(len(whole.parts))
        value, made = whole.parts[after].node.outputs[0], tuple(islice(whole.new_values(), len(node.outputs)))
        again = Part(replace(node._renamed({part.data[0]: value}), outputs=made), own)
        whole = whole.with_value(value, made[0])
        whole = replace(whole, parts=(*whole.parts[: after + 1], again, *whole.parts[after + 1 :]))
    whole = whole.with_value(node.outputs[0], part.data[0]) if is_moved else whole
    return next(whole.following({0: case._lead.shape}), None)


def _other_wiring(choices: Choices, space: Space, case: Case) -> Case | None:
    """A result becomes an output, or ceases to be one; or an operand becomes another value, old or new."""
    whole = Parts.of(case)
    position = choices.below(len(whole.parts))
    node, own = part = whole.parts[position]
    if choices.one_in(2):
        value = choices.pick(node.outputs)
        others = tuple(output for output in whole.outputs if output != value)
        return replace(whole, outputs=others if value in whole.outputs else (*others, value)).joined()
    value = choices.pick((next(whole.new_values()), choices.below(node.outputs[0])))
    at = choices.pick([at for at, old in enumerate(node.inputs) if old in part.data])
    rewired = Part(replace(node, inputs=with_extent(node.inputs, at, value)), own)
    return next(whole.with_part(position, rewired).following({}), None)


_OF_LINKS: list[Edit] = [*[_one_link] * 6, _other_links, _other_wiring]
