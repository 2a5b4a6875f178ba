"""The strategies of whole cases and sequences. The search draws from these, and so do users' own tests."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar

from tensor_conformance._basics.choices import Choices, Drawn
from tensor_conformance._model.case import Case, Steps
from tensor_conformance.strategies import _sequences
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._steering import trained

if TYPE_CHECKING:
    from hypothesis.strategies import DrawFn, SearchStrategy

T = TypeVar("T")


def built_by(build: Callable[[Choices], T]) -> SearchStrategy[T]:
    from hypothesis.strategies import composite  # slow to import, and enumeration does without it

    @composite
    def built(draw: DrawFn) -> T:
        return build(Drawn(draw))

    return built()


def cases_in(spaces: Sequence[Space]) -> SearchStrategy[Case | None]:
    """None where what was drawn is not admitted."""

    def admitted_case(choices: Choices, space: Space) -> Case | None:
        case = space.draw(choices)
        return case if case and space.admits(case) else None

    return _in_any(spaces, admitted_case)


def sequences_in(spaces: Sequence[Space]) -> SearchStrategy[Steps]:
    """Empty where what was drawn is not admitted."""
    return _in_any(spaces, _sequences.sequence)


def _in_any(spaces: Sequence[Space], build: Callable[[Choices, Space], T]) -> SearchStrategy[T]:
    # Now, since a strategy must give the same case for the same choices.
    steered = [trained(space) if space.may_refuse else space for space in spaces]
    return built_by(lambda choices: build(choices, choices.pick(steered)))
