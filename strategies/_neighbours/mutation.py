"""Varies a case of one op by a few edits, and leaves the rest of it as it is."""

from collections.abc import Iterator
from functools import partial

from tensor_conformance._basics.choices import Choices
from tensor_conformance._model.case import Case
from tensor_conformance.layouts import Strided
from tensor_conformance.ops._links import links_of
from tensor_conformance.strategies import _links as links
from tensor_conformance.strategies._edits import or_none
from tensor_conformance.strategies._invalid_cases import with_a_rule_broken
from tensor_conformance.strategies._neighbours import arguments, extents, views
from tensor_conformance.strategies._neighbours.size import LEAN, room_beside, size_of
from tensor_conformance.strategies._neighbours.twins import Edit, as_offered, edits_for, with_edited_link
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
                *(_OF_LINKS if links_of(case.op)[1:] else OF_ARGUMENTS),
            ]
        for _ in range(_ATTEMPTS):
            edited = or_none(case, partial(choices.pick(options), choices, self._space, case))
            if edited and edited != case and size_of(edited) <= room and self._space.is_within_rows(edited):
                return edited
        return case


def _one_link(choices: Choices, space: Space, case: Case) -> Case | None:
    return with_edited_link(choices, space, case, OF_ARGUMENTS)


def _other_links(choices: Choices, space: Space, case: Case) -> Case | None:
    """One left out, repeated or moved."""
    ops = list(links_of(case.op))
    link = ops.pop(choices.below(len(ops)))
    for _ in range(choices.below(3)):
        ops.insert(choices.below(len(ops) + 1), link)
    return links.with_links(case, ops, case)


_OF_LINKS: list[Edit] = [_one_link, _one_link, _one_link, _one_link, _other_links]
