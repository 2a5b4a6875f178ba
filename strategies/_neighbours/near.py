"""Cases near a project's own, which keep most of their sizes and arguments however large they are."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle

from tensor_conformance._basics.choices import Choices
from tensor_conformance._model.case import Case
from tensor_conformance._model.footprint import elements_held_by
from tensor_conformance.ops import _BUILT_IN
from tensor_conformance.strategies._edits import or_none
from tensor_conformance.strategies._neighbours import extents
from tensor_conformance.strategies._neighbours.mutation import OF_ARGUMENTS, OF_EXTENTS
from tensor_conformance.strategies._neighbours.twins import as_offered, edits_for, twin_of
from tensor_conformance.strategies._space import Space

_SECOND_EDIT = 3  # one in so many has it
_MOST_CUTS = 12  # each of which at least halves one dim


def near(choices: Choices, space: Space, cases: Sequence[Case], most_bytes: int) -> Iterator[Case | None]:
    """Each case in turn, again and again, with one or two things changed. None for each try that gave nothing."""
    for case in cycle(choices.some(cases, len(cases))):
        edited = _edited(choices, space, case)
        if edited and choices.one_in(_SECOND_EDIT):
            edited = _edited(choices, space, edited) or edited
        yield edited and _cut_down(choices, space, edited, most_bytes)


def bytes_of(case: Case) -> int:
    return sum(elements_held_by(case, spec) * case._type_of(spec).bits for spec in case._tensors) // 8


def _edited(choices: Choices, space: Space, case: Case) -> Case | None:
    """Someone's own op gets only the twins that it meets in sequences too: its reference need not take every edit."""
    edits = edits_for(space, case)
    if type(case.op) in _BUILT_IN.values():
        edits += [*OF_EXTENTS, *OF_ARGUMENTS]
    return twin_of(choices, space, case, choices.pick(edits))


def _cut_down(choices: Choices, space: Space, case: Case, most_bytes: int) -> Case | None:
    for _ in range(_MOST_CUTS):
        if bytes_of(case) <= most_bytes:
            return case if space.admits(case) else None
        case = as_offered(choices, case, or_none(case, partial(extents.smaller, choices, space, case))) or case
    return None
