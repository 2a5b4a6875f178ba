"""Varies a case of one op by a few edits, and leaves the rest of it as it is."""

from tensor_conformance._case import Case
from tensor_conformance._choices import Choices
from tensor_conformance._fuzz import arguments, extents, views
from tensor_conformance._fuzz.size import room_beside, size_of
from tensor_conformance.ops import Chain
from tensor_conformance.strategies import _links as links
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._twins import Edit, as_offered, edits_for

# Mostly one, which is likeliest to stay on the path. A condition of two parts may need two at once.
_EDIT_COUNTS = (1, 1, 1, 1, 2, 2, 3, 4)
_ATTEMPTS = 6  # at each edit, since some have nothing to change in a given case
# Listed as often as fast paths ask about them.
_OF_EXTENTS: list[Edit] = [*[extents.one_extent] * 6, *[extents.product_in_bytes] * 2, extents.equal_extents]
_OF_ARGUMENTS: list[Edit] = [
    *[arguments.one_argument, arguments.several_entries] * 2,
    arguments.dims_left_alone,
    arguments.output_extent,
]
_OF_VIEWS: list[Edit] = [views.one_view] * 6


class Mutator:
    def __init__(self, space: Space) -> None:
        self._space = space
        self._edits = [*edits_for(space), *_OF_EXTENTS, extents.same_bytes]
        self._edits += [*[_one_link] * 4, _other_links] if space.op_type is Chain else _OF_ARGUMENTS
        if any(row.dynamic_shapes for row in space.rows):
            self._edits.append(extents.larger_allocation)

    def varied(self, choices: Choices, case: Case) -> Case | None:
        """Another case that the backend admits, or None where this try gave none."""
        room, edited = room_beside(case), case
        for _ in range(choices.pick(_EDIT_COUNTS)):
            edited = self._edited(choices, edited, room)
        offered = as_offered(choices, case, edited)
        is_possible = offered and offered != case and size_of(offered) <= room and self._space.admits(offered)
        return offered if is_possible else None

    def _edited(self, choices: Choices, case: Case, room: int) -> Case:
        has_views = any(spec.layout.has_gaps for spec in case._tensors)
        options = self._edits + _OF_VIEWS if has_views else self._edits
        for _ in range(_ATTEMPTS):
            edited = choices.pick(options)(choices, self._space, case)
            if edited and edited != case and size_of(edited) <= room and self._space.is_within_rows(edited):
                return edited
        return case


def _one_link(choices: Choices, space: Space, case: Case) -> Case | None:
    position = choices.below(len(case.op._links))
    edited = choices.pick(_OF_ARGUMENTS)(choices, space, links.as_cases(case)[position])
    return edited and links.with_link(case, position, edited)


def _other_links(choices: Choices, space: Space, case: Case) -> Case | None:
    """One left out, repeated or moved."""
    ops = list(case.op._links)
    link = ops.pop(choices.below(len(ops)))
    for _ in range(choices.below(3)):
        ops.insert(choices.below(len(ops) + 1), link)
    return links.with_links(case, ops, case)
