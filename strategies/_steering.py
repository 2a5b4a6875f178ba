"""Lets `where` steer. It is a black box, so the suite finds out by trial which repairs make it admit a case."""

from collections.abc import Callable, Iterable, Iterator
from copy import copy
from functools import lru_cache
from itertools import count
from typing import TypeVar

from tensor_conformance._case import Case
from tensor_conformance._size_classes import SMALL
from tensor_conformance.strategies._repairs import Repair, repairs_for
from tensor_conformance.strategies._space import Space
from tensor_conformance.strategies._twins import as_offered, room_for_twins

T = TypeVar("T")
Recipe = tuple[Repair, ...]

_TRIALS = 200  # in a row that find nothing, before it is taken that no repair helps
_TRIALS_A_CASE = 8  # the case itself may be what no repair can help, as when its dtype is refused
_MOST_RECIPES = 6  # a refused case is tried with each
_LESSONS = 100  # cases drawn for a space that learns beforehand
# Where no repair helps, drawing goes on for so many misses, and so many more for each case that is admitted. One case
# in a hundred then gets its full count, and none at all costs under a second.
_FIRST_MISSES, _MISSES_A_CASE = 700, 300


def steered(space: Space, purpose: str) -> Space:
    """The space, with a case that `where` refuses repaired if it can be. It learns as it goes, so it serves one job."""
    return _Steering(space, purpose).space


def trained(space: Space) -> Space:
    """Like `steered`, having learned beforehand: the same choices then always give the same case."""
    steering, choices = _Steering(space, "training"), space.fixed_choices("lessons")
    for _ in range(_LESSONS):
        steering.space.draw(choices, SMALL)
    steering.trials_left = 0
    return steering.space


def admitted(candidates: Iterable[T | None], admits: Callable[[T], bool]) -> Iterator[T]:
    """Of an endless supply, for as long as enough of them are."""
    patience = _FIRST_MISSES
    for candidate in candidates:
        if candidate and admits(candidate):
            patience += _MISSES_A_CASE
            yield candidate
        elif not (patience := patience - 1):
            return


def small_cases(space: Space, purpose: str) -> Iterator[Case]:
    """Admitted ones, the same for every seed, for where the enumerated ones are refused."""
    choices = space.fixed_choices(purpose)
    return admitted((space.draw(choices, SMALL) for _ in count()), space.admits)


class _Steering:
    def __init__(self, space: Space, purpose: str) -> None:
        has_views = any(
            setting.source.example.has_gaps or setting.target.example.has_gaps for setting in space.settings
        )
        self._groups = repairs_for(space.op_type, has_views)
        self._choices = space.fixed_choices(f"steering {purpose}")
        self._recipes: list[Recipe] = []
        self.trials_left = _TRIALS
        self.space = copy(space)
        self.space.admits = lru_cache(1)(space.admits)  # asking the worker takes time, and callers ask again
        self.space.steer = self._steer

    def _steer(self, case: Case) -> Case:
        """The case itself, where nothing is needed or nothing helps."""
        if self.space.admits(case) or not self.space.is_within_rows(case):
            return case
        repaired = (self._repaired(case, recipe) for recipe in self._recipes)
        return next(filter(None, repaired), None) or self._learn_from(case) or case

    def _learn_from(self, case: Case) -> Case | None:
        for _ in range(min(_TRIALS_A_CASE, self.trials_left) if len(self._recipes) < _MOST_RECIPES else 0):
            self.trials_left -= 1
            recipe = self._guess()
            if self._repaired(case, recipe):
                for repair in recipe:  # each one that is not needed would take variety from later cases
                    shorter = tuple(other for other in recipe if other is not repair)
                    recipe = shorter if shorter and self._repaired(case, shorter) else recipe
                self._recipes.append(recipe)
                self._recipes.sort(key=len)
                self.trials_left = _TRIALS
                return self._repaired(case, recipe)
        return None

    def _guess(self) -> Recipe:
        """Mostly with what has helped before, since that case may have met a further limit by luck."""
        choices, helped = self._choices, {repair for recipe in self._recipes for repair in recipe}
        recipe = []
        for group in self._groups:
            proven = [repair for repair in group if repair in helped]
            if proven and not choices.one_in(4):
                recipe.append(choices.pick(proven))
            elif not choices.one_in(3):
                recipe.append(choices.pick(group))
        return tuple(recipe)

    def _repaired(self, case: Case, recipe: Recipe) -> Case | None:
        """If it is admitted."""
        repaired = case
        for repair in recipe:
            repaired = repair(repaired) or repaired
        # Its own choices, so that the result does not depend on the cases before.
        offered = as_offered(self.space.fixed_choices("offered"), case, repaired)
        if offered is None or offered == case or offered._largest() > room_for_twins(case):
            return None
        return offered if self.space.admits(offered) else None
